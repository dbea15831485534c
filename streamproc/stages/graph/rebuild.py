"""A rebuild: the graph keeps silent until all input has been read again, then says the difference.

Each ingest lane sends a barrier when it is back where it was. A barrier passes through every jobs
lane behind that lane's claims, so once the graph has them all, it has every claim.
"""

from msgspec import Struct

from streamproc.model.messages import Barrier
from streamproc.stages.graph import reresolve
from streamproc.state.tables import State, Table


class _Hold(Struct, frozen=True, array_like=True):
    rebuild_id: str
    barriers: int
    """Still to come."""


HOLD = Table("rebuild-hold", _Hold, on_rebuild="keep")


def hold(state: State, rebuild_id: str, barriers: int) -> None:
    """Of the graph lane. When no barrier is left, every target is compared with its claims."""
    if barriers > 0:
        state[HOLD].put(b"", _Hold(rebuild_id, barriers))
    else:
        state[HOLD].delete(b"")
        reresolve.look_at_everything(state)


def is_held(state: State) -> bool:
    return state[HOLD].get(b"") is not None


def count_barrier(state: State, barrier: Barrier) -> None:
    held = state[HOLD].get(b"")
    if held and held.rebuild_id == barrier.rebuild_id:
        hold(state, held.rebuild_id, held.barriers - 1)
