"""A goal's recent witnesses arranged in rows, as the page's calendar shows them."""

import time
from datetime import date, datetime
from typing import NamedTuple

from streamproc.goals.partitions import GoalNode, GoalPartitions, WitnessError, witness_text
from streamproc.goals.periods import DAY, HOUR, MINUTE, MONTH, WEEK, YEAR, Calendar, TimeWindow


class _Layout(NamedTuple):
    """The rows for goals whose period is at least `min_period`."""

    min_period: int
    row_period: int
    rows: int
    row_label: str


_LAYOUTS = (
    _Layout(WEEK, YEAR, 2, "%Y"),
    _Layout(DAY, MONTH, 3, "%b %Y"),
    _Layout(HOUR, DAY, 14, "%a %Y-%m-%d"),
    _Layout(MINUTE, HOUR, 24, "%Y-%m-%d %H:00 %z"),
    _Layout(1, MINUTE, 10, "%Y-%m-%d %H:%M"),
)
_CELL_LABELS = {MONTH: "%b", WEEK: "%V", DAY: "%d", HOUR: "%H", MINUTE: "%M", 1: "%S"}


class Grid(NamedTuple):
    rows: dict[str, list[GoalNode]]
    """By label. A row is the next larger unit: a day of hours, a month of days."""
    earlier: str | None
    """The `until` that gives the rows before these, if the goal had begun by then."""


def grid_of(partitions: GoalPartitions, witness: str, until: str) -> Grid:
    """The rows up to the day `until`, or up to now. `witness` gives the other variables."""
    if not partitions.calendar:
        return Grid({"": partitions.parse(witness)}, None)
    period, zone = partitions.calendar.seconds, partitions.zone
    layout = next(each for each in _LAYOUTS if period >= each.min_period)
    end = _end_of_day(until, partitions) if until else int(time.time())
    calendar = Calendar(layout.row_period, zone)
    last = calendar.at(min(end, partitions.lifetime.end - 1))
    first = calendar.shifted(last, 1 - layout.rows)
    rows = {}
    for row in calendar.over(TimeWindow(first.start, last.end)):
        label = datetime.fromtimestamp(row.start, zone).strftime(layout.row_label)
        # A week that spans two years goes in the row that it begins in.
        overlapping = partitions.within(row, witness)
        rows[label] = [n for n in overlapping if n.window and n.window.start >= row.start]
    if first.start <= partitions.lifetime.start:
        return Grid(rows, None)
    return Grid(rows, datetime.fromtimestamp(first.start - 1, zone).date().isoformat())


def cell_label(partitions: GoalPartitions, node: GoalNode) -> str:
    if not (node.window and partitions.calendar):
        return witness_text(node.witness) or node.goal
    period = partitions.calendar.seconds
    label = next(text for min_period, text in _CELL_LABELS.items() if period >= min_period)
    return datetime.fromtimestamp(node.window.start, partitions.zone).strftime(label)


def _end_of_day(day: str, partitions: GoalPartitions) -> int:
    try:
        end = datetime.combine(date.fromisoformat(day), datetime.max.time(), partitions.zone)
        return int(end.timestamp())
    except ValueError:
        raise WitnessError("until: there is no such day") from None
