"""When an ingest lane tells the graph that a rebuild has read its input again."""

from msgspec import Struct

from streamproc.model.messages import Barrier
from streamproc.state.offsets import stored_position
from streamproc.state.tables import State, Table


class _Goal(Struct, frozen=True, array_like=True):
    rebuild_id: str
    topic: str | None
    """None where the input is files."""
    offset: int = 0


GOALS = Table("rebuild-goal", _Goal, on_rebuild="keep")

_KAFKA, _FILES = b"kafka", b"files"


def send_barrier_at(state: State, rebuild_id: str, topic: str, offset: int) -> None:
    """Of an ingest lane: once it has come to that offset, or has left that topic."""
    state[GOALS].put(_KAFKA, _Goal(rebuild_id, topic, offset))


def send_barrier_after_files(state: State, rebuild_id: str) -> None:
    state[GOALS].put(_FILES, _Goal(rebuild_id, None))


def due_barriers(state: State, *, files_ended: bool = False) -> list[Barrier]:
    """It goes by the committed position, which also passes offsets that hold no record."""
    key = _FILES if files_ended else _KAFKA
    if (goal := state[GOALS].get(key)) is None:
        return []
    if not files_ended:
        at = stored_position(state.store)
        if at is None or (at.topic == goal.topic and (at.offset or 0) < goal.offset):
            return []
    state[GOALS].delete(key)
    return [Barrier(goal.rebuild_id)]
