"""One round of delivery: plan some queued targets, send their writes, and store how it went.

A round commits twice. Before sending, it marks each item as in flight, and afterwards it stores
the outcome. A crash in between leaves the items in flight, so a later round writes or removes
them again, whatever the graph says of them by then.
"""

import logging
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from msgspec import json
from msgspec.structs import replace

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.records import SINK_HEADER, DeadLetter, Record
from streamproc.naming.stored_names import scrubbed
from streamproc.sinks.catalog import Catalog
from streamproc.sinks.clock import Clock
from streamproc.sinks.delivery.deletion_limit import DeletionLimit
from streamproc.sinks.delivery.details import described_by, details_target
from streamproc.sinks.delivery.plan import PlannedWrite, TargetPlan, plan_target
from streamproc.sinks.delivery.sender import BatchSender, SendResult
from streamproc.sinks.delivery.state import SinkState
from streamproc.sinks.delivery.target import MAX_LOADED_LINKS, TargetState, state_to_deliver
from streamproc.sinks.delivery.verdict import FailedWrite, Judge, TargetAttempt, TargetVerdict
from streamproc.sinks.errors import Faulted, Refused
from streamproc.stages.graph.sink_tables import PendingTarget, RefusedTarget, SentItem
from streamproc.state.tables import State
from streamproc.state.writer import LaneWriter

log = logging.getLogger(__name__)

REFUSED_BY_CATALOG = "refused by a catalog"

_MAX_TARGETS = 100
_FAULT_RETRY_MS = 300_000


class _Judged(NamedTuple):
    attempt: TargetAttempt
    verdict: TargetVerdict
    failures: list[FailedWrite]


class Rounds:
    """Works through one sink's queue, a round at a time."""

    def __init__(
        self,
        sink_name: str,
        catalog: Catalog[Any],
        config: Config,
        graph_writer: LaneWriter,
        clock: Clock,
    ) -> None:
        self._sink_name = sink_name
        self._catalog = catalog
        self.config = config
        self._graph_writer = graph_writer
        self._clock = clock
        self._judge = Judge()
        self._last_key = b""
        """The key of the last target taken from the queue. The next round starts after it."""

    async def run_next(self, view: State) -> None:
        """Run one round. Raises a `SinkError` if the catalog failed or no target was finished."""
        sink = SinkState(view, self._sink_name)
        limit = DeletionLimit(sink)
        taken = self._take(sink)  # all at once, since the view is stale after the first await
        attempts = [await self._plan(entry, state, limit) for entry, state in taken]
        result = await self._send(attempts)
        judged = [
            _Judged(attempt, self._judge.judge(attempt, result), attempt.failures(result))
            for attempt in attempts
        ]
        dead_letters = self._dead_letters(judged)
        try:
            store = partial(self._store_outcome, judged, result, dead_letters)
            await self._graph_writer.commit(store, dead_letters)
        finally:
            for dead_letter in dead_letters:
                log.warning("Sink %s: dead letter: %s", self._sink_name, dead_letter.message)
        if result.error is not None:
            raise result.error
        if all(each.verdict is TargetVerdict.RETRY for each in judged):
            raise next(failure.error for each in judged for failure in each.failures)

    def _take(self, sink: SinkState) -> list[tuple[PendingTarget, TargetState]]:
        taken = []
        links = 0
        for entry in islice(sink.pending(self._last_key), _MAX_TARGETS):
            state = state_to_deliver(sink, entry, self._catalog, self.config)
            taken.append((entry, state))
            self._last_key = sink.key(entry.target)
            links += state.size
            if links > MAX_LOADED_LINKS:
                break
        return taken

    async def _plan(
        self, entry: PendingTarget, state: TargetState, limit: DeletionLimit
    ) -> TargetAttempt:
        try:
            plan = await plan_target(self._catalog, state)
            writes = plan.changed + (await self._drifted(plan) if entry.verify else [])
        except (Refused, Faulted) as error:
            await self._catalog.probe()  # this raises if the catalog is at fault, not the target
            return TargetAttempt(entry, state, lookup_error=error)
        refused = state.refusal.digests if state.refusal and not entry.retry else ()
        attempt = TargetAttempt(
            entry,
            state,
            writes=[planned for planned in writes if planned.digest not in refused],
            skipped=[planned.digest for planned in writes if planned.digest in refused],
            provisional=plan.provisional,
        )
        if limit.allows(entry, plan.removed_edges):
            return attempt
        return replace(attempt, writes=[], held_edges=plan.removed_edges)

    async def _drifted(self, plan: TargetPlan) -> list[PlannedWrite]:
        """The unchanged items that differ in the catalog, or all of them if it cannot be read."""
        if not self._catalog.can_read:
            return plan.unchanged
        drifted = []
        for planned in plan.unchanged:
            drift = await self._catalog.compare(planned.write)
            if drift.missing or drift.extra:
                drifted.append(planned)
        return drifted

    async def _send(self, attempts: list[TargetAttempt]) -> SendResult:
        writes = [planned.write for attempt in attempts for planned in attempt.writes]
        if not writes:
            return SendResult()
        time_ms = await self._graph_writer.commit(partial(self._mark_in_flight, attempts))
        writes = [replace(write, time_ms=time_ms) for write in writes]
        failed_before = {
            planned.write.key
            for attempt in attempts
            if self._judge.has_failed_before(attempt)
            for planned in attempt.writes
        }
        return await BatchSender(self._catalog, writes, failed_before).send()

    def _mark_in_flight(self, attempts: list[TargetAttempt], lane: State) -> int:
        """The first commit. Returns the time for this round's writes."""
        sink = SinkState(lane, self._sink_name)
        for attempt in attempts:
            if attempt.writes:
                in_flight = {planned.write.key: planned.in_flight for planned in attempt.writes}
                sink.update_sent(attempt.entry.target, in_flight)
        sink.progress.write_time_ms = max(sink.progress.write_time_ms + 1, self._clock.now_ms())
        sink.save()
        return sink.progress.write_time_ms

    def _store_outcome(
        self, judged: list[_Judged], result: SendResult, dead_letters: list[DeadLetter], lane: State
    ) -> None:
        """The second commit."""
        sink = SinkState(lane, self._sink_name)
        now_ms = self._clock.now_ms()
        for attempt, verdict, failures in judged:
            changes: dict[str, SentItem | None] = dict.fromkeys(attempt.state.reassigned)
            for planned in attempt.writes:
                if planned.write.key in result.stored:
                    changes[planned.write.key] = planned.delivered
            if changes:
                sink.update_sent(attempt.entry.target, changes)
            if verdict is not TargetVerdict.RETRY:
                self._finish(sink, attempt, failures, now_ms)
        if self._catalog.wants_namesakes and not sink.progress.withdrawn:
            for attempt, _, _ in judged:
                if any(planned.write.stale for planned in attempt.writes):
                    self._verify_namesakes(sink, attempt.entry.target)
        if self._catalog.wants_details:
            for attempt, _, _ in judged:
                self._queue_waiting_details(sink, attempt, result)
        if result.stored:
            sink.progress.writes += len(result.stored)
            sink.progress.delivered_ms = now_ms
        if dead_letters:
            sink.progress.error = dead_letters[-1].message
            sink.progress.error_ms = now_ms
        sink.save()

    def _queue_waiting_details(
        self, sink: SinkState, attempt: TargetAttempt, result: SendResult
    ) -> None:
        """Lineage can bring its datasets into the catalog, where their details were waiting."""
        if any(planned.write.key in result.stored for planned in attempt.writes):
            for target in map(details_target, attempt.state.lineage.datasets()):
                if sink.has_revisit(target):
                    sink.enqueue(PendingTarget(target))

    def _verify_namesakes(self, sink: SinkState, target: Dataset) -> None:
        """A catalog may give two targets one name, so one may have removed a part of the other."""
        for other in (*sink.namesakes.of(target), *sink.namesakes.shards_of(target)):
            if sink.has_items(other):
                sink.enqueue(PendingTarget(other, verify=True))

    def _finish(
        self, sink: SinkState, attempt: TargetAttempt, failures: list[FailedWrite], now_ms: int
    ) -> None:
        """Take a target off the queue, and store whether it is held, refused or to be revisited.

        While a refused write is skipped, the target keeps the refusal and the revisit that it has.
        """
        target = attempt.entry.target
        sink.dequeue(target)
        if dataset := described_by(target):
            is_taken = self._catalog.settings.takes(dataset)
            sink.set_seen(target, attempt.state.details if is_taken else None)
        DeletionLimit(sink).set_held(attempt.entry, attempt.held_edges, now_ms)

        if failures:
            digests = (*attempt.skipped, *(failure.digest for failure in failures))
            sink.put_refusal(RefusedTarget(target, str(failures[0].error), now_ms, digests))
        elif not attempt.skipped:
            sink.clear_refusal(target)

        recheck_ms = self._catalog.settings.recheck.ms
        if any(not isinstance(failure.error, Refused) for failure in failures):
            # Unlike `Refused`, a fault or a missing right may pass.
            sink.schedule_revisit(target, now_ms + min(recheck_ms, _FAULT_RETRY_MS))
        elif attempt.state.is_part:  # the other jobs' items may need the revisit that it has
            if attempt.provisional and not sink.has_revisit(target):
                sink.schedule_revisit(target, now_ms + recheck_ms)
        elif not attempt.skipped:
            if attempt.provisional:
                sink.schedule_revisit(target, now_ms + recheck_ms)
            else:
                sink.cancel_revisit(target)

    def _dead_letters(self, judged: list[_Judged]) -> list[DeadLetter]:
        """One for each refused write, except those that have a dead letter from an earlier try."""
        dead_letters = []
        for attempt, verdict, failures in judged:
            if verdict is TargetVerdict.REFUSED:
                known = attempt.state.refusal.digests if attempt.state.refusal else ()
                dead_letters += [
                    self._dead_letter(attempt.entry.target, failure)
                    for failure in failures
                    if failure.digest not in known
                ]
        return dead_letters

    def _dead_letter(self, target: Dataset, failure: FailedWrite) -> DeadLetter:
        write = failure.planned.write if failure.planned else None
        record = Record(
            topic=f"sink.{self._sink_name}",
            partition=0,
            offset=0,
            timestamp=None,
            key=(write.key if write else str(target)).encode(),
            value=json.encode(write.body if write else None),
            headers=((SINK_HEADER, self._sink_name.encode()),),
        )
        dataset = described_by(target)
        what = "details" if dataset else "lineage"
        message = f"the {what} of {scrubbed(dataset or target)}: {failure.error}"
        return DeadLetter(record, REFUSED_BY_CATALOG, message)
