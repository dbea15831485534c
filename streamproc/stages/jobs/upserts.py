"""Claimants whose every message replaces all their claims, as a put of a Venice key does."""

from collections.abc import Iterable

from streamproc.model.messages import Replaced, RunInfo
from streamproc.model.reports import Report
from streamproc.stages.jobs.ranking import is_ahead, is_ongoing, plausible_time_us
from streamproc.stages.jobs.repeats import Repeats
from streamproc.stages.jobs.single_event_runs import SingleEventRuns
from streamproc.stages.jobs.slots import Slots
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

_RANKS = Table("replaced-rank", bytes, on_rebuild="clear", partition_by="claimant")
"""By claimant: the rank of its latest upsert."""

_TOMBSTONES = TimerQueue(
    "replaced-with-nothing", tuple[bytes, bytes], on_rebuild="clear", partition_by="claimant"
)
"""By arrival: the claimant and the rank of each upsert that left no claims.

The rank is kept for `limits.run_memory`, so that an older put that arrives late is ignored.
"""


def is_replaced(state: State, claimant: bytes, rank: bytes) -> bool:
    """Whether the claimant has had an upsert of a higher rank."""
    return (state[_RANKS].get(claimant) or b"") > rank


class Upserts:
    """Applies one batch's `Replaced` messages to the slots."""

    def __init__(
        self, state: State, slots: Slots, single_event_runs: SingleEventRuns, now_ms: int
    ) -> None:
        self._state = state
        self._slots = slots
        self._single_event_runs = single_event_runs
        self._now_ms = now_ms
        self._ranks = state[_RANKS]

    def apply(self, messages: Iterable[Replaced]) -> None:
        """Apply each claimant's highest-ranked message, if it outranks the stored one."""
        by_rank = sorted(messages, key=lambda message: (message.rank, message.was_rejected))
        newest = {message.claimant: message for message in by_rank}
        for claimant, message in newest.items():
            stored = self._ranks.get(claimant) or b""
            if message.rank > stored or (message.rank == stored and message.was_rejected):
                self._ranks.put(claimant, message.rank)
                self._replace(message)

    def forget(self, until_ms: int, limit: int) -> bool:
        """Forget the claimants that have had no claims since then. True if more may be due."""
        due = _TOMBSTONES.take(self._state, until_ms, limit)
        for claimant, rank in due:
            if self._ranks.get(claimant) == rank:
                self._ranks.delete(claimant)
        return len(due) == limit

    def _replace(self, message: Replaced) -> None:
        claimant = message.claimant
        time_us = max(filter(None, map(plausible_time_us, message.reports)), default=None)
        if is_ahead(time_us, self._now_ms):
            time_us = None
        upsert = RunInfo(message.rank, "", time_us, message.origin, message.source)
        self._slots.remove_all_final(claimant, upsert)
        has_claims = False
        for report in filter(_counts_alone, message.reports):
            time_us = plausible_time_us(report)
            run_info = RunInfo(
                message.rank,
                report.run_id,
                self._now_ms * 1000 if is_ahead(time_us, self._now_ms) else time_us,
                message.origin,
                message.source,
                ongoing=is_ongoing(report),
                run_context=report.run_context,
            )
            if self._single_event_runs.add(Repeats.of(message, report, run_info)):
                has_claims = True
        if not has_claims:
            _TOMBSTONES.add(self._state, self._now_ms, claimant, (claimant, message.rank))


def _counts_alone(report: Report) -> bool:
    """Whether a report makes claims with no other event of its run."""
    if report.phase == "running":
        return report.streaming
    return report.phase != "failed"
