"""A rebuild: the graph emits nothing until all input has been read again, and then the difference.

Each ingest lane sends a barrier when it is back where it was. Each jobs lane waits for them all,
restores what was not read again, and sends a barrier behind its claims. So once the graph has the
barrier of every jobs lane, it has every claim.
"""

from msgspec import Struct

from streamproc.model.messages import Barrier
from streamproc.stages.graph import reresolve
from streamproc.state.tables import State, Table


class _Rebuild(Struct, frozen=True, array_like=True):
    rebuild_id: str
    barriers: int
    """How many are still to come."""


_REBUILD = Table("rebuild-hold", _Rebuild, on_rebuild="keep")
"""One row, during a rebuild. The rebuild itself must not clear it: it is what pauses the graph."""


def await_barriers(state: State, rebuild_id: str, barriers: int) -> None:
    """Pause the graph lane's edge changes until that many barriers have come.

    With none left to wait for, every target is compared with its claims.
    """
    if barriers > 0:
        state[_REBUILD].put(b"", _Rebuild(rebuild_id, barriers))
    else:
        state[_REBUILD].delete(b"")
        reresolve.start_pass(state)


def is_rebuilding(state: State) -> bool:
    """Whether a rebuild is under way, so that the claims are incomplete and the edges are old."""
    return state[_REBUILD].get(b"") is not None


def count_barrier(state: State, barrier: Barrier) -> None:
    """Count a barrier of the current rebuild. One of an earlier rebuild is ignored."""
    current = state[_REBUILD].get(b"")
    if current and current.rebuild_id == barrier.rebuild_id:
        await_barriers(state, current.rebuild_id, current.barriers - 1)
