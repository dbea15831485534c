"""The delivery loop of a sink. Whichever process has the graph lane runs it."""

import asyncio
import logging
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from streamproc.aio import all_of
from streamproc.config.settings import Config
from streamproc.config.sinks import Sink
from streamproc.kafka.errors import KafkaFailure
from streamproc.sinks.catalog import open_catalog
from streamproc.sinks.clock import SYSTEM_CLOCK, Clock
from streamproc.sinks.delivery import lifecycle
from streamproc.sinks.delivery.lifecycle import SinkCommand
from streamproc.sinks.delivery.queue import (
    MAX_QUEUED_PER_COMMIT,
    fill_queue,
    queue_marked,
    queue_orphans,
)
from streamproc.sinks.delivery.round import Rounds
from streamproc.sinks.delivery.state import SinkState
from streamproc.sinks.delivery.target import is_settled
from streamproc.sinks.errors import Denied, SinkError, Unavailable
from streamproc.sinks.request_watch import RequestWatch
from streamproc.stages.graph import history
from streamproc.state.store import StateError
from streamproc.state.tables import State
from streamproc.state.writer import LaneWriter

log = logging.getLogger(__name__)

T = TypeVar("T")

_MAX_BACKOFF_SECONDS = 60
_MIN_PAUSE_SECONDS = 0.02


class _StepResult(NamedTuple):
    had_work: bool
    error: SinkError | None = None


class SinkRunner:
    """Keeps one catalog up to date: it fills the queue, runs rounds, and waits after a failure.

    A catalog's failures become the sink's error state. Only a failure to read or commit the graph
    lane is raised.
    """

    def __init__(
        self, sink: Sink, config: Config, graph_writer: LaneWriter, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self.name = sink.name
        self._settings = sink.settings
        self._config = config
        self._catalog = open_catalog(sink, config.name)
        self._graph_writer = graph_writer
        self._clock = clock
        self._rounds = Rounds(sink.name, self._catalog, config, graph_writer, clock)
        self._needs_probe = True
        self._failures_in_a_row = 0
        self._has_logged_braked = False

    def reconfigure(self, config: Config) -> None:
        """Take new `[[datasets]]` rules. The next step notices them, and starts a sweep."""
        self._config = self._rounds.config = config

    async def run(self) -> None:
        """Deliver until cancelled."""
        try:
            while True:
                had_work, error = await self._guarded_step()
                if error is not None:
                    seconds = self._backoff_seconds(error)
                elif had_work and self._view().progress.pending:
                    seconds = 0
                else:
                    seconds = max(self._settings.linger.ms / 1000, _MIN_PAUSE_SECONDS)
                await self._clock.sleep(seconds)
        finally:
            await self._catalog.close()

    async def drain(self) -> None:
        """Deliver until nothing is left, the sink is paused, or `patience` runs out.

        Patience counts from the first failure since the catalog last accepted a write.
        """
        give_up_at: float | None = None
        writes = self._view().progress.writes
        try:
            while True:
                had_work, error = await self._guarded_step()
                if not had_work:
                    return
                writes_before, writes = writes, self._view().progress.writes
                if error is None or writes != writes_before:
                    give_up_at = None
                if error is None:
                    continue
                if give_up_at is None:
                    give_up_at = self._clock.monotonic() + self._settings.patience.ms / 1000
                seconds_left = give_up_at - self._clock.monotonic()
                is_paused = lifecycle.error_state_after(error) == "paused"
                if is_paused or seconds_left <= _retry_after_seconds(error):
                    return
                await self._clock.sleep(min(self._backoff_seconds(error), seconds_left))
        finally:
            await self._catalog.close()

    async def apply(self, command: SinkCommand) -> None:
        """Store an operator's command.

        A round that is in flight does not see it, but the command's sweep comes after that round.
        """
        await self._commit(
            lambda sink: lifecycle.apply_command(sink, command, self._clock.now_ms())
        )

    async def _guarded_step(self) -> _StepResult:
        """Take one step, and store how it ended."""
        try:
            with RequestWatch(self._report_during_step, self._clock).installed():
                result = _StepResult(await self._step())
        except (KafkaFailure, StateError):
            raise
        except SinkError as error:
            result = _StepResult(had_work=True, error=error)
        except Exception as bug:  # a bug in a catalog's code must not stop the graph
            log.error("Sink %s failed.", self.name, exc_info=bug)
            message = "its code failed; see the log"
            result = _StepResult(had_work=True, error=Denied(message))
        if result.error is None:
            self._failures_in_a_row = 0
        else:
            self._failures_in_a_row += 1
            self._needs_probe = True
        await self._report(result.error)
        return result

    async def _step(self) -> bool:
        """Fill the queue, then run a round or search for orphans. False if neither could be run."""
        await self._fill_queue()
        progress = self._view().progress
        if not (progress.pending or progress.seek_orphans):
            return False
        if self._needs_probe:
            await self._catalog.probe()
            self._needs_probe = False
        view = self._graph_writer.view()
        if not is_settled(view):
            return False
        if progress.pending:
            await self._rounds.run_next(view)
        else:
            await self._search_for_orphans()
        return True

    async def _fill_queue(self) -> None:
        # The end is fixed first, or a busy graph would keep the sink from ever sending.
        history_end = history.span(self._graph_writer.view()).end

        def fill(sink: SinkState) -> bool:
            return fill_queue(
                sink,
                self._catalog,
                self._config,
                now_ms=self._clock.now_ms(),
                history_end=history_end,
            )

        # Changes to a view are discarded, so this is a dry run that spares an idle sink a commit.
        while fill(self._view()):
            await self._commit(fill)

        # Marks have no end to fix, so they are taken only until there is something to send.
        while self._view().has_marks():
            await self._commit(lambda sink: queue_marked(sink, self._catalog, self._config))
            if self._view().progress.pending:
                break

    async def _search_for_orphans(self) -> None:
        orphans: list[str] = []
        async for item_key in self._catalog.owned():
            if self._view().target_of(item_key) is None:
                orphans.append(item_key)
            if len(orphans) >= MAX_QUEUED_PER_COMMIT:
                await self._commit(lambda sink: queue_orphans(sink, orphans))
                orphans.clear()
        if self._view().progress.withdrawn:
            await self._catalog.retire()

        def finish(sink: SinkState) -> None:
            queue_orphans(sink, orphans)
            lifecycle.transition(sink.progress, "orphans searched")

        await self._commit(finish)

    async def _report_during_step(self, error: SinkError | None) -> None:
        if not self._failures_in_a_row:  # otherwise the last step's error shows, and says more
            await self._report(error)

    async def _report(self, error: SinkError | None) -> None:
        """Log and store the sink's state, if it differs from the last step's."""
        progress = self._view().progress
        if progress.braked and not self._has_logged_braked:
            log.warning(
                "Sink %s holds back the removal of %d edges or details until it is confirmed. See "
                "`streamproc sinks plan`, then `streamproc sinks confirm %s`.",
                self.name,
                progress.held_edges,
                self.name,
            )
        self._has_logged_braked = progress.braked
        error_state = lifecycle.error_state_after(error)
        if error_state == progress.error_state and (error is None or str(error) == progress.error):
            return
        if error is None:
            log.info("Sink %s delivers again.", self.name)
        else:
            log.warning("Sink %s is %s, and loses nothing: %s", self.name, error_state, error)
        await self._commit(
            lambda sink: lifecycle.record_step(sink.progress, error, self._clock.now_ms())
        )

    def _backoff_seconds(self, error: SinkError) -> float:
        doublings = min(self._failures_in_a_row - 1, 30)  # the power must not overflow
        backoff = min(self._settings.backoff.ms / 1000 * 2.0**doublings, _MAX_BACKOFF_SECONDS)
        return max(backoff, _retry_after_seconds(error), _MIN_PAUSE_SECONDS)

    def _view(self) -> SinkState:
        return SinkState(self._graph_writer.view(), self.name)

    async def _commit(self, change: Callable[[SinkState], T]) -> T:
        def change_and_save(lane: State) -> T:
            sink = SinkState(lane, self.name)
            result = change(sink)
            sink.save()
            return result

        return await self._graph_writer.commit(change_and_save)


class SinkManager:
    """Lets the web server reach the running sinks and the graph lane's writer.

    It is empty while this process does not own the graph lane.
    """

    def __init__(self) -> None:
        self.graph_writer: LaneWriter | None = None
        self.runners: dict[str, SinkRunner] = {}


async def run_sinks(config: Config, graph_writer: LaneWriter, sink_manager: SinkManager) -> None:
    """Run every configured sink until cancelled, and list them in the manager meanwhile."""
    sink_manager.runners = {
        sink.name: SinkRunner(sink, config, graph_writer) for sink in config.sinks
    }
    sink_manager.graph_writer = graph_writer
    try:
        await all_of(runner.run() for runner in sink_manager.runners.values())
        await asyncio.Future()  # with no sinks, the web server still needs the writer
    finally:
        sink_manager.graph_writer = None
        sink_manager.runners = {}


def _retry_after_seconds(error: SinkError) -> float:
    return error.retry_after_seconds if isinstance(error, Unavailable) else 0
