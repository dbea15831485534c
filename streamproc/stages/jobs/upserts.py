"""Owners whose every message replaces all that they said before, as a Venice key's put does."""

from collections.abc import Iterable

from streamproc.model.messages import Replaced, RunInfo
from streamproc.model.reports import Report
from streamproc.stages.jobs.ranking import is_ongoing
from streamproc.stages.jobs.single_event_runs import WholeRuns
from streamproc.stages.jobs.slots import Slots
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

_RANKS = Table("replaced-rank", bytes, on_rebuild="clear", partition_by="claimant")

_SILENT = TimerQueue(
    "replaced-with-nothing", tuple[bytes, bytes], on_rebuild="clear", partition_by="claimant"
)
"""An owner that says nothing keeps its rank for a while, against an older put that comes late."""


class Replacements:
    def __init__(self, state: State, slots: Slots, whole: WholeRuns, now_ms: int) -> None:
        self._state = state
        self._slots = slots
        self._whole = whole
        self._now_ms = now_ms
        self._ranks = state[_RANKS]

    def apply(self, messages: Iterable[Replaced]) -> None:
        newest = {message.claimant: message for message in sorted(messages, key=lambda m: m.rank)}
        for claimant, message in newest.items():
            if message.rank > (self._ranks.get(claimant) or b""):
                self._ranks.put(claimant, message.rank)
                self._replace(message)

    def forget(self, until_ms: int, limit: int) -> bool:
        """True if more may be due."""
        due = _SILENT.take(self._state, until_ms, limit)
        for claimant, rank in due:
            if self._ranks.get(claimant) == rank:
                self._ranks.delete(claimant)
        return len(due) == limit

    def _replace(self, message: Replaced) -> None:
        claimant, said = message.claimant, False
        self._slots.unsettle_all(claimant)
        for report in filter(_counts_alone, message.reports):
            run_info = RunInfo(
                message.rank,
                report.run_id,
                report.time_us,
                message.origin,
                message.source,
                ongoing=is_ongoing(report),
                run_context=report.run_context,
            )
            said |= self._whole.settle(claimant, report, run_info)
        if not said:
            _SILENT.add(self._state, self._now_ms, claimant, (claimant, message.rank))


def _counts_alone(report: Report) -> bool:
    return report.phase != "failed" and (report.phase != "running" or report.streaming)
