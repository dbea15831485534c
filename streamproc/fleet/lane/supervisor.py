"""Keeps one lane running on a worker, as its owner or as a standby, until it is told to stop."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from time import monotonic

from streamproc.aio import interrupted_by
from streamproc.fleet.changelog.commit import acquire
from streamproc.fleet.changelog.loss import require_whole
from streamproc.fleet.changelog.restore import Changelog, run_standby
from streamproc.fleet.context import WorkerContext
from streamproc.fleet.lane.loop import LaneLoop, ShutdownGuard
from streamproc.fleet.lane.spec import LaneSpec
from streamproc.fleet.lane.steps import Step, StepInput, StepResult
from streamproc.fleet.stalls import MAX_TRIES, give_up, is_kafka_healthy, until_unchanged
from streamproc.kafka.clients import REQUEST_SECONDS
from streamproc.kafka.errors import KafkaFailure, KafkaTimeout
from streamproc.kafka.throttle import Throttle
from streamproc.runtime.crash_marker import CrashMarker
from streamproc.runtime.lane_status import LaneStatus, Role
from streamproc.state.tables import State

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2  # longer than a heartbeat: a worker that lost the lane learns of it first
_REBALANCE_POLL_SECONDS = 0.2
_CANCEL_SECONDS = 5
_REMIND_SECONDS = 60


class LaneSupervisor:
    """Runs one lane in one role, in a task of its own, and starts again after a `KafkaFailure`.

    It does the same for a lane that makes no progress, and ends the worker if that does not help.
    It starts as soon as it is made. A lane that changes role gets a new supervisor.
    """

    def __init__(
        self,
        worker: WorkerContext,
        spec: LaneSpec,
        changelog: Changelog,
        role: Role,
        run_step: Callable[[Step, StepInput, State], Awaitable[StepResult]],
    ) -> None:
        """`run_step` has the stage's Faust agent call a step on a batch."""
        self.name = changelog.lane
        self.status = LaneStatus(role)
        worker.group.lanes[self.name] = self.status
        self._worker = worker
        self._spec = spec
        self._changelog = changelog
        self._run_step = run_step
        self._guard = ShutdownGuard()
        self._warned_at = 0.0
        self._throttle = Throttle(partial(self.status.record_throttling, self.name))
        self.task = asyncio.create_task(self._run(), name=self.name)
        """It ends by itself only with an error that must end the worker."""

    async def stop(self) -> None:
        """Stop answering queries, let the batch in flight commit, and end the task."""
        self._worker.group.lanes.pop(self.name, None)
        await self._guard.stop()
        while self.task.cancel():  # aiokafka can swallow a cancellation
            await asyncio.wait([self.task], timeout=_CANCEL_SECONDS)

    async def _run(self) -> None:
        while not self._guard.stopping:
            try:
                if self.status.role == "owner":
                    async with self._requiring_progress():
                        await self._run_as_owner()
                else:
                    await self._run_as_standby()
            except KafkaFailure as failure:
                # Whether the last commit happened does not matter: the next restore finds out.
                await self._wait_to_retry(failure)
            except asyncio.CancelledError:
                if self._guard.stopping or self.task.cancelling():
                    raise
                await self._wait_to_retry(KafkaFailure("one of its tasks was cancelled"))

    @asynccontextmanager
    async def _requiring_progress(self) -> AsyncIterator[None]:
        """Interrupt a running lane that has not moved for longer than its deadlines explain."""
        status = self.status
        seconds = self._worker.config.kafka.transaction_timeout.ms / 1000 + REQUEST_SECONDS

        def progress() -> float:
            return status.moved_at if status.phase == "running" else monotonic()

        try:
            async with interrupted_by(partial(until_unchanged, progress, seconds)):
                yield
        except TimeoutError:
            raise KafkaTimeout(f"no progress within {seconds:g} s") from None

    async def _run_as_owner(self) -> None:
        worker, config = self._worker, self._worker.config
        throttle, database = self._throttle, worker.database
        async with acquire(
            config.kafka, self._changelog, database, self.status, throttle
        ) as writer:
            await require_whole(config, self._changelog, database)
            new_step = partial(self._spec.new_step, config, worker.topics, self.name)
            marker = CrashMarker(database, self.name)
            loop = LaneLoop(
                writer, new_step, self._run_step, self._guard, config.name, marker, throttle
            )
            await self._spec.feed.run(loop)

    async def _run_as_standby(self) -> None:
        worker = self._worker
        await run_standby(worker.config.kafka, self._changelog, worker.database, self.status)

    async def _wait_to_retry(self, failure: KafkaFailure) -> None:
        status = self.status
        action = "taken over" if status.role == "owner" else "shadowed"
        cause = f"another try, after: {failure}"
        if cause != status.waiting_for or monotonic() - self._warned_at >= _REMIND_SECONDS:
            log.warning("Lane %s will be %s again, after: %s", self.name, action, failure)
            self._warned_at = monotonic()
        may_be_stalled = self._may_be_stalled(failure)
        status.restored = False
        status.enter("waiting", cause)
        await asyncio.sleep(_RETRY_SECONDS)
        if may_be_stalled:
            await self._count_unanswered_try(failure)
        # The lane may be another worker's by now, and to acquire it would fence that one.
        while self._worker.group.rebalancing:
            status.enter("waiting", "the group to rebalance")
            await asyncio.sleep(_REBALANCE_POLL_SECONDS)

    def _may_be_stalled(self, failure: KafkaFailure) -> bool:
        """A refusal, a quota and a restore that advances have causes that a restart would keep."""
        status = self.status
        is_restoring = (
            status.phase == "restoring" and 0 < status.restore_done < status.restore_total
        )
        is_explained = is_restoring or self._throttle.is_active
        return status.role == "owner" and isinstance(failure, KafkaTimeout) and not is_explained

    async def _count_unanswered_try(self, failure: KafkaFailure) -> None:
        is_healthy = await is_kafka_healthy(self._worker)
        self.status.unanswered_tries = self.status.unanswered_tries + 1 if is_healthy else 0
        if self.status.unanswered_tries >= MAX_TRIES:
            cause = f"lane {self.name} made no progress in {MAX_TRIES} tries ({failure})"
            await give_up(self._worker, cause)
