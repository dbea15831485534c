"""Tracks and goals, as immutable objects. A track's TOML file has the same keys."""

from collections.abc import Callable
from datetime import date
from typing import Annotated, Any

from msgspec import Meta, field

from streamproc.config.rules import Text
from streamproc.config.section import Section
from streamproc.goals.periods import period_seconds
from streamproc.model.times import Duration

Name = Annotated[
    str, Meta(pattern=r"^\w[\w-]{0,99}\Z", description='1 to 100 letters, digits, "_" or "-"')
]
_Steps = Annotated[int, Meta(ge=-10_000, le=10_000)]
_Count = Annotated[int, Meta(ge=0, lt=2**62)]


class Variable(Section, frozen=True):
    """One key of a goal's partitions. With a format and a period, it is a time variable."""

    format: Text | None = None
    period: Text | None = None
    values: tuple[Text, ...] = ()
    """If given, the only values allowed. A goal that lacks the variable needs them all."""

    def __post_init__(self) -> None:
        if bool(self.format) != bool(self.period) or (self.period and self.values):
            raise ValueError("give a format and a period, or values, or nothing")
        if self.period:
            period_seconds(self.period)


BUILT_IN_VARIABLES = {
    "year": Variable("%Y", "P1Y"),
    "month": Variable("%Y%m", "P1M"),
    "dt": Variable("%Y%m%d", "P1D"),
    "date": Variable("%Y%m%d", "P1D"),
    "hour": Variable("%H", "PT1H"),
    "minute": Variable("%M", "PT1M"),
    "start_time": Variable("%Y%m%d%H%M%S", "PT1S"),
}


class Evidence(Section, frozen=True):
    """What shows that a witness exists: one of `written`, `path`, `watermark` and `mark`."""

    written: bool = False
    path: Text | None = None
    success_file: bool = False
    min_bytes: _Count = 0
    watermark: Text | None = None
    """The name of a source."""
    partition: _Count | None = None
    offset: _Count | Text | None = None
    """With none, the upstream's time must have passed the end of the window."""
    mark: bool = False

    def __post_init__(self) -> None:
        if sum(map(bool, (self.written, self.path, self.watermark, self.mark))) != 1:
            raise ValueError("needs exactly one of written, path, watermark and mark")
        if (self.success_file or self.min_bytes) and not self.path:
            raise ValueError("success_file and min_bytes go with a path")
        if (self.partition, self.offset) != (None, None) and not self.watermark:
            raise ValueError("partition and offset go with a watermark")
        if self.offset is not None and self.partition is None:
            raise ValueError("an offset needs its upstream partition")


class Need(Section, frozen=True):
    """A dependency on another goal: by default, on each of its windows that overlaps ours."""

    goal: Name
    shift: _Steps = 0
    range: tuple[_Steps, _Steps] | None = None
    """Every shift from the first to the second, inclusive."""
    unit: Text | None = None
    """The period that is shifted by. By default, this goal's own."""
    set: dict[str, Text] = field(default_factory=dict)
    """Values, or templates, for the other goal's variables that are not times."""

    def __post_init__(self) -> None:
        if self.range and (self.shift or self.range[0] > self.range[1]):
            raise ValueError("give a shift, or a range from low to high")
        if self.unit:
            period_seconds(self.unit)

    @property
    def steps(self) -> tuple[int, int]:
        """The first and the last shift."""
        return self.range or (self.shift, self.shift)

    @property
    def is_shifted(self) -> bool:
        """Whether it needs another time than the window that it is for."""
        return bool(self.unit) or self.steps != (0, 0)


class Satisfier(Section, frozen=True):
    """How to build a witness: a command, or a Python callable."""

    command: tuple[str, ...] = ()
    callable: Any = None
    """A function or a class, or its name as "module:name"."""
    timeout: Duration | None = None
    retries: Annotated[int, Meta(ge=0, le=100)] = 0
    backoff: Duration = Duration("30s")
    settle: Duration | None = None
    """How long the evidence may take to appear after a run."""

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.callable):
            raise ValueError("needs either a command or a callable")
        is_named = isinstance(self.callable, str) and ":" in self.callable
        if self.callable and not (is_named or isinstance(self.callable, Callable)):  # type: ignore[arg-type]
            raise ValueError('a callable is written as "module:name"')


class Goal(Section, frozen=True):
    """A data output, with its partitions, its evidence, its needs and how to build it."""

    name: Name
    dataset: Text | None = None
    namespace: Text | None = None
    variables: tuple[str, ...] = ()
    partition: dict[str, Text] = field(default_factory=dict)
    """The dataset's own partition keys, where they are not the variables."""
    evidence: tuple[Evidence, ...] = ()
    """All must be true. With a dataset, the default is a completed write."""
    needs: tuple[Need, ...] | None = None
    """With none given, they are taken from the lineage graph."""
    satisfier: Satisfier | None = None
    zone: Text | None = None
    start: date | None = None
    end: date | None = None
    early: bool = False
    """It can be ready before its window has closed, as a snapshot of today is."""

    @property
    def all_evidence(self) -> tuple[Evidence, ...]:
        """`evidence`, or its default."""
        return self.evidence or ((Evidence(written=True),) if self.dataset else ())


class TrackFields(Section, frozen=True):
    """A track before it is validated. `tracks.Track` is the validated one."""

    name: Name
    goals: tuple[Goal, ...]
    version: Annotated[
        str, Meta(pattern=r"^\d{1,9}(\.\d{1,9}){0,2}\Z", description='a version such as "1.2.0"')
    ] = "0.0.0"
    variant: Name | None = None
    user: Name | None = None
    zone: Text = "UTC"
    variables: dict[str, Variable] = field(default_factory=dict)

    @property
    def id(self) -> str:
        """NAME[~USER[~VARIANT]]. It has no version, since marks and executions outlast one."""
        return "~".join([self.name, self.user or "", self.variant or ""]).rstrip("~")

    def goal(self, name: str) -> Goal:
        return next(goal for goal in self.goals if goal.name == name)
