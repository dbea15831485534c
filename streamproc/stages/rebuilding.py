"""A rebuild: the graph keeps silent until all input has been read again, then says the difference.

Each ingest lane sends a barrier when it is back where it was. A barrier passes through every jobs
lane behind that lane's claims, so once the graph has them all, it has every claim.
"""

from msgspec import Struct

from streamproc.model.messages import Barrier
from streamproc.sinks.tables import SINK_TABLES
from streamproc.stages import history, rules
from streamproc.stages.edges import DEGREES, PARTS_BY_JOB, REMOVED
from streamproc.stages.graph_tables import ADDED, DOWNSTREAM, EDGES, GOAL_MARKS, NODES
from streamproc.stages.resolver import RULES
from streamproc.state.positions import stored_position
from streamproc.state.tables import State, Table

PUBLISHED = frozenset(
    table.name
    for table in (
        *(EDGES, ADDED, DOWNSTREAM, NODES, DEGREES, REMOVED, PARTS_BY_JOB),
        *(history.CHANGES, history.SPAN, RULES),
        *SINK_TABLES,
        GOAL_MARKS,
    )
)
"""The graph lane's tables that say what readers and catalogs were told. A rebuild keeps them."""


class _Hold(Struct, frozen=True, array_like=True):
    rebuild_id: str
    barriers: int
    """Still to come."""


class _Goal(Struct, frozen=True, array_like=True):
    rebuild_id: str
    topic: str | None
    """None where the input is files."""
    offset: int = 0


HOLD = Table("rebuild-hold", _Hold)
GOALS = Table("rebuild-goal", _Goal)
_KAFKA, _FILES = b"kafka", b"files"


def hold(state: State, rebuild_id: str, barriers: int) -> None:
    """Of the graph lane. When no barrier is left, every target is compared with its claims."""
    if barriers > 0:
        state[HOLD].put(b"", _Hold(rebuild_id, barriers))
    else:
        state[HOLD].delete(b"")
        rules.look_at_everything(state)


def is_held(state: State) -> bool:
    return state[HOLD].get(b"") is not None


def count_barrier(state: State, barrier: Barrier) -> None:
    held = state[HOLD].get(b"")
    if held and held.rebuild_id == barrier.rebuild_id:
        hold(state, held.rebuild_id, held.barriers - 1)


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
