"""How delivery reaches the graph's lane, in either runtime."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from streamproc.model.records import DeadLetter
from streamproc.state.tables import State

T = TypeVar("T")


class LaneWriter(Protocol):
    def view(self) -> State:
        """The committed rows. Use it up before the next `await`."""
        ...

    async def commit(self, work: Callable[[State], T], letters: Sequence[DeadLetter] = ()) -> T:
        """Run the work between two batches of the graph, and make its changes durable."""
        ...
