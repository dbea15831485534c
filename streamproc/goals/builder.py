"""Building what is missing or stale: needs first, each witness once, several at a time."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from tenacity import (
    AsyncRetrying,
    retry_if_result,
    stop_after_attempt,
    wait_exponential,
)

from streamproc.goals.build_plan import witnesses_to_build
from streamproc.goals.definitions import Goal, Satisfier
from streamproc.goals.evidence.collect import EvidenceCollector
from streamproc.goals.evidence.state_reader import EvidenceError
from streamproc.goals.executions import Execution, ExecutionResult, ExecutionStore
from streamproc.goals.partitions import GoalNode
from streamproc.goals.readiness import GoalGraph, Readiness
from streamproc.goals.satisfiers import SatisfierFailed, run_satisfier

_POLL_SECONDS = 0.5
_EVENT_DELAY_SECONDS = 60
"""The default `settle` for evidence from events, which arrive a little after their job ends."""
_MAX_BACKOFF_SECONDS = 600


class Builder:
    """Runs satisfiers until the requested witnesses are ready, or nothing more can be built."""

    def __init__(
        self,
        collector: EvidenceCollector,
        executions: ExecutionStore,
        parallel: int,
        mark_ready: Callable[[GoalNode], Awaitable[None]],
        on_execution: Callable[[Execution], None],
    ) -> None:
        """`on_execution` is called when an execution begins, and again when it ends."""
        self._collector = collector
        self._executions = executions
        self._running = asyncio.Semaphore(parallel)
        self._mark_ready = mark_ready
        self._on_execution = on_execution
        self._attempted: set[GoalNode] = set()

    async def satisfy(self, roots: list[GoalNode]) -> list[Readiness]:
        """Build the roots and their needs, and return the roots' readiness afterwards."""
        # Building one witness can make another stale, so repeat until a pass changes nothing.
        while True:
            attempted_before = len(self._attempted)
            graph = await self._collector.goal_graph()
            before = await self._collector.assess_all(graph, roots)
            tasks: dict[GoalNode, asyncio.Task[Readiness]] = {}
            try:
                async with asyncio.TaskGroup() as group:
                    for node in witnesses_to_build(before, roots):
                        tasks[node] = group.create_task(self._ensure(graph, before[node], tasks))
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
            # Another process may have built a witness while this one waited for its lock.
            changed = any(task.result().state != before[node].state for node, task in tasks.items())
            if len(self._attempted) == attempted_before and not changed:
                return [before[root] for root in roots]

    async def _ensure(
        self, graph: GoalGraph, before: Readiness, tasks: dict[GoalNode, asyncio.Task[Readiness]]
    ) -> Readiness:
        """Wait for the witness's needs, then build it if they are ready and it still is not."""
        node = before.node
        needs = [await tasks[need.node] if need.node in tasks else need for need in before.needs]
        is_blocked = before.is_open or any(need.state != "ready" for need in needs)
        if is_blocked or node in self._attempted:
            return before
        satisfier = graph.partitions[node.goal].goal.satisfier
        if not satisfier:
            return await self._judge(graph, node, needs) if needs else before
        async with self._running:
            while not (lock := self._executions.try_lock(node)):
                await asyncio.sleep(_POLL_SECONDS)
            with lock:
                current = await self._judge(graph, node, needs)
                if current.state == "ready":  # another process has built it meanwhile
                    return current
                return await self._build(graph, satisfier, current)

    async def _build(self, graph: GoalGraph, satisfier: Satisfier, before: Readiness) -> Readiness:
        """Run the satisfier, with its retries. Gives `before` if no attempt succeeds."""
        self._attempted.add(before.node)
        retrying = AsyncRetrying(
            retry=retry_if_result(lambda after: after is None),
            stop=stop_after_attempt(satisfier.retries + 1),
            wait=wait_exponential(satisfier.backoff.ms / 1000, max=_MAX_BACKOFF_SECONDS),
            retry_error_callback=lambda _: before,
        )

        async def attempt() -> Readiness | None:
            number = retrying.statistics["attempt_number"]
            return await self._attempt(graph, satisfier, before, number)

        return await retrying(attempt) or before

    async def _attempt(
        self, graph: GoalGraph, satisfier: Satisfier, before: Readiness, number: int
    ) -> Readiness | None:
        """Run the satisfier once. None means that it failed, and may be tried again."""
        node = before.node
        execution = self._executions.begin(node, number)
        self._collector.record(graph.partitions[node.goal], node, execution)
        self._on_execution(execution)
        try:
            async with asyncio.timeout(satisfier.timeout.ms / 1000 if satisfier.timeout else None):
                await run_satisfier(
                    satisfier, graph.partitions[node.goal], node, Path(execution.log)
                )
        except SatisfierFailed as failure:
            self._end(graph, node, execution, "failed", str(failure))
            return None
        except TimeoutError:
            self._end(graph, node, execution, "timed out", f"after {satisfier.timeout}")
            # A callable's thread cannot be stopped, so a retry could run beside it.
            return before if satisfier.callable else None
        except asyncio.CancelledError:
            self._end(graph, node, execution, "aborted")
            raise

        # Recorded before the evidence is checked, since files of an unfinished run do not count.
        if all(evidence.mark for evidence in graph.partitions[node.goal].goal.all_evidence):
            await self._mark_ready(node)  # before the end, so that the mark is known as the run's
        self._executions.end(node, execution, "succeeded", None)
        self._collector.record(graph.partitions[node.goal], node, execution)
        after = await self._await_evidence(graph, node, list(before.needs))
        if after.state != "ready":
            self._end(graph, node, execution, "failed", f"it ended well, but: {after.cause}")
            return None
        self._on_execution(execution)
        return after

    async def _await_evidence(
        self, graph: GoalGraph, node: GoalNode, needs: list[Readiness]
    ) -> Readiness:
        """Poll until the witness is ready, for as long as its evidence may take to appear."""
        goal = graph.partitions[node.goal].goal
        deadline = time.monotonic() + _settle_seconds(goal)
        while True:
            is_last = time.monotonic() >= deadline
            try:
                readiness = await self._judge(graph, node, needs)
            except EvidenceError:
                if is_last:
                    raise
            else:
                if readiness.state == "ready" or is_last:
                    return readiness
            await asyncio.sleep(_POLL_SECONDS)

    async def _judge(self, graph: GoalGraph, node: GoalNode, needs: list[Readiness]) -> Readiness:
        observations = await self._collector.observe(graph, [node])
        return graph.judge(node, observations.get(node), needs, int(time.time()))

    def _end(
        self,
        graph: GoalGraph,
        node: GoalNode,
        execution: Execution,
        result: ExecutionResult,
        error: str | None = None,
    ) -> None:
        self._executions.end(node, execution, result, error)
        self._collector.record(graph.partitions[node.goal], node, execution)
        self._on_execution(execution)


def _settle_seconds(goal: Goal) -> float:
    if goal.satisfier and goal.satisfier.settle:
        return goal.satisfier.settle.ms / 1000
    from_events = any(evidence.written or evidence.watermark for evidence in goal.all_evidence)
    return _EVENT_DELAY_SECONDS if from_events else 0
