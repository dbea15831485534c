"""Barriers, by which an ingest lane tells the graph that it has reread its input for a rebuild."""

from msgspec import Struct

from streamproc.model.messages import Barrier, JobsMessage, Reread
from streamproc.stages.fingerprints import reread_of
from streamproc.state.offsets import stored_position
from streamproc.state.tables import State, Table


class _PendingBarrier(Struct, frozen=True, array_like=True):
    rebuild_id: str
    topic: str | None
    """None where the input is files."""
    offset: int = 0


PENDING_BARRIERS = Table("rebuild-goal", _PendingBarrier, on_rebuild="keep")

# Its keys.
_KAFKA = b"kafka"
_FILES = b"files"


def send_barrier_at(state: State, rebuild_id: str, topic: str, offset: int) -> None:
    """Have an ingest lane send a barrier once it reaches that offset, or leaves that topic."""
    state[PENDING_BARRIERS].put(_KAFKA, _PendingBarrier(rebuild_id, topic, offset))


def send_barrier_after_files(state: State, rebuild_id: str) -> None:
    """Have the intake lane send a barrier once a run has read its files to the end."""
    state[PENDING_BARRIERS].put(_FILES, _PendingBarrier(rebuild_id, None))


def rereads(state: State, messages: list[JobsMessage]) -> list[Reread]:
    """The fingerprints of a batch's messages, while the lane reads Kafka again for a rebuild."""
    return [reread_of(messages)] if messages and state[PENDING_BARRIERS].get(_KAFKA) else []


def due_barriers(state: State, *, files_ended: bool = False) -> list[Barrier]:
    """Take the lane's pending barrier, if it is due.

    This goes by the committed input offset and not by the last record, because the last offsets of
    a topic may have no record.
    """
    key = _FILES if files_ended else _KAFKA
    pending = state[PENDING_BARRIERS].get(key)
    if pending is None:
        return []
    if not files_ended:
        at = stored_position(state.store)
        if at is None or (at.topic == pending.topic and (at.offset or 0) < pending.offset):
            return []
    state[PENDING_BARRIERS].delete(key)
    return [Barrier(pending.rebuild_id)]
