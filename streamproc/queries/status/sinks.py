"""The queries about sinks: their status, and what they have sent."""

from heapq import merge
from itertools import groupby

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.times import format_time
from streamproc.queries.endpoint import NO_GRAPH, Deployment, Parameters, ask_graph, endpoint
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.responses import DatasetJson
from streamproc.sinks.delivery.details import details_target
from streamproc.sinks.delivery.lifecycle import SinkPhase
from streamproc.sinks.delivery.state import SinkState
from streamproc.sinks.delivery.status import SinkStatus, sink_statuses
from streamproc.sinks.delivery.target import (
    MAX_LOADED_LINKS,
    TargetState,
    is_settled,
    target_state_of,
)
from streamproc.stages.graph.edges import TARGET_JOBS
from streamproc.stages.graph.sink_tables import SENT
from streamproc.stages.graph.tables import NODES
from streamproc.state.keys import text_parts
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

_TARGETS_PER_PAGE = 500


class SinksQuery(GraphQuery[list[SinkStatus]], frozen=True):
    """Asks for the status of every sink."""

    follows_scope = False

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> list[SinkStatus]:
        return sink_statuses(State(store), config)


class SinkRefusalJson(Struct):
    """A target dataset whose lineage the catalog refused, with the catalog's error."""

    target: DatasetJson
    error: str
    time: str | None


class SinkJson(Struct):
    """One sink's state and counters. `refusals` lists the first few of the `refused` targets."""

    name: str
    type: str
    state: SinkPhase
    backlog: int
    items: int
    writes: int
    held_removals: int
    refused: int
    refusals: list[SinkRefusalJson]
    last_delivered: str | None
    last_error: str | None
    last_error_time: str | None
    left_behind: dict[str, int]
    """The number of items that remain in each catalog that the sink used to write to."""

    @staticmethod
    def of(status: SinkStatus) -> "SinkJson":
        progress = status.progress
        return SinkJson(
            name=status.name,
            type=status.type,
            state=status.phase,
            backlog=status.backlog,
            items=progress.items,
            writes=progress.writes,
            held_removals=progress.held_edges if progress.braked else 0,
            refused=progress.refused,
            refusals=[
                SinkRefusalJson(
                    DatasetJson.of(refusal.target), refusal.message, format_time(refusal.time_ms)
                )
                for refusal in status.refusals
            ],
            last_delivered=format_time(progress.delivered_ms),
            last_error=progress.error,
            last_error_time=format_time(progress.error_ms),
            left_behind=progress.left_behind,
        )


class SinksResponse(Struct):
    """The status of each sink."""

    sinks: list[SinkJson]


@endpoint("sinks", "Each sink's backlog and last error", NO_GRAPH)
async def get_sinks(deployment: Deployment, parameters: Parameters) -> SinksResponse:
    """A sink sends the lineage to a catalog, such as DataHub."""
    statuses = await ask_graph(deployment, SinksQuery())
    return SinksResponse([SinkJson.of(status) for status in statuses])


class TargetStatePage(Struct):
    targets: list[TargetState]
    next: bytes | None
    """The `start` of the next page, or None on the last."""
    is_settled: bool
    """False while the graph is incomplete, as in a rebuild."""


class TargetStatesQuery(GraphQuery[TargetStatePage], frozen=True):
    """Asks for a page of the targets that have lineage, or that the sink has sent items for."""

    follows_scope = False

    sink: str
    with_columns: bool
    start: bytes = b""
    with_jobs: bool = True
    with_namesakes: bool = False

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> TargetStatePage:
        state = State(store)
        sink = SinkState(state, self.sink)
        with_lineage = state.keys(TARGET_JOBS, start=self.start)
        with_items = (
            key.removeprefix(sink.prefix)
            for key in state.keys(SENT, sink.prefix, sink.prefix + self.start)
        )
        page = TargetStatePage(targets=[], next=None, is_settled=is_settled(state))
        links = 0
        for key, _ in groupby(merge(with_lineage, with_items)):  # each key once, in order
            if len(page.targets) >= _TARGETS_PER_PAGE or links > MAX_LOADED_LINKS:
                page.next = key
                break
            target = Dataset(*text_parts(key))
            found = target_state_of(
                sink, target, config, with_columns=self.with_columns, with_jobs=self.with_jobs
            )
            if self.with_namesakes:
                found.namesakes = sink.namesakes.of_each(found.datasets())
            page.targets.append(found)
            links += found.size
        return page


class DetailsStatesQuery(GraphQuery[TargetStatePage], frozen=True):
    """Asks for a page of the details for which the sink has sent no items."""

    follows_scope = False

    sink: str
    start: bytes = b""

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> TargetStatePage:
        state = State(store)
        sink = SinkState(state, self.sink)
        page = TargetStatePage(targets=[], next=None, is_settled=is_settled(state))
        for count, (key, node) in enumerate(state[NODES].scan(start=self.start)):
            if count >= _TARGETS_PER_PAGE:
                page.next = key
                break
            target = details_target(node)
            found = target_state_of(sink, target, config, with_columns=False, with_jobs=False)
            if found.details and not found.sent:
                found.namesakes = sink.namesakes.of_each([node])
                page.targets.append(found)
        return page


class OrphansQuery(GraphQuery[list[str]], frozen=True):
    """Asks which of these item keys the sink does not remember sending."""

    follows_scope = False

    sink: str
    items: list[str]

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> list[str]:
        sink = SinkState(State(store), self.sink)
        return [item for item in self.items if sink.target_of(item) is None]
