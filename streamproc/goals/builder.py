"""Building what is missing or stale: what it needs first, each witness once, several at a time."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from streamproc.goals.evidence.collect import EvidenceError, Observer
from streamproc.goals.executions import Execution, Executions, Result
from streamproc.goals.partitions import Node
from streamproc.goals.readiness import GoalGraph, Status
from streamproc.goals.satisfiers import RunFailed, run_satisfier

_LOOK_SECONDS = 0.5
_STREAM_SETTLES_MS = 60_000
_LONGEST_PAUSE_SECONDS = 600


def to_do(statuses: dict[Node, Status], roots: list[Node]) -> list[Node]:
    """What is not ready, short of anything under a witness that is. Each follows what it needs."""
    wanted = set(roots)
    for node, status in reversed(statuses.items()):
        if node in wanted and status.state != "ready":
            wanted.update(each.node for each in status.needs)
    return [node for node, status in statuses.items() if node in wanted and status.state != "ready"]


class Builder:
    def __init__(
        self,
        observer: Observer,
        executions: Executions,
        parallel: int,
        mark: Callable[[Node], Awaitable[None]],
        tell: Callable[[Execution], None],
    ) -> None:
        self._observer = observer
        self._executions = executions
        self._slots = asyncio.Semaphore(parallel)
        self._mark = mark
        self._tell = tell
        self._tried: set[Node] = set()

    async def satisfy(self, roots: list[Node]) -> list[Status]:
        """A build can make a witness stale that was ready, so it goes on until nothing is built."""
        while True:
            model, tried = await self._observer.model(), len(self._tried)
            statuses = await self._observer.statuses(model, roots, int(time.time()))
            tasks: dict[Node, asyncio.Task[Status]] = {}
            try:
                async with asyncio.TaskGroup() as group:
                    for node in to_do(statuses, roots):
                        tasks[node] = group.create_task(self._ensure(model, statuses[node], tasks))
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
            # Another process may have built some of it, while this one waited for the lock.
            moved = any(task.result().state != statuses[n].state for n, task in tasks.items())
            if len(self._tried) == tried and not moved:
                return [statuses[root] for root in roots]

    async def _ensure(
        self, model: GoalGraph, old: Status, tasks: dict[Node, asyncio.Task[Status]]
    ) -> Status:
        node = old.node
        needs = [await tasks[each.node] if each.node in tasks else each for each in old.needs]

        async def look() -> Status:
            found = await self._observer.observe(model, [node])
            return model.judge(node, found.get(node), needs, int(time.time()))

        is_blocked = old.is_open or any(each.state != "ready" for each in needs)
        if is_blocked or node in self._tried:
            return old
        if not model.spaces[node.goal].goal.satisfier:
            return await look() if needs else old
        async with self._slots:
            while not (lock := self._executions.lock(node)):
                await asyncio.sleep(_LOOK_SECONDS)
            with lock:
                status = await look()  # another process may have built it meanwhile
                return status if status.state == "ready" else await self._build(model, status, look)

    async def _build(
        self, model: GoalGraph, status: Status, look: Callable[[], Awaitable[Status]]
    ) -> Status:
        node, space = status.node, model.spaces[status.node.goal]
        satisfier = space.goal.satisfier
        assert satisfier
        self._tried.add(node)
        for attempt in range(satisfier.retries + 1):
            if attempt:
                await asyncio.sleep(
                    min(satisfier.backoff.ms / 1000 * 2 ** (attempt - 1), _LONGEST_PAUSE_SECONDS)
                )
            execution = self._executions.begin(node, attempt + 1)
            self._tell(execution)
            try:
                async with asyncio.timeout(
                    satisfier.timeout.ms / 1000 if satisfier.timeout else None
                ):
                    await run_satisfier(satisfier, space, node, Path(execution.log))
            except RunFailed as failure:
                self._end(node, execution, "failed", str(failure))
            except TimeoutError:
                self._end(node, execution, "timed out", f"after {satisfier.timeout}")
                if satisfier.callable:  # a thread cannot be stopped, and may still be at work
                    break
            except asyncio.CancelledError:
                self._end(node, execution, "aborted")
                raise
            else:
                self._executions.end(node, execution, "succeeded", None)
                if (after := await self._settled(model, node, look)).state == "ready":
                    self._tell(execution)
                    return after
                self._end(node, execution, "failed", f"it ended well, but: {after.cause}")
        return status

    async def _settled(
        self, model: GoalGraph, node: Node, look: Callable[[], Awaitable[Status]]
    ) -> Status:
        """The stream hears of a write a little after the job that made it has ended."""
        goal = model.spaces[node.goal].goal
        assert goal.satisfier
        if all(each.mark for each in goal.all_evidence):
            await self._mark(node)
        usual_ms = _STREAM_SETTLES_MS * any(
            each.written or each.watermark for each in goal.all_evidence
        )
        settle = goal.satisfier.settle
        deadline = time.monotonic() + (settle.ms if settle else usual_ms) / 1000
        while True:
            is_last = time.monotonic() >= deadline
            try:
                if (status := await look()).state == "ready" or is_last:
                    return status
            except EvidenceError:
                if is_last:
                    raise
            await asyncio.sleep(_LOOK_SECONDS)

    def _end(
        self, node: Node, execution: Execution, result: Result, error: str | None = None
    ) -> None:
        self._executions.end(node, execution, result, error)
        self._tell(execution)
