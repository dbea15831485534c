"""How runs rank. Of a job's runs that claim one target, the one of the highest rank wins.

A rank is bytes that sort by event time, and then by run id. Nothing in it depends on arrival, so
any order of events gives the same winner. A run ranks by its latest event that did not fail, and
not by its start: of two runs that overlap, the one that ends later is the last to write the target.

There are two exceptions. An upsert brings its own rank from ingest. And an event whose time is
ahead of its arrival ranks by that arrival: see `times_ahead`.
"""

from msgspec.structs import replace

from streamproc.model.messages import Admitted, RunInfo
from streamproc.model.reports import Report
from streamproc.model.times import EARLIEST_PLAUSIBLE_US, MAX_CLOCK_SKEW_MS
from streamproc.state.keys import key_number, number_key, text_key

NO_TIME = -(2**63)
"""The time of an event that has none, which ranks it below all others."""

MAX_ZONE_ERROR_US = 2 * 86_400_000_000
"""No mistaken time zone moves a time further than this."""

_AFTER_ANY_RUN_ID = b"\xff"  # UTF-8 never has this byte


def run_info_of(message: Admitted) -> RunInfo:
    """The event's run, ranked as if this were its latest event."""
    report = message.report
    time_us, is_single = report.time_us, report.phase == "whole"
    rank = number_key(NO_TIME if time_us is None else time_us) + text_key(report.run_id)
    if is_single:
        # Single-event runs may share both time and id, or lack them.
        rank += report.facts.digest
    return RunInfo(  # by position, which for every event is twice as quick
        rank,
        report.run_id,
        time_us if time_us is not None and time_us >= EARLIEST_PLAUSIBLE_US else None,
        message.origin,
        message.source,
        (),
        report.streaming and is_ongoing(report),
        report.run_context,
        report.started_us,
        report.facet,
        "" if is_single else report.parent,
        "",
        report.pipeline,
    )


def plausible_time_us(report: Report) -> int | None:
    time_us = report.time_us
    return time_us if time_us is not None and time_us >= EARLIEST_PLAUSIBLE_US else None


def is_ahead(time_us: int | None, arrival_ms: int) -> bool:
    """Whether an event's time is later than its arrival, by more than clocks usually differ."""
    return time_us is not None and time_us > (arrival_ms + MAX_CLOCK_SKEW_MS) * 1000


def ranked_after(ahead: RunInfo, newest_us: int, arrival_ms: int) -> RunInfo:
    """Give a run that is ahead the time of its arrival, and a rank just above `newest_us`.

    Runs that get the same place keep the order of their own times. None outranks a run that
    happened after its arrival, even if that one was read first.
    """
    arrival_us = arrival_ms * 1000
    if is_ahead(newest_us, arrival_ms):
        newest_us = arrival_us
    earliest_us = min(key_number(ahead.rank) - MAX_ZONE_ERROR_US, arrival_us)
    rank = number_key(max(newest_us, earliest_us)) + _AFTER_ANY_RUN_ID + ahead.rank
    return replace(ahead, rank=rank, time_us=arrival_us)


def stated_in(run_info: RunInfo) -> tuple[int | None, bytes]:
    """From a rank: the time that the event itself states and, if single, its facts' digest."""
    rank = run_info.rank
    time_bytes = len(number_key(0))
    while rank[time_bytes:].startswith(_AFTER_ANY_RUN_ID):
        rank = rank[time_bytes + len(_AFTER_ANY_RUN_ID) :]
    time_us = key_number(rank)
    return None if time_us == NO_TIME else time_us, rank[
        time_bytes + len(text_key(run_info.run_id)) :
    ]


def is_ongoing(report: Report) -> bool:
    return report.streaming and report.phase != "complete"
