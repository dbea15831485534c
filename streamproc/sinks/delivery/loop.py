"""The delivery loop of one sink. Both runtimes and the commands run it, wherever the graph is."""

import asyncio
import logging
from collections.abc import Callable
from time import monotonic
from typing import Literal, TypeVar

from streamproc.aio import all_of
from streamproc.config.settings import Config
from streamproc.config.sinks import Sink
from streamproc.kafka.errors import KafkaFailure
from streamproc.model.times import wall_clock_ms
from streamproc.sinks.catalog import open_catalog
from streamproc.sinks.delivery.batch import Memory, Round
from streamproc.sinks.delivery.queue import (
    QUEUED_PER_COMMIT,
    SinkCommand,
    adopt_orphans,
    gather,
    obey,
)
from streamproc.sinks.delivery.state import SinkState
from streamproc.sinks.delivery.target import is_settled
from streamproc.sinks.errors import Denied, Forbidden, SinkError, Unavailable
from streamproc.stages.graph import history
from streamproc.state.store import StateError
from streamproc.state.tables import State
from streamproc.state.writer import LaneWriter

log = logging.getLogger(__name__)

T = TypeVar("T")

_LONGEST_PAUSE_SECONDS = 60
_LEAST_LINGER_SECONDS = 0.02


class SinkRunner:
    def __init__(self, sink: Sink, deployment: str, graph_writer: LaneWriter) -> None:
        self.name = sink.name
        self.dead_letters = 0
        self._settings = sink.settings
        self._catalog = open_catalog(sink, deployment)
        self._ledger = graph_writer
        self._memory = Memory()
        self._is_reachable = False
        self._failures = 0
        self._said_braked = False

    async def run(self) -> None:
        """For ever. Only a failure of our own state ends it."""
        try:
            while True:
                busy, error = await self._try()
                linger = max(self._settings.linger.ms / 1000, _LEAST_LINGER_SECONDS)
                goes_on = busy and self._book().progress.pending
                await asyncio.sleep(self._pause(error) if error else 0 if goes_on else linger)
        finally:
            await self._catalog.close()

    async def drain(self) -> None:
        """Until nothing is left to do, or the catalog has taken nothing for `patience`."""
        failing_since, writes = None, self._book().progress.writes
        try:
            while (outcome := await self._try())[0]:
                if (error := outcome[1]) is None or writes != self._book().progress.writes:
                    failing_since, writes = None, self._book().progress.writes
                if error:
                    failing_since = failing_since or monotonic()
                    left = failing_since + self._settings.patience.ms / 1000 - monotonic()
                    if _trouble(error) == "paused" or left <= _retry_after(error):
                        return
                    await asyncio.sleep(min(self._pause(error), left))
        finally:
            await self._catalog.close()

    async def order(self, order: SinkCommand) -> None:
        """A round in flight does not know of it, but the sweep that it starts comes after."""
        await self._change(lambda book: obey(book, order, wall_clock_ms()))

    async def _try(self) -> tuple[bool, SinkError | None]:
        """Whether there was work, and how it failed."""
        try:
            busy = await self._step()
        except (KafkaFailure, StateError):
            raise
        except Exception as fault:  # a catalog's module must not stop the graph
            error = fault if isinstance(fault, SinkError) else _unforeseen(self.name, fault)
            self._is_reachable, self._failures = False, self._failures + 1
            await self._report(error)
            return True, error
        self._failures = 0
        await self._report(None)
        return busy, None

    async def _step(self) -> bool:
        until = history.span(self._ledger.view()).end  # or a busy graph would keep us here

        def gather_some(book: SinkState) -> bool:
            return gather(book, self._settings, self._catalog.deployment, wall_clock_ms(), until)

        while gather_some(self._book()):  # a trial on the view, which commits nothing
            await self._change(gather_some)
        progress = self._book().progress
        if not (progress.pending or progress.seek_orphans):
            return False
        if not self._is_reachable:
            await self._catalog.probe()
            self._is_reachable = True
        if not is_settled(view := self._ledger.view()):
            return False
        if not progress.pending:
            await self._seek_orphans()
            return True
        round_ = Round(self.name, self._catalog, self._ledger, self._memory)
        try:
            await round_.run(view)
        finally:
            self.dead_letters += len(round_.letters)
            for letter in round_.letters:
                log.warning("Sink %s: dead letter: %s", self.name, letter.message)
        return True

    async def _seek_orphans(self) -> None:
        found: list[str] = []
        async for item in self._catalog.owned():
            if self._book().owner_of(item) is None:
                found.append(item)
            if len(found) >= QUEUED_PER_COMMIT:
                await self._change(lambda book: adopt_orphans(book, found))
                found.clear()
        if self._book().progress.withdrawn:
            await self._catalog.retire()

        def finish(book: SinkState) -> None:
            adopt_orphans(book, found)
            book.progress.seek_orphans = False

        await self._change(finish)

    async def _report(self, error: SinkError | None) -> None:
        progress, trouble = self._book().progress, _trouble(error) if error else None
        if progress.braked and not self._said_braked:
            log.warning(
                "Sink %s holds back the removal of %d edges until it is confirmed. See "
                "`streamproc sinks plan`, then `streamproc sinks confirm %s`.",
                *(self.name, progress.held_edges, self.name),
            )
        self._said_braked = progress.braked
        if trouble == progress.trouble and (error is None or str(error) == progress.error):
            return
        if error is None:
            log.info("Sink %s delivers again.", self.name)
        else:
            log.warning("Sink %s is %s, and loses nothing: %s", self.name, trouble, error)

        def note(book: SinkState) -> None:
            book.progress.trouble = trouble
            if error:
                book.progress.error, book.progress.error_ms = str(error), wall_clock_ms()

        await self._change(note)

    def _pause(self, error: SinkError) -> float:
        doubled = self._settings.backoff.ms / 1000 * 2.0 ** min(self._failures - 1, 30)
        return max(min(doubled, _LONGEST_PAUSE_SECONDS), _retry_after(error), _LEAST_LINGER_SECONDS)

    def _book(self) -> SinkState:
        return SinkState(self._ledger.view(), self.name)

    async def _change(self, work: Callable[[SinkState], T]) -> T:
        def change(state: State) -> T:
            result = work(book := SinkState(state, self.name))
            book.save()
            return result

        return await self._ledger.commit(change)


class SinkManager:
    """Where orders are taken. It is empty while this process does not own the graph."""

    def __init__(self) -> None:
        self.graph_writer: LaneWriter | None = None
        self.couriers: dict[str, SinkRunner] = {}


async def run_sinks(config: Config, graph_writer: LaneWriter, sink_manager: SinkManager) -> None:
    """For ever, also with no sinks."""
    sink_manager.couriers = {
        sink.name: SinkRunner(sink, config.name, graph_writer) for sink in config.sinks
    }
    sink_manager.graph_writer = graph_writer
    try:
        await all_of(courier.run() for courier in sink_manager.couriers.values())
        await asyncio.Future()
    finally:
        sink_manager.graph_writer, sink_manager.couriers = None, {}


def _trouble(error: SinkError) -> Literal["retrying", "paused"]:
    return "paused" if isinstance(error, Denied | Forbidden) else "retrying"


def _retry_after(error: SinkError) -> float:
    return error.retry_after_seconds if isinstance(error, Unavailable) else 0


def _unforeseen(name: str, fault: Exception) -> SinkError:
    log.error("Sink %s failed.", name, exc_info=fault)
    return Denied(f"its code failed with {type(fault).__name__}; see the log")
