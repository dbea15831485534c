"""How the sinks are doing, and what they have been sent."""

from heapq import merge
from itertools import groupby
from typing import Any, ClassVar

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.queries.graph.queries import GraphQuery
from streamproc.sinks.delivery.state import SinkState
from streamproc.sinks.delivery.status import SinkStatus, sink_statuses
from streamproc.sinks.delivery.tables import SENT
from streamproc.sinks.delivery.target import LINKS_AT_ONCE, TargetState, is_settled, target_state_of
from streamproc.stages.graph.edges import TARGET_JOBS
from streamproc.state.keys import text_parts
from streamproc.state.store import Store
from streamproc.state.tables import State

_TARGETS_PER_PAGE = 500


class SinksQuery(GraphQuery[list[SinkStatus]], frozen=True):
    answer_type: ClassVar[Any] = list[SinkStatus]

    def answer(self, lane: str, store: Store, config: Config) -> list[SinkStatus]:
        return sink_statuses(State(store), config)


class TargetStatePage(Struct):
    standings: list[TargetState]
    next: bytes | None
    is_settled: bool


class TargetStatesQuery(GraphQuery[TargetStatePage], frozen=True):
    """Every target that has lineage, or that the sink was sent some of."""

    answer_type: ClassVar[Any] = TargetStatePage
    sink: str
    with_columns: bool
    start: bytes = b""

    def answer(self, lane: str, store: Store, config: Config) -> TargetStatePage:
        book = SinkState(state := State(store), self.sink)
        sent = (
            key[len(book.prefix) :]
            for key in state.keys(SENT, book.prefix, book.prefix + self.start)
        )
        page, weight = TargetStatePage([], None, is_settled(state)), 0
        for key, _ in groupby(merge(state.keys(TARGET_JOBS, start=self.start), sent)):
            if len(page.standings) >= _TARGETS_PER_PAGE or weight > LINKS_AT_ONCE:
                page.next = key
                break
            page.standings.append(
                target_state_of(book, Dataset(*text_parts(key)), self.with_columns)
            )
            weight += page.standings[-1].weight
        return page


class OrphansQuery(GraphQuery[list[str]], frozen=True):
    """Which of these items the sink does not remember sending."""

    answer_type: ClassVar[Any] = list[str]
    sink: str
    items: list[str]

    def answer(self, lane: str, store: Store, config: Config) -> list[str]:
        book = SinkState(State(store), self.sink)
        return [item for item in self.items if book.owner_of(item) is None]
