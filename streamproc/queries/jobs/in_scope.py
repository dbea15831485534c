"""Which jobs a scope, or `naming.ignore_jobs`, leaves out."""

from collections import defaultdict
from itertools import chain, islice, pairwise

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.model.datasets import Job
from streamproc.model.lanes import GRAPH_LANE, is_jobs
from streamproc.model.reports import JobName
from streamproc.queries.base import Query
from streamproc.queries.endpoint import Lanes
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.view import GraphView
from streamproc.queries.scope import scope_of
from streamproc.stages.graph.claim_reader import INDEXED_CLAIMS
from streamproc.stages.graph.input_uses import stored_uses
from streamproc.stages.graph.raw_names import RAW_NAMES
from streamproc.stages.graph.usage import readers_by_key
from streamproc.stages.jobs.directory import DIRECTORY
from streamproc.stages.jobs.run_history import claimants_with_history, history_of
from streamproc.stages.jobs.runs import unended_runs
from streamproc.state.keys import text_key
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

_MAX_DEPTH = 5
_MAX_CHILDREN = 20_000
_MAX_RUNS = 20


class JobsInScope(Struct):
    """A job with no datasets is in neither, unless its own name is left out."""

    outside: set[JobName]
    with_datasets: set[JobName]
    """Those with a dataset in the scope. Empty if the scope has every dataset."""
    undecided: list[tuple[JobName, bool | None]] = field(default_factory=list)
    """Those with no lineage, each with whether its runs' inputs are in the scope, if it has any."""


class JobsInScopeQuery(GraphQuery[JobsInScope], frozen=True):
    """A job is outside the scope if its name is, or if all its datasets are."""

    jobs: frozenset[JobName]

    def read(self, graph: GraphView, config: Config) -> JobsInScope:
        refused = {job for job in self.jobs if not graph.counts_job(Job(*job, ""))}
        rules = graph.scope.rules
        if not graph.scope.limits_datasets:
            return JobsInScope(refused, set())
        nodes = [
            (job, indexed.node)
            for job in self.jobs
            for _, indexed in graph.state()[INDEXED_CLAIMS].scan(text_key("job", *job))
        ]
        for name_key, reader in readers_by_key(graph.state()):
            job = (reader.namespace, reader.name)
            if job in self.jobs and (raw := graph.state()[RAW_NAMES].get(name_key)):
                nodes.append((job, raw.node))
        inside = {job for job, node in nodes if rules.has_dataset(node.namespace, node.name)}
        elsewhere = {job for job, _ in nodes} - inside
        graph.scope.left_out.jobs |= elsewhere
        inputs: dict[JobName, bool | None] = dict.fromkeys(self.jobs - refused - elsewhere - inside)
        for use in stored_uses(graph.state()) if inputs else ():
            if (job := (use.job.namespace, use.job.name)) in inputs:
                names = [use.dataset.dataset, *use.dataset.tables]
                inputs[job] = inputs[job] or graph.scope.has_any(names)
        return JobsInScope(refused | elsewhere, inside - refused, list(inputs.items()))


class Signs(Struct):
    """What one jobs lane knows of some jobs with no lineage."""

    runs: list[tuple[JobName, bool]]
    """A job, and whether a run of it is in the scope."""
    children: list[tuple[JobName, JobName]]
    """A parent and its child."""


class SignsQuery(Query[Signs], frozen=True):
    """It reads each job's latest runs, and one child more than `_MAX_CHILDREN` in all."""

    jobs: frozenset[JobName]

    def wants(self, lane: str) -> bool:
        return is_jobs(lane)

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> Signs:
        places = set()
        for name in self.jobs:
            state, job = State(store), text_key("job", *name)
            runs = list(unended_runs(state, job))
            for claimant in claimants_with_history(state, job):
                history = history_of(state, claimant, config.limits.history.ms)
                runs += (run for _, run in islice(history, _MAX_RUNS))
            places |= {(name, at) for at in map(scope_of(store).place_of, runs) if at is not None}
        lines = (
            ((entry.job.namespace, entry.job.name), *entry.started_by)
            for _, entry in State(store)[DIRECTORY].scan()
        )
        pairs = ((up, down) for line in lines for down, up in pairwise(line) if up in self.jobs)
        return Signs(list(places), list(islice(pairs, _MAX_CHILDREN + 1)))


class LeaveOutQuery(GraphQuery[bool], frozen=True):
    """Has these jobs counted among what the scope left out."""

    jobs: frozenset[JobName]

    def read(self, graph: GraphView, config: Config) -> bool:
        graph.scope.left_out.jobs |= self.jobs
        return True


async def jobs_in_scope(
    lanes: Lanes, jobs: frozenset[JobName], unavailable: dict[str, str]
) -> JobsInScope:
    """A job with no lineage is placed by its runs' targets, or else their inputs, and its children.

    It stays in the scope if they do not tell. Lanes that cannot be asked go in `unavailable`.
    """

    async def by_graph(names: frozenset[JobName]) -> JobsInScope:
        answers = await lanes.ask(JobsInScopeQuery(names))
        unavailable.update(answers.unavailable)
        return answers.by_lane.get(GRAPH_LANE) or JobsInScope(set(), set())

    level = found = await by_graph(jobs)
    inside, outside, seen = set(found.with_datasets), set(found.outside), set(jobs)
    parents: dict[JobName, set[JobName]] = defaultdict(set)
    for _ in range(_MAX_DEPTH):
        if not level.undecided:
            break
        answers = await lanes.ask(SignsQuery(frozenset(dict(level.undecided))))
        unavailable |= answers.unavailable
        signs = answers.by_lane.values()
        if unavailable or any(len(each.children) > _MAX_CHILDREN for each in signs):
            return found
        runs = [run for each in signs for run in each.runs]
        placed = dict(runs)
        for job, place in chain(runs, (e for e in level.undecided if e[0] not in placed)):
            if place is not None:
                (inside if place else outside).add(job)
        for parent, child in chain.from_iterable(each.children for each in signs):
            parents[child].add(parent)
        level = await by_graph(frozenset(parents.keys() - seen))
        seen |= parents.keys()
        inside |= level.with_datasets
        outside |= level.outside
    inside.update(job for job, _ in level.undecided)
    elsewhere = _with_ancestors(outside, parents) - _with_ancestors(inside, parents)
    if not unavailable and (more := jobs.intersection(elsewhere) - found.outside):
        await lanes.ask(LeaveOutQuery(more))
        found.outside |= more
    return found


def _with_ancestors(jobs: set[JobName], parents: dict[JobName, set[JobName]]) -> set[JobName]:
    reached, level = set(jobs), jobs
    while level := {parent for job in level for parent in parents.get(job, ())} - reached:
        reached |= level
    return reached
