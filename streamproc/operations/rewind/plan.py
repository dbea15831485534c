"""A plan is made without changing anything, so that it can be shown first."""

from collections.abc import Awaitable, Callable, Iterable

from msgspec import Struct, field

from streamproc.operations.lanes.folder import Lanes, RowChange
from streamproc.state.offsets import LanePosition
from streamproc.state.rocks import Changes
from streamproc.state.store import KeyValueStore

Step = Callable[[Lanes], Awaitable[None]]


class RewindPlan(Struct):
    """The description of a rewind, and the steps that carry it out."""

    lines: list[str] = field(default_factory=list)
    """What the operator is shown."""
    steps: list[Step] = field(default_factory=list)
    """Ordered so that it is safe to stop after any of them, and then to plan again."""

    def describe(self, lane: str, *sentences: str) -> None:
        self.lines += [f"{lane}: {sentence}" for sentence in sentences]

    def commit(self, lane: str, changes: Changes, position: LanePosition | None = None) -> None:
        """Add a step that commits these changes, if there are any."""
        if changes or position:
            self.steps.append(lambda lanes: lanes.commit(lane, changes, position))

    def change(self, lane: str, changes_of: Callable[[KeyValueStore], Iterable[RowChange]]) -> None:
        """Add a step whose changes are worked out when it runs, and committed as they come."""
        self.steps.append(lambda lanes: lanes.commit(lane, changes_of(lanes.store(lane))))

    def catch_up(self, lane: str, start: int | None) -> None:
        """Add a step that processes a lane's internal topic, from `start` to its end."""
        self.steps.append(lambda lanes: lanes.catch_up(lane, start))

    def clear(self, lane: str, keep: Callable[[str], bool]) -> None:
        """Add a step that empties each table whose name `keep` rejects."""
        self.steps.append(lambda lanes: lanes.clear(lane, keep))
