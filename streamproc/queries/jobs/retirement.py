"""Which jobs are retired, and what retiring one would end."""

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, Job
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.reports import JobName
from streamproc.model.times import format_time
from streamproc.queries.endpoint import Deployment, ask_graph
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.view import GraphView
from streamproc.queries.jobs.datasets import JobDatasetsQuery
from streamproc.queries.jobs.family import read_family
from streamproc.queries.jobs.finding import find_job
from streamproc.queries.jobs.listing import KnownJob
from streamproc.queries.jobs.responses import JobSummary, RetirementJson
from streamproc.stages.graph.claim_reader import INDEXED_CLAIMS, ClaimReader
from streamproc.stages.graph.retirements import retirement_of
from streamproc.stages.graph.usage import last_reads_ms
from streamproc.state.keys import text_key

_Pair = tuple[Dataset, Dataset]


class RetirementsQuery(GraphQuery[list[RetirementJson | None]], frozen=True):
    """The retirement of each job, unless it has none or has run or read since."""

    jobs: list[JobName]

    def read(self, graph: GraphView, config: Config) -> list[RetirementJson | None]:
        state = graph.state()
        retired = {job: r for job in self.jobs if (r := retirement_of(state, Job(*job, "")))}
        # A user or an exposure has no runs, only reads.
        read_ms = last_reads_ms(state, retired) if retired else {}
        found = {
            job: RetirementJson(format_time(each.time_us // 1000), each.reason)
            for job, each in retired.items()
            if each.ends(read_ms.get(job, 0) * 1000)
        }
        return [found.get(job) for job in self.jobs]


async def add_retirements(deployment: Deployment, jobs: list[JobSummary]) -> None:
    """The listing of the jobs has already said so if the graph is unavailable."""
    answers = await deployment.ask(RetirementsQuery([(job.namespace, job.name) for job in jobs]))
    for job, retired in zip(jobs, answers.by_lane.get(GRAPH_LANE, ()), strict=False):
        job.retired = retired


class RetirementPlan(Struct):
    """The jobs to retire, and what ends with them."""

    jobs: list[KnownJob]
    shared: list[KnownJob]
    """The children that another parent runs too. They are not retired."""
    edges: list[_Pair]
    """Those that the jobs make. One that another job makes too stays, without these."""
    untimed: list[_Pair]
    """Those from runs with no time, which no retirement ends."""
    used: list[Dataset]
    unavailable: dict[str, str]


class JobEdgesQuery(GraphQuery[tuple[list[_Pair], list[_Pair]]], frozen=True):
    """The edges that some jobs make: by runs with a time, and by runs with none."""

    jobs: frozenset[JobName]

    def read(self, graph: GraphView, config: Config) -> tuple[list[_Pair], list[_Pair]]:
        timed: set[_Pair] = set()
        untimed: set[_Pair] = set()
        for job in self.jobs:
            state, key = graph.state(), text_key("job", *job)
            claims = ClaimReader(state)
            for node in {indexed.node for _, indexed in state[INDEXED_CLAIMS].scan(key)}:
                for indexed, claim in claims.live(node, key):
                    pairs = untimed if indexed.run_info.time_us is None else timed
                    pairs.update((each.source, node) for each in claims.inputs(claim))
        return sorted(timed), sorted(untimed)


async def plan_retirement(
    deployment: Deployment, name: str, namespace: str | None
) -> RetirementPlan:
    await deployment.await_backlog()
    top = await find_job(deployment, name, namespace)
    family = await read_family(deployment, top)
    shared = _shared(top, family.descendants)
    jobs = [top, *(each for each in family.descendants if each not in shared)]
    names = frozenset(name for each in jobs for name in each.names)
    edges, untimed = await ask_graph(deployment, JobEdgesQuery(names))
    touched = await ask_graph(deployment, JobDatasetsQuery(names))
    used = [Dataset(each.namespace, each.name) for each in touched.reads]
    return RetirementPlan(jobs, shared, edges, untimed, used, family.unavailable)


def _shared(top: KnownJob, descendants: list[KnownJob]) -> list[KnownJob]:
    """Those with one parent in the family and one outside it, and all that are under them."""
    family = {name for each in (top, *descendants) for name in each.names}
    parents = {each.job: set(each.parents or ()) for each in descendants}
    shared = [e for e in descendants if parents[e.job] & family and parents[e.job] - family]
    seen = {each.job for each in shared}
    for above in shared:  # it grows
        below = [e for e in descendants if e.job not in seen and parents[e.job] & {*above.names}]
        seen.update(each.job for each in below)
        shared += below
    return shared
