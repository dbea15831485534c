"""A goal's witnesses: reading them, naming them, and finding those that one needs."""

import re
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from itertools import islice, product
from typing import NamedTuple
from zoneinfo import ZoneInfo

from streamproc.goals.definitions import BUILT_IN, Goal, Need, TrackFields
from streamproc.goals.periods import DAY, HOUR, Calendar, Window, period_seconds

MOST_WITNESSES = 500_000

_SLOT = re.compile(r"\$\$\{|\$\{([^}:]*)(?::([^}]*))?\}")
_OFFSET = re.compile(r"[+-]\d{4}\Z")
_LATER = 2**40

Witness = tuple[tuple[str, str], ...]


class WitnessError(ValueError):
    pass


class Node(NamedTuple):
    goal: str
    witness: Witness
    window: Window | None

    def __str__(self) -> str:
        return f"{self.goal} {witness_text(self.witness)}".rstrip()


def witness_text(witness: Witness) -> str:
    return ",".join(f"{name}={value}" for name, value in witness)


def slots_of(template: str) -> set[str]:
    return {found[1] for found in _SLOT.finditer(template) if found[1] is not None}


def checked_value(value: str) -> str:
    """It goes into paths and arguments, where it must stay one name, and no option."""
    if (
        not value.isprintable()
        or value[:1] in ("", "-")
        or value in (".", "..")
        or {*value} & {*"/\\,"}
    ):
        raise WitnessError(
            f'"{value}" is no value: one cannot be empty, begin with -, or hold , or a slash'
        )
    return value


class GoalPartitions:
    """All the witnesses of one goal."""

    def __init__(self, track: TrackFields, goal: Goal) -> None:
        variables = {name: (BUILT_IN | track.variables)[name] for name in goal.variables}
        self.goal = goal
        self.zone = ZoneInfo(goal.zone or track.zone)
        self.formats = {name: each.format for name, each in variables.items() if each.format}
        self.choices = {name: each.values for name, each in variables.items() if not each.format}
        self._periods = {
            n: period_seconds(each.period) for n, each in variables.items() if each.period
        }
        self.calendar = Calendar(min(self._periods.values()), self.zone) if self._periods else None
        self.life = Window(
            self._midnight(goal.start, -_LATER),
            self._midnight(goal.end and goal.end + timedelta(1), _LATER),
        )

    def node(self, window: Window | None, others: Mapping[str, str]) -> Node:
        values = self._labels(window) | dict(others) if window else others
        return Node(self.goal.name, tuple(sorted(values.items())), window)

    def read(self, text: str) -> list[Node]:
        """`dt=A..B` is a range with both ends. A variable that is left out takes every value."""
        given = self._pairs(text)
        windows = self._windows({n: v for n, v in given.items() if n in self.formats})
        nodes = list(islice(self._nodes(windows, given), MOST_WITNESSES + 1))
        if len(nodes) > MOST_WITNESSES:
            raise WitnessError(f"that is over {MOST_WITNESSES:,} witnesses")
        if not nodes:
            raise WitnessError(f"{text} is no window of {self.goal.name} between its start and end")
        return nodes

    def within(self, span: Window, text: str) -> Iterator[Node]:
        """`text` gives the variables that are not temporal."""
        assert self.calendar
        return self._nodes(self.calendar.over(span), self._pairs(text))

    def needed_by(self, parent: "GoalPartitions", node: Node, need: Need) -> Iterator[Node]:
        given = dict(node.witness) | {
            name: parent.fill(text, node) for name, text in need.set.items()
        }
        if not (self.calendar and node.window and parent.calendar):
            return self._nodes(iter([None]), given)
        span = node.window
        if need.unit or need.steps != (0, 0):
            units = (
                Calendar(period_seconds(need.unit), parent.zone) if need.unit else parent.calendar
            )
            first, last = (units.shifted(units.at(span.start), steps) for steps in need.steps)
            span = Window(first.start, last.end)
        return self._nodes(self.calendar.over(span), given)

    def fill(self, template: str, node: Node) -> str:
        """`${dt}` is the value, and `${dt:%Y/%m}` the window's start in that format."""
        values = dict(node.witness)

        def value(slot: re.Match[str]) -> str:
            if slot[2] and node.window:
                return datetime.fromtimestamp(node.window.start, self.zone).strftime(slot[2])
            return "${" if slot[1] is None else values[slot[1]]

        return _SLOT.sub(value, template)

    def without_offset(self, node: Node) -> Node:
        """As a job names a repeated hour that knows only the wall clock."""
        plain = (
            (n, _OFFSET.sub("", v) if "%H" in self.formats.get(n, "") else v)
            for n, v in node.witness
        )
        return node._replace(witness=tuple(plain))

    def _pairs(self, text: str) -> dict[str, str]:
        given: dict[str, str] = {}
        for pair in filter(None, map(str.strip, text.split(","))):
            name, _, value = map(str.strip, pair.partition("="))
            if name not in self.goal.variables or name in given:
                wanted = ",".join(f"{each}=..." for each in self.goal.variables) or "no witness"
                raise WitnessError(f'"{pair}" does not fit {self.goal.name}, which takes {wanted}')
            given[name] = checked_value(value)
        return given

    def _nodes(self, windows: Iterator[Window | None], given: Mapping[str, str]) -> Iterator[Node]:
        for name, values in self.choices.items():
            if given.get(name) not in (*values, None) and values:
                raise WitnessError(
                    f'{name} must be one of {", ".join(values)}, not "{given[name]}"'
                )
            if not (name in given or values):
                raise WitnessError(f"{self.goal.name} needs a value for {name}")
        ranges = ([given[n]] if n in given else values for n, values in self.choices.items())
        others = [dict(zip(self.choices, each, strict=True)) for each in product(*ranges)]
        for window in windows:
            if window is None or (window.end > self.life.start and window.start < self.life.end):
                yield from (self.node(window, each) for each in others)

    def _windows(self, given: dict[str, str]) -> Iterator[Window | None]:
        if not self.calendar:
            yield None
            return
        if not any("%Y" in self.formats[name] for name in given):
            raise WitnessError(f"{self.goal.name} needs a value for {' and '.join(self.formats)}")
        ends = {
            name: (value.partition("..")[0], value.rpartition("..")[2])
            for name, value in given.items()
        }
        coarse = Calendar(min(self._periods[name] for name in given), self.zone)
        first, last = (
            self.time_of({n: pair[side] for n, pair in ends.items()}, coarse) for side in (0, 1)
        )
        if first > last:
            raise WitnessError("the range ends before it begins")
        within = {
            n: pair
            for n, pair in ends.items()
            if "%Y" not in self.formats[n] and pair[0] <= pair[1]
        }
        for window in self.calendar.over(Window(first.start, last.end)):
            labels = self._labels(window) if within else {}
            if all(low <= labels[name] <= high for name, (low, high) in within.items()):
                yield window

    def time_of(self, values: dict[str, str], calendar: Calendar) -> Window:
        formats = [self.formats[name] for name in values]
        plain = [
            _OFFSET.sub("", v) if "%H" in f else v
            for v, f in zip(values.values(), formats, strict=True)
        ]
        text = witness_text(tuple(values.items()))
        try:
            local = datetime.strptime("|".join(plain), "|".join(formats))
            if not 1970 < local.year < 9000:
                raise ValueError
        except ValueError:
            example = self._labels(Window(1772348400, 0))
            raise WitnessError(
                f"{text} is not written like {witness_text(tuple(example.items()))}"
            ) from None
        local = local.replace(tzinfo=self.zone, fold=plain != [*values.values()])
        window = calendar.at(int(local.timestamp()))
        labels = self._labels(window)
        if any(labels[name] != value for name, value in values.items()):
            near = witness_text(tuple((name, labels[name]) for name in values))
            raise WitnessError(f"no window begins at {text} in {self.zone}; the nearest is {near}")
        return window

    def _labels(self, window: Window) -> dict[str, str]:
        """The second of two equal hours has its offset from UTC."""
        local = datetime.fromtimestamp(window.start, self.zone)
        return {
            name: local.strftime(f"{text}%z" if local.fold and "%H" in text else text)
            for name, text in self.formats.items()
        }

    def _midnight(self, day: date | None, otherwise: int) -> int:
        return int(datetime.combine(day, time(), self.zone).timestamp()) if day else otherwise

    @property
    def noun(self) -> str:
        seconds = self.calendar.seconds if self.calendar and not self.choices else 0
        return {
            60: "minutes",
            HOUR: "hours",
            DAY: "days",
            7 * DAY: "weeks",
            30 * DAY: "months",
        }.get(seconds, "partitions")
