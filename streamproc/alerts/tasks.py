"""The loops that run beside the graph lane: one that scans for alerts, and one for each webhook."""

import logging

from streamproc.aio import all_of
from streamproc.alerts.delivery import Delivery
from streamproc.alerts.incidents import Health, ask_health, scan_incidents
from streamproc.alerts.outbox import MAX_AGE_MS, Outbox
from streamproc.alerts.removed_columns import scan_removed_columns
from streamproc.alerts.scan import MAX_PER_SCAN, Scan
from streamproc.alerts.tag_spread import scan_tag_spread
from streamproc.config.settings import Config
from streamproc.kafka.errors import KafkaFailure
from streamproc.queries.endpoint import ApiError, Deployment, InScope, ask_graph
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.view import GraphView
from streamproc.sinks.clock import SYSTEM_CLOCK, Clock
from streamproc.stages.graph import history
from streamproc.stages.graph.alert_tables import (
    OPEN_INCIDENTS,
    REPORTED,
    REPORTED_BY_EXPIRY,
    RULE_PROGRESS,
    SCAN_PROGRESS,
    ScanProgress,
)
from streamproc.stages.graph.rebuild import is_rebuilding
from streamproc.stages.graph.reresolve import is_re_resolving
from streamproc.stages.graph.scrub import may_have_old_names
from streamproc.stages.graph.stage import has_work_left
from streamproc.state.keys import text_parts
from streamproc.state.store import StateError
from streamproc.state.tables import State
from streamproc.state.timers import expire_rows
from streamproc.state.writer import LaneWriter

log = logging.getLogger(__name__)

MAX_HOLD_MS = 300_000
"""How long failures wait for a backlog, which may have their cause or their recovery."""

_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.2, 10
_OUTAGE_MS = 120_000
_OUTAGES_KEPT = 20


async def run_alerts(deployment: Deployment, writer: LaneWriter) -> None:
    """Find and deliver alerts until cancelled."""
    rules = deployment.config.alerts.rules
    scanner = Scanner(deployment, writer)
    await scanner.start()
    if rules:
        await all_of([scanner.run(), *(Delivery(rule, writer).run() for rule in rules)])


class Scanner:
    """Fills the outboxes. What a scan sends, and that it has sent it, are one commit."""

    def __init__(
        self,
        deployment: Deployment,
        writer: LaneWriter,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self._deployment = deployment
        self._config = deployment.config
        self._writer = writer
        self._clock = clock

    async def start(self) -> None:
        """Begin the rules that are new, and forget those that are gone."""
        if self._config.alerts.rules or any(self._writer.view()[RULE_PROGRESS].scan()):
            await self._writer.commit(self._start)

    async def run(self) -> None:
        pause = self._config.alerts.group_wait.ms / 1000 / 3
        pause = min(max(pause, _MIN_PAUSE_SECONDS), _MAX_PAUSE_SECONDS)
        while True:
            await self._clock.sleep(0 if await self.step() else pause)

    async def step(self) -> bool:
        """Scan once. True if more is due at once."""
        now_ms = self._clock.now_ms()  # before the wait, so all input until then will be read
        scan = None
        try:
            waiting_for, scan = await self._scan(now_ms)
        except (KafkaFailure, StateError):
            raise
        except ApiError as error:
            waiting_for = str(error)
        except Exception as bug:  # it must not stop the graph
            log.error("The scan for alerts failed.", exc_info=bug)
            waiting_for = "the scan failed; see the log"
        await self._writer.commit(lambda state: self._finish(state, scan, waiting_for, now_ms))
        return bool(scan and scan.has_more)

    def _start(self, state: State) -> None:
        now_ms = self._clock.now_ms()
        stored = {text_parts(key)[0] for key, _ in state[RULE_PROGRESS].scan()}
        configured = {rule.name for rule in self._config.alerts.rules}
        progress = state[SCAN_PROGRESS].get(b"") if stored else None
        if progress and not configured and now_ms - progress.scanned_ms < MAX_AGE_MS:
            return  # one start without the configuration loses nothing
        for name in stored - configured:
            Outbox(state, name).delete()
        for name in configured - stored:
            Outbox(state, name).start(now_ms)
        if progress:
            _add_outage(progress, now_ms)
        new = ScanProgress(now_ms, caught_up_ms=now_ms, next_change=history.span(state).end)
        state[SCAN_PROGRESS].put(b"", progress or new)

    async def _scan(self, now_ms: int) -> tuple[str | None, Scan | None]:
        """What keeps the scan from being of all input, if anything, and the scan, if any."""
        backlog = await self._deployment.await_backlog()
        state = self._writer.view()
        if is_rebuilding(state) or is_re_resolving(state) or may_have_old_names(state):
            return "the graph is being rebuilt, or its names resolved again", None
        if has_work_left(state):
            backlog.append("the graph has edges still to compute")
        progress = _progress(state, now_ms)
        known = dict(state[OPEN_INCIDENTS].scan())
        in_default_scope = InScope(self._deployment, "")
        health = await ask_health(in_default_scope, known, now_ms)
        backlog += [f"{part}: {why}" for part, why in health.unavailable.items()]
        if backlog and now_ms - progress.caught_up_ms < MAX_HOLD_MS:
            return backlog[0], None
        query = _ScanQuery(progress, health, now_ms, is_caught_up=not backlog)
        return next(iter(backlog), None), await ask_graph(in_default_scope, query)

    def _finish(
        self, state: State, scan: Scan | None, waiting_for: str | None, now_ms: int
    ) -> None:
        progress = _progress(state, now_ms)
        progress.waiting_for = waiting_for
        if scan:
            progress.next_change = scan.progress.next_change
            for change in scan.changes:
                change(state)
        if scan and not waiting_for:
            progress.caught_up_ms = progress.caught_up_ms if scan.has_more else now_ms
            for rule in self._config.alerts.rules:
                Outbox(state, rule.name).record_baseline(self._clock.now_ms())
        state[SCAN_PROGRESS].put(b"", progress)
        expire_rows(state, REPORTED, REPORTED_BY_EXPIRY, int, now_ms, MAX_PER_SCAN)


class _ScanQuery(GraphQuery[Scan], frozen=True):
    """A query only so that it runs on a snapshot, off the event loop. It never leaves a process."""

    local_only = True

    progress: ScanProgress
    health: Health
    now_ms: int
    is_caught_up: bool

    def read(self, graph: GraphView, config: Config) -> Scan:
        scan = Scan(graph, config, self.progress, self.now_ms)
        scan_incidents(scan, self.health, is_caught_up=self.is_caught_up)
        scan_removed_columns(scan)
        scan_tag_spread(scan)
        return scan


def _progress(state: State, now_ms: int) -> ScanProgress:
    """The stored progress, as a scan at this time finds it."""
    progress = state[SCAN_PROGRESS].get(b"")
    assert progress, "it is stored at the start"
    if now_ms - progress.scanned_ms > _OUTAGE_MS:
        _add_outage(progress, now_ms)
    progress.scanned_ms = now_ms
    return progress


def _add_outage(progress: ScanProgress, now_ms: int) -> None:
    progress.outages = [*progress.outages, (progress.scanned_ms, now_ms)][-_OUTAGES_KEPT:]
    progress.scanned_ms = now_ms
