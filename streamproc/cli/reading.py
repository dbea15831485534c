"""What the commands that read the graph share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamproc.queries.graph import GraphView
from streamproc.stages.graph_tables import GRAPH_LANE
from streamproc.state.rocks import Database


@contextmanager
def open_graph(state: Path) -> Iterator[GraphView]:
    """Read-only, so that it works while another process writes."""
    with Database(state, read_only=True) as database:
        yield GraphView(database.lane(GRAPH_LANE))
