"""The `[health]` table."""

from collections.abc import Iterable
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from streamproc.config.rules import Pattern, Text, matches
from streamproc.config.section import Section
from streamproc.model.datasets import Dataset, Job
from streamproc.model.rhythms import Rhythm
from streamproc.model.times import Duration, wall_clock_ms

_EARLY_MS = 60_000
"""A run that ends this much before its time, as by another clock, is still the run of that time."""


class RhythmRule(Section, frozen=True):
    """One `[[health.rhythms]]` entry. With neither `every` nor `cron`, a job is never late."""

    job: Pattern = "*"
    dataset: Pattern = "*"
    every: Duration | None = None
    cron: Text | None = None
    time_zone: Text = "UTC"
    grace: Duration = Duration("1h")
    """How long after it is due a run may end."""

    def __post_init__(self) -> None:
        if self.every and self.cron:
            raise ValueError("give every or cron, not both")
        try:
            ZoneInfo(self.time_zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(
                f'time_zone: expected a name such as "Europe/Paris", got "{self.time_zone}"'
            ) from None
        try:
            self.after(wall_clock_ms())
        except ValueError as error:
            raise ValueError(f'cron: "{self.cron}" gives no time: {error}') from None

    def applies(self, job: Job, names: Iterable[Dataset]) -> bool:
        return matches(self.job, job.namespace, job.name) and any(
            matches(self.dataset, each.namespace, each.name) for each in names
        )

    def after(self, last_ms: int) -> Rhythm | None:
        if self.every:
            text, due_ms = f"every {self.every}", last_ms + self.every.ms
        elif self.cron:
            from croniter import croniter  # slow to import

            # In local time with no zone, since croniter misplaces the days when clocks change.
            zone = ZoneInfo(self.time_zone)
            last = datetime.fromtimestamp((last_ms + _EARLY_MS) / 1000, zone)
            due = croniter(self.cron, last.replace(tzinfo=None)).get_next(datetime)
            due_ms = round(max(due.replace(tzinfo=zone, fold=n).timestamp() for n in (0, 1)) * 1000)
            text = f"{self.cron} in {self.time_zone}"
        else:
            return None
        return Rhythm(text, due_ms, due_ms + self.grace.ms, due_ms + self.grace.ms)


class Health(Section, frozen=True):
    """The rhythms that are set, in place of those that would be learnt."""

    rhythms: tuple[RhythmRule, ...] = ()
    """The first that matches a job and its dataset applies."""
