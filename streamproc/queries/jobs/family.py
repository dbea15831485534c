"""A job's children, at any depth."""

from collections import defaultdict
from itertools import islice

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.model.lanes import is_jobs
from streamproc.model.reports import JobName
from streamproc.queries.base import Query
from streamproc.queries.endpoint import Lanes
from streamproc.queries.jobs.listing import JobsQuery, KnownJob, read_jobs
from streamproc.stages.jobs.directory import DIRECTORY, JobEntry, lacks_entries
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

MAX_DESCENDANTS = 20_000
_MAX_DEPTH = 50

PARENTS_UNKNOWN = (
    "an earlier release stored some jobs without their parents; each gets them when it next runs"
)


class Children(Struct):
    """One lane's answer."""

    entries: list[JobEntry]
    lacks_entries: bool
    """Some job has lineage and no entry, so it may be anyone's child."""


class ChildrenQuery(Query[Children], frozen=True):
    """Up to `limit` entries that have one of these jobs as their parent or their root."""

    parents: frozenset[JobName]
    limit: int
    checks_entries: bool = False

    def wants(self, lane: str) -> bool:
        return is_jobs(lane)

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> Children:
        state = State(store)
        entries = (e for _, e in state[DIRECTORY].scan() if self.parents.intersection(e.started_by))
        is_old = self.checks_entries and lacks_entries(state)
        return Children(list(islice(entries, self.limit)), is_old)


class Family(Struct):
    """What is under one job."""

    descendants: list[KnownJob] = field(default_factory=list)
    children: list[KnownJob] = field(default_factory=list)
    unavailable: dict[str, str] = field(default_factory=dict)


async def read_family(lanes: Lanes, top: KnownJob) -> Family:
    family = Family()
    level = frozenset(top.names)
    seen, roots = set(level), set(level)
    for depth in range(_MAX_DEPTH):
        answers = await lanes.ask(ChildrenQuery(level, MAX_DESCENDANTS + 1, depth == 0))
        family.unavailable |= answers.unavailable
        if any(each.lacks_entries for each in answers.by_lane.values()):
            family.unavailable["parents"] = PARENTS_UNKNOWN
        entries = [entry for each in answers.by_lane.values() for entry in each.entries]
        is_cut = len(entries) > MAX_DESCENDANTS
        if depth == 0:
            roots.update(entry.started_by[-1] for entry in entries)
        else:
            entries = _of_own_pipeline(
                [e for e in entries if e.started_by[0] in level], roots, seen
            )
        found = {(entry.job.namespace, entry.job.name) for entry in entries}
        level = frozenset(found.union(entry.started_by[0] for entry in entries) - seen)
        seen |= level
        if is_cut or not level or len(seen) > MAX_DESCENDANTS:
            break
    if is_cut or level:
        limits = f"{MAX_DESCENDANTS:,} jobs or {_MAX_DEPTH} levels"
        family.unavailable["descendants"] = f"the sum stops at {limits}; ask about a child"

    seen.difference_update(top.names)
    if names := frozenset(name for _, name in seen):
        jobs, unavailable = await read_jobs(lanes, JobsQuery(len(names), names=names))
        family.unavailable |= unavailable
        family.descendants = [each for each in jobs if seen.intersection(each.names)]
    own = set(top.names)
    known = seen | own
    for each in family.descendants:
        # One whose parents are all elsewhere is here because a child named this job as its root.
        if own.intersection(each.parents or ()) or known.isdisjoint(each.parents or ()):
            family.children.append(each)
    return family


def _of_own_pipeline(
    entries: list[JobEntry], roots: set[JobName], seen: set[JobName]
) -> list[JobEntry]:
    """Two DAGs may run one dbt project, each for its own models. Their roots tell them apart."""
    by_parent = defaultdict(list)
    for entry in entries:
        by_parent[entry.started_by[0]].append(entry)
    kept = []
    for siblings in by_parent.values():
        tells = any(each.started_by[-1] in roots for each in siblings)
        kept += [
            e for e in siblings if not tells or (root := e.started_by[-1]) in roots or root in seen
        ]
    return kept
