"""Lists jobs by name, from the jobs lanes' entries and from the graph's claims and reads."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace
from sortedcontainers import SortedDict

from streamproc.config.settings import Config
from streamproc.model.datasets import Job
from streamproc.model.lanes import GRAPH_LANE, is_jobs
from streamproc.model.reports import JobName
from streamproc.naming.jobs import DBT_NAMESPACE
from streamproc.queries.base import MAX_PER_PAGE, Query
from streamproc.queries.endpoint import Lanes
from streamproc.queries.jobs.in_scope import JobsInScope, jobs_in_scope
from streamproc.queries.ranking import Typed
from streamproc.stages.graph.claim_reader import CLAIMS, ClaimReader
from streamproc.stages.graph.usage import readers_by_key
from streamproc.stages.jobs.directory import DIRECTORY, JobEntry, declares_only, lacks_entries
from streamproc.stages.remembered_settings import DEFAULT_HIVE
from streamproc.state.keys import text_key
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

_SEPARATORS = "./:"
_NEAR_ENOUGH = 0.75

_typed = lru_cache(maxsize=1)(Typed)


class Mentions(Struct):
    """What one lane knows of the jobs that have one name."""

    entries: list[JobEntry] = field(default_factory=list)
    in_graph: set[Job] = field(default_factory=set)
    as_parent: set[str] = field(default_factory=set)
    """The namespaces in which a child names it."""
    roots: set[tuple[str, JobName]] = field(default_factory=set)
    """Those namespaces, each with the root that such a child names."""

    @property
    def namespaces(self) -> set[str]:
        jobs = self.in_graph.union(entry.job for entry in self.entries)
        return self.as_parent.union(job.namespace for job in jobs)


class NamedJobs(Struct):
    """One lane's part of a page."""

    by_name: dict[str, Mentions]
    hive_metastore: str = ""
    lacks_entries: bool = False


class JobsQuery(Query[NamedJobs], frozen=True):
    """The jobs of the first `limit` names from `start` on that match `text`, or are in `names`."""

    limit: int
    text: str = ""
    match: Literal["part", "suffix", "near"] = "part"
    start: str = ""
    names: frozenset[str] | None = None
    worst_rank: int | None = None
    """If set, it decides in place of `match`. See `queries.ranking`."""

    def wants(self, lane: str) -> bool:
        return lane == GRAPH_LANE or is_jobs(lane)

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> NamedJobs:
        found: SortedDict[str, Mentions] = SortedDict()

        def of(name: str) -> Mentions:
            """One that is not wanted is filled in vain."""
            is_past = len(found) >= self.limit and name > found.peekitem()[0]
            if name not in found and not is_past and name >= self.start and self._matches(name):
                found[name] = Mentions()
                if len(found) > self.limit:
                    found.popitem()
            return found.get(name) or Mentions()

        state = State(store)
        if lane == GRAPH_LANE:
            for job in _jobs_in_graph(state):
                of(job.name).in_graph.add(job)
            metastore = ClaimReader(state).resolver.corrections.hive_metastore
            return NamedJobs(dict(found), metastore or "")
        for _, entry in state[DIRECTORY].scan():
            of(entry.job.name).entries.append(entry)
            for namespace, name in entry.started_by:
                of(name).as_parent.add(namespace)
            if len(entry.started_by) > 1:
                (namespace, name), root = entry.started_by
                of(name).roots.add((namespace, root))
        return NamedJobs(dict(found), lacks_entries=lacks_entries(state))

    def _matches(self, name: str) -> bool:
        if self.names is not None:
            return name in self.names
        if self.worst_rank is not None:
            rank = _typed(self.text).rank(name, name)
            return rank is not None and rank <= self.worst_rank
        text, name = self.text.casefold(), name.casefold()
        if self.match == "suffix":
            return name.endswith(text) and name[-len(text) - 1 : -len(text)] in _SEPARATORS
        if self.match == "near" and text not in name:
            pairs = (SequenceMatcher(None, text, each) for each in {name, name.rpartition(".")[2]})
            return any(p.quick_ratio() >= _NEAR_ENOUGH <= p.ratio() for p in pairs)
        return text in name


def claimed_jobs(state: State, outside_jobs: bool = False) -> Iterator[tuple[bytes, Job]]:
    """Each claim's slot and job, or with `outside_jobs`, of those whose claimant is no job."""
    prefix, last = text_key("job"), b"\xff"
    for slot in state.keys(CLAIMS):
        # One claim of each job is enough, and a `State` keeps all that it has read.
        is_skipped = slot.startswith(prefix if outside_jobs else last)
        if not is_skipped and (claim := State(state.store)[CLAIMS].get(slot)):
            last = text_key("job", claim.job.namespace, claim.job.name)
            yield slot, claim.job


def _jobs_in_graph(state: State) -> Iterator[Job]:
    """It adds those that have no entry: users, Venice's, and those that formats 1 and 2 stored."""
    yield from (job for _, job in claimed_jobs(state) if not declares_only(job.engine, job.name))
    yield from (job for _, job in readers_by_key(state))


class KnownJob(Struct):
    """A job, with all that the lanes know of it."""

    job: Job
    names: list[JobName]
    """Those that it is stored under. A dbt node has one for events, and one for artifacts."""
    parents: list[JobName] | None
    owners: tuple[str, ...]
    has_scoped_datasets: bool
    """See `JobsInScope.with_datasets`."""


async def read_jobs(lanes: Lanes, query: JobsQuery) -> tuple[list[KnownJob], dict[str, str]]:
    """The scope's jobs by name and namespace, and the lanes that could not be asked."""
    by_name: list[list[KnownJob]] = []
    unavailable: dict[str, str] = {}
    page = query
    while True:
        answers = await lanes.ask(page)
        parts = answers.by_lane.values()
        metastore = max((part.hive_metastore for part in parts), default="")
        names = sorted({name for part in parts for name in part.by_name})[: page.limit]
        said = {n: [part.by_name[n] for part in parts if n in part.by_name] for n in names}
        jobs = frozenset((at, n) for n in names for each in said[n] for at in each.namespaces)
        unavailable |= answers.unavailable
        scope = await jobs_in_scope(lanes, jobs, unavailable)
        is_old = any(part.lacks_entries for part in parts)
        known = (list(_known_jobs(n, said[n], metastore, scope, is_old=is_old)) for n in names)
        by_name += filter(None, known)
        if len(by_name) >= query.limit or len(names) < page.limit or query.names is not None:
            return [job for same in by_name[: query.limit] for job in same], unavailable
        page = replace(query, start=names[-1] + "\0", limit=MAX_PER_PAGE)


def _known_jobs(
    name: str, said: list[Mentions], metastore: str, scope: JobsInScope, *, is_old: bool
) -> Iterator[KnownJob]:
    shown = {at for each in said for at in each.namespaces if (at, name) not in scope.outside}
    entries = [entry for each in said for entry in each.entries]
    stored = {entry.job for entry in entries}.union(*(each.in_graph for each in said))
    stored = {job for job in stored if job.namespace in shown}
    as_parent = {namespace for each in said for namespace in each.as_parent}

    shown_as = {DEFAULT_HIVE: metastore} if metastore else {}
    of_dbt = {job.namespace for job in stored if job.engine == "dbt"}
    if DBT_NAMESPACE in of_dbt and len(of_dbt) == 2:  # with more, it could be any of them
        (shown_as[DBT_NAMESPACE],) = of_dbt - {DBT_NAMESPACE}
    groups: dict[str, set[str]] = defaultdict(set)
    for namespace in shown:
        groups[shown_as.get(namespace, namespace)].add(namespace)

    for namespace, same in sorted(groups.items()):
        own = [entry for entry in entries if entry.job.namespace in same]
        engine = max((job.engine for job in stored if job.namespace in same), default="")
        parents = {entry.started_by[0] for entry in own if entry.started_by}
        # A parent that sent no event has only its children's word for what started it.
        parents = parents or {root for each in said for at, root in each.roots if at in same}
        _, owners = max((entry.owners for entry in own if entry.owners), default=(0, ()))
        yield KnownJob(
            Job(namespace, name, engine),
            [(each, name) for each in sorted(same | {namespace})],
            sorted(parents) if own or same & as_parent or not is_old else None,
            owners,
            any((each, name) in scope.with_datasets for each in same),
        )
