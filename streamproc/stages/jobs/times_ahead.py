"""Events whose time is ahead of their arrival, as a mistaken time zone makes it.

Such a time cannot be true, and would hide the job's runs until it came. So the event takes the time
of its arrival, and ranks just above the runs of its job that arrived before it.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from streamproc.model.messages import Admitted, RunInfo
from streamproc.stages.jobs.ranking import (
    MAX_ZONE_ERROR_US,
    NO_TIME,
    is_ahead,
    ranked_after,
    run_info_of,
)
from streamproc.stages.jobs.slots import Slots
from streamproc.state.keys import key_number, number_key, text_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

_NEWEST = Table("ahead-job", int, on_rebuild="clear", partition_by="claimant")
"""By claimant, for those with an event ahead: the time by which its newest run ranks."""

_PLACES = Table("ahead-run", tuple[int, int, int], on_rebuild="merge", partition_by="claimant")
"""By `_run_key`: the run's latest time ahead, the time that it ranks after, and its arrival.

With this, an event that is read again or restored keeps its rank, also once its time has come.
"""

_BY_ARRIVAL = TimerQueue("ahead-by-arrival", bytes, on_rebuild="merge", partition_by="claimant")
"""The key of each row of those two tables, at the time when it was added."""


class TimesAhead:
    """Gives each of one batch's events its rank and its time."""

    def __init__(self, state: State, slots: Slots, now_ms: int) -> None:
        self._state = state
        self._slots = slots
        self._now_ms = now_ms
        self._newest = state[_NEWEST]
        self._places = state[_PLACES]

    def run_infos(self, messages: Sequence[Admitted]) -> list[RunInfo]:
        """The run of each event, ranked as if that were its latest."""
        now_us = self._now_ms * 1000
        for message in messages:
            if message.sent_ms is None and (message.report.time_us or 0) <= now_us:
                continue
            ahead = is_ahead(message.report.time_us, self._arrival_ms(message))
            if ahead and self._newest.get(message.claimant) is None:
                self._newest.put(message.claimant, self._slots.newest_us(message.claimant))
                _BY_ARRIVAL.add(self._state, self._now_ms, message.claimant, message.claimant)
        if not _BY_ARRIVAL.is_due(self._state, self._now_ms + MAX_ZONE_ERROR_US // 1000):
            return list(map(run_info_of, messages))
        return list(map(self._run_info, messages))

    def place(self, key: bytes, run_info: RunInfo, newest_us: int, arrival_ms: int) -> RunInfo:
        """Rank a run that is ahead just above the runs up to `newest_us`, and remember that."""
        placed = ranked_after(run_info, newest_us, arrival_ms)
        if self._places.get(key) is None:
            _BY_ARRIVAL.add(self._state, self._now_ms, key, key)
        self._places.put(key, (key_number(run_info.rank), key_number(placed.rank), arrival_ms))
        return placed

    def forget(self, until_ms: int, limit: int) -> bool:
        """Forget what was added up to then. True if more may be due."""
        due = _BY_ARRIVAL.take(self._state, until_ms, limit)
        for key in due:
            self._newest.delete(key)
            self._places.delete(key)
        return len(due) == limit

    def _run_info(self, message: Admitted) -> RunInfo:
        run_info = run_info_of(message)
        report = message.report
        if run_info.time_us is None:
            return run_info
        key = _run_key(message)
        newest_us = self._newest.get(message.claimant)
        arrival_ms = self._arrival_ms(message)
        place = self._places.get(key)
        if place and run_info.time_us <= place[0]:
            _, after_us, first_arrival_ms = place
            time_us = min(run_info.time_us, first_arrival_ms * 1000)
            run_info = replace(ranked_after(run_info, after_us, first_arrival_ms), time_us=time_us)
        elif is_ahead(run_info.time_us, arrival_ms):
            run_info = self.place(key, run_info, newest_us or NO_TIME, arrival_ms)
        counts = report.streaming or report.phase not in ("running", "failed")
        if counts and newest_us is not None and key_number(run_info.rank) > newest_us:
            self._newest.put(message.claimant, key_number(run_info.rank))
        return run_info

    def _arrival_ms(self, message: Admitted) -> int:
        """The record's own timestamp, so that a backlog ranks as it would have on arrival.

        One that is earlier than a time zone could explain is not the time of sending.
        """
        sent_ms = message.sent_ms
        if sent_ms is None or sent_ms * 1000 < (message.report.time_us or 0) - MAX_ZONE_ERROR_US:
            return self._now_ms
        return min(sent_ms, self._now_ms)


def _run_key(message: Admitted) -> bytes:
    report = message.report
    key = message.claimant + text_key(report.run_id)
    # Single-event runs may share an id, or lack one.
    return key + number_key(report.time_us or 0) if report.phase == "whole" else key
