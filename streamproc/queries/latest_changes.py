"""The latest edge changes, read from the end of the history."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, ClassVar

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, Job
from streamproc.model.edges import Op
from streamproc.queries.asking import MOST_PER_PAGE
from streamproc.queries.graph_questions import GraphQuestion
from streamproc.stages.graph import history
from streamproc.state.keys import number_key
from streamproc.state.store import Store
from streamproc.state.tables import State

_MOST_ENTRIES = 10_000
"""An entry may change no edge, so the limit alone would not bound the search."""
_MOST_JOBS = 5


class Change(Struct):
    time_ms: int
    op: Op
    version: int
    source: Dataset
    target: Dataset
    links_added: int
    links_removed: int
    jobs: tuple[Job, ...]


class LatestChangesQuestion(GraphQuestion[list[Change]], frozen=True):
    answer_type: ClassVar[Any] = list[Change]
    limit: int

    def answer(self, lane: str, store: Store, config: Config) -> list[Change]:
        return list(islice(_newest_first(State(store)), max(0, min(self.limit, MOST_PER_PAGE))))


def _newest_first(state: State) -> Iterator[Change]:
    span = history.span(state)
    for number in reversed(range(max(span.first, span.end - _MOST_ENTRIES), span.end)):
        entry = state[history.CHANGES].get(number_key(number))
        assert entry is not None, "the history has no gaps"
        for edge in entry.edges:
            yield Change(
                entry.time_ms,
                edge.op,
                edge.version,
                edge.source,
                entry.target,
                len(edge.links_added),
                len(edge.links_removed),
                entry.jobs[:_MOST_JOBS],
            )
