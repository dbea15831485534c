"""What a configuration's naming rules would do to a stored graph."""

from collections import Counter
from collections.abc import Iterator

from more_itertools import constrained_batches
from msgspec import Struct, field

from streamproc.config.settings import MIB, Config
from streamproc.model.datasets import Dataset
from streamproc.model.edges import EdgeChange, Op
from streamproc.model.lanes import GRAPH_LANE
from streamproc.stages.graph.stage import GraphStage
from streamproc.state.folder import open_database
from streamproc.state.rocks import Database
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

EXAMPLES_PER_OP = 5
_COPY_BYTES = 4 * MIB


class Preview(Struct):
    """The edge changes that the rules would cause."""

    changes: Counter[str] = field(default_factory=Counter)
    """How many there would be of each op."""
    examples: list[tuple[Op, Dataset, Dataset]] = field(default_factory=list)
    """The op, source and target of the first few changes of each op."""


def preview_rules(graph_lane: KeyValueStore, config: Config, now_ms: int) -> Preview:
    """Run the real graph stage on a temporary copy, so that the lane itself is only read."""
    preview = Preview()
    with open_database() as copy:
        _copy(graph_lane, copy)
        for change in _changes(copy, GraphStage(config), now_ms):
            preview.changes[change.op] += 1
            if preview.changes[change.op] <= EXAMPLES_PER_OP:
                preview.examples.append((change.op, change.edge.source, change.edge.target))
    preview.examples.sort()
    return preview


def _copy(graph_lane: KeyValueStore, copy: Database) -> None:
    rows = graph_lane.scan(b"", b"\xff")  # a key starts with UTF-8 text
    for batch in constrained_batches(rows, _COPY_BYTES, get_len=_row_size, strict=False):
        copy.write({GRAPH_LANE: dict(batch)})


def _row_size(row: tuple[bytes, bytes]) -> int:
    key, value = row
    return len(key) + len(value)


def _changes(database: Database, stage: GraphStage, now_ms: int) -> Iterator[EdgeChange]:
    """Run the stage with no input, until it has re-resolved everything under its rules."""
    more = True
    while more:
        state = State(database.lane(GRAPH_LANE))
        output = stage.process((), state, now_ms)
        database.write({GRAPH_LANE: state.changes()})
        yield from output.messages
        more = output.more
