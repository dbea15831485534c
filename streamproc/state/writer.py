"""How code outside the stages, such as a sink, writes to the graph lane in either runtime."""

from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Protocol, TypeVar

from streamproc.model.records import DeadLetter
from streamproc.state.tables import State

T = TypeVar("T")


class LaneWriter(Protocol):
    """Reads and commits a lane's state, in turn with the lane's own stage."""

    def view(self) -> State:
        """The committed rows. Finish reading them before the next `await`."""
        ...

    async def commit(self, work: Callable[[State], T], letters: Sequence[DeadLetter] = ()) -> T:
        """Run the work between two batches of the graph, and make its changes durable."""
        ...


LaneTask = Callable[[LaneWriter], Coroutine[Any, Any, None]]
"""Work that runs beside a lane, and is cancelled when this process no longer owns the lane."""
