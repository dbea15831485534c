"""Tracks and goals, as immutable objects. A TOML file has the same keys."""

from collections.abc import Callable
from datetime import date
from typing import Annotated, Any

from msgspec import Meta, field

from streamproc.config.rules import Text
from streamproc.config.section import Section
from streamproc.goals.periods import period_seconds
from streamproc.model.times import Duration

Name = Annotated[str, Meta(pattern=r"^\w[\w-]{0,99}\Z")]
_Steps = Annotated[int, Meta(ge=-10_000, le=10_000)]
_Count = Annotated[int, Meta(ge=0, lt=2**62)]


class Variable(Section, frozen=True):
    """With a format and a period it is temporal."""

    format: Text | None = None
    period: Text | None = None
    values: tuple[Text, ...] = ()
    """If given, it has no others, and a goal that lacks the variable needs them all."""

    def __post_init__(self) -> None:
        if bool(self.format) != bool(self.period) or (self.period and self.values):
            raise ValueError("give a format and a period, or values, or nothing")
        if self.period:
            period_seconds(self.period)


BUILT_IN = {
    "year": Variable("%Y", "P1Y"),
    "month": Variable("%Y%m", "P1M"),
    "dt": Variable("%Y%m%d", "P1D"),
    "date": Variable("%Y%m%d", "P1D"),
    "hour": Variable("%H", "PT1H"),
    "minute": Variable("%M", "PT1M"),
    "start_time": Variable("%Y%m%d%H%M%S", "PT1S"),
}


class Evidence(Section, frozen=True):
    """One of `written`, `path`, `watermark` and `mark`."""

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
    """By default, every window of that goal that overlaps ours."""

    goal: Name
    shift: _Steps = 0
    range: tuple[_Steps, _Steps] | None = None
    """From one shift to another, with both ends."""
    unit: Text | None = None
    """The period that is shifted by. By default, this goal's own."""
    set: dict[str, Text] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.range and (self.shift or self.range[0] > self.range[1]):
            raise ValueError("give a shift, or a range from low to high")
        if self.unit:
            period_seconds(self.unit)

    @property
    def steps(self) -> tuple[int, int]:
        return self.range or (self.shift, self.shift)


class Satisfier(Section, frozen=True):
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
    name: Name
    dataset: Text | None = None
    namespace: Text | None = None
    variables: tuple[str, ...] = ()
    partition: dict[str, Text] = field(default_factory=dict)
    """The dataset's own partition keys, where they are not the variables."""
    evidence: tuple[Evidence, ...] = ()
    """All must hold. With a dataset, the default is a completed write."""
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
        return self.evidence or ((Evidence(written=True),) if self.dataset else ())


class TrackFields(Section, frozen=True):
    """A track before it is validated. `tracks.Track` is the validated one."""

    name: Name
    goals: tuple[Goal, ...]
    version: Annotated[str, Meta(pattern=r"^\d{1,9}(\.\d{1,9}){0,2}\Z")] = "0.0.0"
    variant: Name | None = None
    user: Name | None = None
    zone: Text = "UTC"
    variables: dict[str, Variable] = field(default_factory=dict)

    @property
    def id(self) -> str:
        """Without its version, since marks and executions outlast one."""
        return "~".join([self.name, self.user or "", self.variant or ""]).rstrip("~")

    def goal(self, name: str) -> Goal:
        return next(goal for goal in self.goals if goal.name == name)
