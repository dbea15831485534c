"""What health reads: the graph lane says which jobs to ask about, and their lanes how they ran."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, Job, Ref
from streamproc.model.lanes import is_jobs
from streamproc.model.times import format_time
from streamproc.queries.base import Query
from streamproc.queries.graph.as_of import PastView
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.lookup import Lookup, NotFound, find_node
from streamproc.queries.graph.trace import Direction, Node
from streamproc.queries.graph.traversal import HopReader
from streamproc.queries.graph.view import GraphView, KnownView
from streamproc.stages.graph.claim_reader import ClaimReader
from streamproc.stages.graph.labels import owners_of
from streamproc.stages.graph.resolver import Resolver
from streamproc.stages.graph.retirements import last_retirement
from streamproc.stages.graph.run_status import attempts_on
from streamproc.stages.jobs.job_status import JobStatus, job_statuses
from streamproc.stages.jobs.run_history import claimants_with_history, has_history
from streamproc.stages.jobs.trouble_index import jobs_to_check
from streamproc.state.keys import target_in, text_parts
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

MAX_WRITERS = 1_000
MAX_TROUBLED = 10_000


class Writer(Struct, array_like=True):
    """A job that writes, drops or tests a dataset, or has tried to."""

    claimant: bytes
    named: Dataset
    claimed_ms: int | None
    """The time of its claim, or 0 if that has none. None if it has no claim."""
    retired_ms: int = 0
    """When the job was last retired, if it was."""


class Writers(Struct, array_like=True):
    """The jobs of one dataset."""

    dataset: Dataset
    writers: list[Writer]
    is_cut: bool
    is_view: bool


class Walk(Struct):
    """The datasets on one side of some others, each with its neighbours on that side."""

    neighbours: list[tuple[Dataset, list[Dataset]]] = field(default_factory=list)
    gap: str = ""
    """Why it may lack some edges, besides that a dataset over the limit is not listed."""


class HealthNameQuery(GraphQuery[Lookup[Dataset]], frozen=True):
    view_type = KnownView

    dataset: str
    namespace: str | None

    def read(self, graph: GraphView, config: Config) -> Lookup[Dataset]:
        node = find_node(graph, self.dataset, self.namespace)
        if isinstance(node, NotFound):
            return Lookup(not_found=node, unsettled=graph.unsettled())
        return Lookup(found=node.dataset, unsettled=graph.unsettled())


def _as_of(graph: GraphView, past_ms: int | None) -> GraphView:
    return graph if past_ms is None else PastView(graph.store, past_ms)


class WalkQuery(GraphQuery[Walk], frozen=True):
    starts: list[Dataset]
    direction: Direction
    past_ms: int | None

    def read(self, graph: GraphView, config: Config) -> Walk:
        walk = Walk()
        if unsettled := graph.unsettled():
            walk.gap = f"the graph is {unsettled}"
        graph = _as_of(graph, self.past_ms)
        if graph.lost_until_ms is not None:
            walk.gap = f"the graph up to {format_time(graph.lost_until_ms)} is not kept"
        reader, limit = HopReader(graph, self.direction), config.limits.traversal_nodes
        queue, seen = deque(self.starts), set(self.starts)
        while queue and len(walk.neighbours) < limit:
            dataset = queue.popleft()
            hops = islice(reader.hops_from([Node(dataset)]), limit + 1)
            ends = sorted({hop.end.dataset for hop in hops} - {dataset})
            walk.neighbours.append((dataset, ends))
            queue.extend(end for end in ends if end not in seen)
            seen.update(ends)
        return walk


class WritersQuery(GraphQuery[list[Writers]], frozen=True):
    """The jobs of some datasets, and of those that some names resolve to."""

    datasets: list[Dataset]
    refs: list[Ref]
    past_ms: int | None

    def read(self, graph: GraphView, config: Config) -> list[Writers]:
        resolved = map(Resolver(graph.state()).resolve, self.refs)
        named = (each.node for each in resolved if not each.ignored)
        nodes = {*self.datasets, *filter(graph.shows, named)}
        then = _as_of(graph, self.past_ms)
        if then.lost_until_ms is not None:
            then = graph  # today's writers may still show trouble, and the walk says what is lost
        return [_writers(then, node, self.past_ms) for node in sorted(nodes)]


def _writers(graph: GraphView, node: Dataset, past_ms: int | None) -> Writers:
    times: dict[tuple[bytes, Dataset], int | None] = {}
    for slot, indexed in islice(
        ClaimReader(graph.state_of(node)).slots_on(node), 2 * MAX_WRITERS + 1
    ):
        key = (indexed.claimant, target_in(slot, indexed.claimant).dataset)
        times[key] = max(times.get(key) or 0, (indexed.run_info.time_us or 0) // 1000)
    for key in islice(attempts_on(graph.state(), node), MAX_WRITERS + 1):
        times.setdefault(key, None)
    writers, state = [], graph.state()
    for (claimant, named), time_ms in times.items():
        if not _counts(graph, claimant):
            continue
        retired = last_retirement(state, claimant, past_ms and past_ms * 1000 + 999)
        writers.append(Writer(claimant, named, time_ms, retired.time_us // 1000 if retired else 0))
    return Writers(node, writers[:MAX_WRITERS], len(writers) > MAX_WRITERS, graph.is_view(node))


def _counts(graph: GraphView, claimant: bytes) -> bool:
    kind, namespace, name = [*text_parts(claimant), "", ""][:3]
    return kind != "job" or graph.counts_job(Job(namespace, name, ""))


class CauseOwnersQuery(GraphQuery[list[list[str]]], frozen=True):
    """The owners of each dataset."""

    datasets: list[Dataset]

    def read(self, graph: GraphView, config: Config) -> list[list[str]]:
        return [owners_of(graph.state(), config, each) for each in self.datasets]


class JobStatusQuery(Query[dict[bytes, list[tuple[Dataset, JobStatus]]]], frozen=True):
    """Each lane answers for the claimants of which it has runs."""

    names: dict[bytes, set[Dataset]]
    now_ms: int

    def wants(self, lane: str) -> bool:
        return is_jobs(lane)

    def answer(
        self, lane: str, store: KeyValueStore, config: Config
    ) -> dict[bytes, list[tuple[Dataset, JobStatus]]]:
        return {
            claimant: list(job_statuses(state, claimant, config, self.now_ms, names).items())
            for claimant, names in self.names.items()
            if has_history(state := State(store), claimant)
        }


class TroubledQuery(Query[list[Ref] | None], frozen=True):
    """The datasets on which some job is failed or late, up to one more than `MAX_TROUBLED`."""

    now_ms: int
    is_past: bool
    """The index is of the present, so every job is read."""

    def wants(self, lane: str) -> bool:
        return is_jobs(lane)

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> list[Ref] | None:
        """None if the lane knows of no run."""
        if not any(claimants_with_history(State(store), b"")):
            return None
        return list(islice(self._refs(store, config), MAX_TROUBLED + 1))

    def _refs(self, store: KeyValueStore, config: Config) -> Iterator[Ref]:
        state = State(store)
        claimants = (
            claimants_with_history(state, b"")
            if self.is_past
            else sorted(set(jobs_to_check(state, config, self.now_ms)))
        )
        for claimant in claimants:
            for status in job_statuses(State(store), claimant, config, self.now_ms).values():
                if status.trouble_ms is not None and status.trouble_ms <= self.now_ms:
                    yield status.ref
