"""Which days a batch has events of. Claims cannot tell, as only the newest run's are sent."""

from collections.abc import Iterable
from itertools import groupby

from streamproc.model.messages import Observed
from streamproc.model.reports import Report
from streamproc.model.times import day_of
from streamproc.stages.jobs.ranking import plausible_time_us


def observed_in(reports: Iterable[Report], now_ms: int) -> list[Observed]:
    """One message for each day. A time in the future counts as now."""
    times_us = {plausible_time_us(report) for report in reports}
    in_order = sorted({min(us // 1000, now_ms) for us in times_us if us is not None})
    days = (list(of_day) for _, of_day in groupby(in_order, day_of))
    untimed = [Observed(now_ms, now_ms, untimed=True)] if None in times_us else []
    return [Observed(of_day[0], of_day[-1]) for of_day in days] + untimed
