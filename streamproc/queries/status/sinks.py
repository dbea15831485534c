"""The queries about sinks: their status, and what they have sent."""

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
from streamproc.sinks.delivery.target import (
    MAX_LOADED_LINKS,
    TargetState,
    is_settled,
    target_state_of,
)
from streamproc.stages.graph.edges import TARGET_JOBS
from streamproc.state.keys import text_parts
from streamproc.state.store import Store
from streamproc.state.tables import State

_TARGETS_PER_PAGE = 500


class SinksQuery(GraphQuery[list[SinkStatus]], frozen=True):
    """Asks for the status of every sink."""

    answer_type: ClassVar[Any] = list[SinkStatus]

    def answer(self, lane: str, store: Store, config: Config) -> list[SinkStatus]:
        return sink_statuses(State(store), config)


class TargetStatePage(Struct):
    targets: list[TargetState]
    next: bytes | None
    """The `start` of the next page, or None on the last."""
    is_settled: bool
    """False while the graph is incomplete, as in a rebuild."""


class TargetStatesQuery(GraphQuery[TargetStatePage], frozen=True):
    """Asks for a page of the targets that have lineage, or that the sink has sent items for."""

    answer_type: ClassVar[Any] = TargetStatePage
    sink: str
    with_columns: bool
    start: bytes = b""

    def answer(self, lane: str, store: Store, config: Config) -> TargetStatePage:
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
            page.targets.append(target_state_of(sink, target, with_columns=self.with_columns))
            links += page.targets[-1].size
        return page


class OrphansQuery(GraphQuery[list[str]], frozen=True):
    """Asks which of these item keys the sink does not remember sending."""

    answer_type: ClassVar[Any] = list[str]
    sink: str
    items: list[str]

    def answer(self, lane: str, store: Store, config: Config) -> list[str]:
        sink = SinkState(State(store), self.sink)
        return [item for item in self.items if sink.target_of(item) is None]
