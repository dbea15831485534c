"""Runs tasks, such as the sinks, beside the graph lane. They commit through its changelog."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from streamproc.aio import all_of
from streamproc.fleet.context import WorkerContext
from streamproc.fleet.lane.collector import RecordCollector
from streamproc.fleet.lane.loop import LaneLoop
from streamproc.fleet.lane.spec import Feed
from streamproc.fleet.topics import Topics
from streamproc.model.records import DeadLetter
from streamproc.state.tables import State
from streamproc.state.writer import LaneTask

T = TypeVar("T")


class GraphFeedWithTasks:
    """The graph lane's feed, together with the tasks that run only while this worker owns it."""

    def __init__(self, worker: WorkerContext, feed: Feed, tasks: Sequence[LaneTask]) -> None:
        self._worker = worker
        self._feed = feed
        self._tasks = tasks

    async def run(self, loop: LaneLoop) -> None:
        await all_of([self._feed.run(loop), self._run_tasks(loop)])

    async def _run_tasks(self, loop: LaneLoop) -> None:
        # After the first batch, the lane is known not to be blocked, and has an input position.
        await loop.has_committed.wait()
        writer = _FleetGraphWriter(loop, self._worker.topics)
        await all_of(task(writer) for task in self._tasks)


class _FleetGraphWriter:
    """The `LaneWriter` through which the tasks read and change the graph lane's state."""

    def __init__(self, loop: LaneLoop, topics: Topics) -> None:
        self._loop = loop
        self._topics = topics

    def view(self) -> State:
        return self._loop.view()

    async def commit(self, work: Callable[[State], T], letters: Sequence[DeadLetter] = ()) -> T:
        collector = RecordCollector(self._topics, self._loop.lane)
        collector.send_dead_letters(letters)
        return await self._loop.commit_change(work, collector.output)
