"""A goal's witnesses: parsing them, naming them, and finding those that another one needs."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from itertools import islice, product
from typing import NamedTuple
from zoneinfo import ZoneInfo

from streamproc.goals.definitions import BUILT_IN_VARIABLES, Goal, Need, TrackFields
from streamproc.goals.periods import (
    DAY,
    FAR_FUTURE,
    HOUR,
    MINUTE,
    MONTH,
    WEEK,
    Calendar,
    TimeWindow,
    period_seconds,
)
from streamproc.goals.templates import fill_template

MAX_WITNESSES = 500_000
"""In one query, counting all that the requested ones need."""

_UTC_OFFSET = re.compile(r"[+-]\d{4}\Z")
_EXAMPLE_WINDOW = TimeWindow(1772348400, 0)  # 2026-03-01 07:00 UTC, for error messages
_UNITS = {MINUTE: "minutes", HOUR: "hours", DAY: "days", WEEK: "weeks", MONTH: "months"}

Witness = tuple[tuple[str, str], ...]
"""One partition of a goal, as its variables and their values, sorted by name."""


class WitnessError(ValueError):
    """A witness does not fit its goal. The message is for the user."""


class GoalNode(NamedTuple):
    """One witness of one goal: a node in the graph of needs."""

    goal: str
    witness: Witness
    window: TimeWindow | None
    """None if the goal has no time variable."""

    def __str__(self) -> str:
        return f"{self.goal} {witness_text(self.witness)}".rstrip()


def witness_text(witness: Iterable[tuple[str, str]]) -> str:
    return ",".join(f"{name}={value}" for name, value in witness)


class GoalPartitions:
    """All the witnesses of one goal: its time windows, times the values of its other variables."""

    def __init__(self, track: TrackFields, goal: Goal) -> None:
        declared = BUILT_IN_VARIABLES | track.variables
        variables = {name: declared[name] for name in goal.variables}
        self.goal = goal
        self.zone = ZoneInfo(goal.zone or track.zone)
        self.formats = {name: each.format for name, each in variables.items() if each.format}
        """The strftime format of each time variable."""
        self.choices = {name: each.values for name, each in variables.items() if not each.format}
        """The allowed values of each other variable. Empty allows any."""
        self._periods = {
            name: period_seconds(each.period) for name, each in variables.items() if each.period
        }
        self.calendar = Calendar(min(self._periods.values()), self.zone) if self._periods else None
        """The windows of its shortest time variable."""
        self.lifetime = TimeWindow(
            self._midnight(goal.start) if goal.start else -FAR_FUTURE,
            self._midnight(goal.end + timedelta(days=1)) if goal.end else FAR_FUTURE,
        )

    @property
    def unit(self) -> str:
        """What to call several of these witnesses, such as "hours"."""
        if self.calendar and not self.choices:
            return _UNITS.get(self.calendar.seconds, "partitions")
        return "partitions"

    def node(self, window: TimeWindow | None, others: Mapping[str, str]) -> GoalNode:
        """The witness of a window, with these values for the variables that are not times."""
        values = self._labels(window) | dict(others) if window else others
        return GoalNode(self.goal.name, tuple(sorted(values.items())), window)

    def parse(self, text: str) -> list[GoalNode]:
        """The witnesses that a user means. Raises WitnessError.

        `dt=A..B` is an inclusive range. A variable that is left out takes every value.
        """
        given = self._parse_pairs(text)
        windows = self._windows({name: given[name] for name in given if name in self.formats})
        nodes = list(islice(self._nodes(windows, given), MAX_WITNESSES + 1))
        if len(nodes) > MAX_WITNESSES:
            raise WitnessError(f"that is over {MAX_WITNESSES:,} witnesses")
        if not nodes:
            raise WitnessError(f"{text} is no window of {self.goal.name} between its start and end")
        return nodes

    def within(self, span: TimeWindow, text: str) -> Iterator[GoalNode]:
        """The witnesses that overlap a span. `text` gives the variables that are not times."""
        assert self.calendar
        return self._nodes(self.calendar.over(span), self._parse_pairs(text))

    def needed_by(self, parent: "GoalPartitions", node: GoalNode, need: Need) -> Iterator[GoalNode]:
        """Those of our witnesses that `node`, a witness of `parent`, needs."""
        overrides = {name: parent.fill(template, node) for name, template in need.set.items()}
        given = dict(node.witness) | overrides
        if not (self.calendar and node.window and parent.calendar):
            return self._nodes([None], given)
        span = node.window
        if need.is_shifted:
            units = parent.calendar
            if need.unit:
                units = Calendar(period_seconds(need.unit), parent.zone)
            first, last = (units.shifted(units.at(span.start), steps) for steps in need.steps)
            span = TimeWindow(first.start, last.end)
        return self._nodes(self.calendar.over(span), given)

    def fill(self, template: str, node: GoalNode) -> str:
        """A template with the node's values in its placeholders."""
        start = datetime.fromtimestamp(node.window.start, self.zone) if node.window else None
        return fill_template(template, dict(node.witness), start)

    def without_utc_offset(self, node: GoalNode) -> GoalNode:
        """The node as a job that knows only the wall clock names a repeated hour."""
        witness = tuple((name, self._wall_clock(name, value)) for name, value in node.witness)
        return node._replace(witness=witness)

    def window_of(self, values: dict[str, str], calendar: Calendar) -> TimeWindow:
        """The window of that calendar that begins at these values of time variables."""
        wall_clock = [self._wall_clock(name, value) for name, value in values.items()]
        formats = [self.formats[name] for name in values]
        text = witness_text(values.items())
        try:
            local = datetime.strptime("|".join(wall_clock), "|".join(formats))
        except ValueError:
            local = None
        if local is None or not 1970 < local.year < 9000:
            example = witness_text(self._labels(_EXAMPLE_WINDOW).items())
            raise WitnessError(f"{text} is not written like {example}")
        has_utc_offset = wall_clock != list(values.values())
        window = calendar.at(int(local.replace(tzinfo=self.zone, fold=has_utc_offset).timestamp()))
        labels = self._labels(window)
        if any(labels[name] != value for name, value in values.items()):
            near = witness_text((name, labels[name]) for name in values)
            raise WitnessError(f"no window begins at {text} in {self.zone}; the nearest is {near}")
        return window

    def _parse_pairs(self, text: str) -> dict[str, str]:
        given: dict[str, str] = {}
        for pair in filter(None, map(str.strip, text.split(","))):
            name, _, value = map(str.strip, pair.partition("="))
            if name not in self.goal.variables or name in given:
                wanted = ",".join(f"{each}=..." for each in self.goal.variables) or "no witness"
                raise WitnessError(f'"{pair}" does not fit {self.goal.name}, which takes {wanted}')
            _check_value(value)
            given[name] = value
        return given

    def _nodes(
        self, windows: Iterable[TimeWindow | None], given: Mapping[str, str]
    ) -> Iterator[GoalNode]:
        """For each window in the goal's lifetime, every combination of the other variables."""
        values = [self._values_of(name, given.get(name)) for name in self.choices]
        combinations = [dict(zip(self.choices, each, strict=True)) for each in product(*values)]
        for window in windows:
            if window is None or window.overlaps(self.lifetime):
                for others in combinations:
                    yield self.node(window, others)

    def _values_of(self, name: str, given: str | None) -> tuple[str, ...]:
        allowed = self.choices[name]
        if given is None:
            if not allowed:
                raise WitnessError(f"{self.goal.name} needs a value for {name}")
            return allowed
        if allowed and given not in allowed:
            raise WitnessError(f'{name} must be one of {", ".join(allowed)}, not "{given}"')
        return (given,)

    def _windows(self, given: dict[str, str]) -> Iterator[TimeWindow | None]:
        """The windows that these values or ranges of time variables cover."""
        if not self.calendar:
            yield None
            return
        if not any("%Y" in self.formats[name] for name in given):
            raise WitnessError(f"{self.goal.name} needs a value for {' and '.join(self.formats)}")
        lows = {name: value.partition("..")[0] for name, value in given.items()}
        highs = {name: value.rpartition("..")[2] for name, value in given.items()}
        as_given = Calendar(min(self._periods[name] for name in given), self.zone)
        first = self.window_of(lows, as_given)
        last = self.window_of(highs, as_given)
        if first > last:
            raise WitnessError("the range ends before it begins")
        # With `dt=A..B,hour=07..09`, the hours apply to each day and not only to the two ends.
        recurring = [n for n in given if "%Y" not in self.formats[n] and lows[n] <= highs[n]]
        for window in self.calendar.over(TimeWindow(first.start, last.end)):
            labels = self._labels(window) if recurring else {}
            if all(lows[name] <= labels[name] <= highs[name] for name in recurring):
                yield window

    def _labels(self, window: TimeWindow) -> dict[str, str]:
        """Each time variable's value. When clocks repeat an hour, the second has its UTC offset."""
        local = datetime.fromtimestamp(window.start, self.zone)
        return {
            name: local.strftime(f"{text}%z" if local.fold and "%H" in text else text)
            for name, text in self.formats.items()
        }

    def _wall_clock(self, name: str, value: str) -> str:
        return _UTC_OFFSET.sub("", value) if "%H" in self.formats.get(name, "") else value

    def _midnight(self, day: date) -> int:
        return int(datetime.combine(day, time(), self.zone).timestamp())


def _check_value(value: str) -> None:
    """A value goes into paths and arguments, where it must stay one name and not be an option."""
    if (
        not value.isprintable()
        or value in ("", ".", "..")
        or value.startswith("-")
        or any(separator in value for separator in "/\\,")
    ):
        raise WitnessError(
            f'"{value}" is no value: one cannot be empty, begin with -, or hold , or a slash'
        )
