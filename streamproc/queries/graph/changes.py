"""The latest edge changes, newest first."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, Job
from streamproc.model.edges import Op
from streamproc.queries.base import MOST_PER_PAGE
from streamproc.queries.graph.queries import GraphQuery
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph import history
from streamproc.state.keys import number_key
from streamproc.state.tables import State

_MAX_ENTRIES_SEARCHED = 10_000
"""An entry may change no edge, so the limit alone would not bound the search."""

_MAX_JOBS = 5


class Change(Struct):
    """A summary of one change to one edge, with its links only counted."""

    time_ms: int
    op: Op
    version: int
    source: Dataset
    target: Dataset
    links_added: int
    links_removed: int
    jobs: tuple[Job, ...]


class LatestChangesQuery(GraphQuery[list[Change]], frozen=True):
    """Lists the newest changes in the graph's history."""

    limit: int

    def read(self, graph: GraphView, config: Config) -> list[Change]:
        limit = max(0, min(self.limit, MOST_PER_PAGE))
        return list(islice(_newest_first(graph.state()), limit))


def _newest_first(state: State) -> Iterator[Change]:
    span = history.span(state)
    oldest = max(span.first, span.end - _MAX_ENTRIES_SEARCHED)
    for number in reversed(range(oldest, span.end)):
        entry = state[history.CHANGES].get(number_key(number))
        assert entry is not None, "the history has no gaps"
        for edge in entry.edges:
            yield Change(
                time_ms=entry.time_ms,
                op=edge.op,
                version=edge.version,
                source=edge.source,
                target=entry.target,
                links_added=len(edge.links_added),
                links_removed=len(edge.links_removed),
                jobs=entry.jobs[:_MAX_JOBS],
            )
