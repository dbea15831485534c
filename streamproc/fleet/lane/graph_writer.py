"""The sinks of a fleet. They run with the graph's lane, and commit through its changelog."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from streamproc.aio import all_of
from streamproc.config.settings import Config
from streamproc.fleet.lane.loop import Shift
from streamproc.fleet.lane.steps import Post
from streamproc.fleet.lane.supervisor import Feed
from streamproc.fleet.topics import Topics
from streamproc.model.records import DeadLetter
from streamproc.sinks.delivery.loop import SinkManager, run_sinks
from streamproc.stages.contract import Output
from streamproc.state.tables import State

T = TypeVar("T")


class _ShiftLedger:
    def __init__(self, shift: Shift, topics: Topics) -> None:
        self._shift = shift
        self._topics = topics

    def view(self) -> State:
        return self._shift.view()

    async def commit(self, work: Callable[[State], T], letters: Sequence[DeadLetter] = ()) -> T:
        outbox = Post(self._topics, self._shift.lane).result(Output(), letters).outbox
        return await self._shift.amend(work, outbox)


async def with_sinks(
    config: Config, topics: Topics, sink_manager: SinkManager, feed: Feed, shift: Shift
) -> None:
    async def read() -> None:
        await feed(shift)

    async def deliver() -> None:
        await shift.has_committed.wait()  # so there is no objection, and the lane has a position
        await run_sinks(config, _ShiftLedger(shift, topics), sink_manager)

    await all_of([read(), deliver()])
