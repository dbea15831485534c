"""A plan is made without changing anything, so that it can be shown first."""

from collections.abc import Awaitable, Callable

from msgspec import Struct, field

from streamproc.operations.lanes.folder import Lanes
from streamproc.state.offsets import LanePosition
from streamproc.state.rocks import Changes

Step = Callable[[Lanes], Awaitable[None]]


class RewindPlan(Struct):
    lines: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    """In an order that is safe to break off anywhere, and then to plan anew."""

    def say(self, lane: str, *sentences: str) -> None:
        self.lines += [f"{lane}: {sentence}" for sentence in sentences]

    def commit(self, lane: str, changes: Changes, position: LanePosition | None = None) -> None:
        if changes or position:
            self.steps.append(lambda lanes: lanes.commit(lane, changes, position))

    def clear(self, lane: str, keep: Callable[[str], bool]) -> None:
        self.steps.append(lambda lanes: lanes.clear(lane, keep))
