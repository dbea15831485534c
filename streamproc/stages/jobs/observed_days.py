"""Which days a batch has events of. Claims cannot tell, as only the newest run's are sent."""

from bisect import bisect_left
from collections.abc import Iterable

from streamproc.model.messages import Observed
from streamproc.model.reports import Report
from streamproc.model.times import DAY_MS, day_of, is_plausible


def observed_in(reports: Iterable[Report], now_ms: int) -> list[Observed]:
    """One message for each day. A time in the future counts as now."""
    times_ms = sorted([(report.time_us or 0) // 1000 for report in reports])
    start = bisect_left(times_ms, True, key=is_plausible)
    untimed = [Observed(now_ms, now_ms, untimed=True)] if start else []
    days = []
    while start < len(times_ms):
        first_ms = min(times_ms[start], now_ms)
        end_ms = (day_of(first_ms) + 1) * DAY_MS
        start = len(times_ms) if end_ms > now_ms else bisect_left(times_ms, end_ms)
        days.append(Observed(first_ms, min(times_ms[start - 1], now_ms)))
    return days + untimed
