"""What docs/health.md says, worked out from the truth. It shares no code with the product.

It learns no rhythm, because it knows each job's schedule. Times are seconds.
"""

from dataclasses import dataclass, field

MINUTE, HOUR, DAY = 60, 3600, 86_400

FOUND_WITHIN = {"hourly": HOUR, "daily": 3 * HOUR, "weekdays": 3 * HOUR, "monthly": 3 * DAY}


class Undecided(Exception):
    """A run has been missed, so recently that either answer is right."""


@dataclass
class Run:
    id: str
    slot: int | None
    end: int
    failed: bool
    states: tuple[str, ...]


@dataclass
class Job:
    name: str
    kind: str
    inputs: list[str]
    outputs: list[str]
    slots: list[int] = field(default_factory=list)
    """When it should run. Each run ends within `jitter` of its slot."""
    jitter: int = 0
    runs: list[Run] = field(default_factory=list)

    def runs_by(self, now):
        return [run for run in self.runs if run.end <= now]

    def last_success(self, now):
        return [run for run in self.runs_by(now) if not run.failed][-1]

    def missed(self, now):
        """The earliest and the latest time to call it late, if its next run never comes."""
        if not self.slots:
            return None
        last = self.runs_by(now)[-1]
        slot = next(slot for slot in self.slots if slot > last.slot)
        if now < slot or any(run.slot == slot for run in self.runs):
            return None
        # Jitter moves both the due time and the last run. A change of the clocks adds an hour.
        slack = 2 * self.jitter + (0 if self.kind == "hourly" else HOUR)
        return slot, slot + FOUND_WITHIN[self.kind] + slack

    def is_late(self, now, by=0):
        missed = self.missed(now)
        if missed and missed[0] + by <= now <= missed[1] + by:
            raise Undecided
        return bool(missed) and now > missed[1] + by


@dataclass
class Check:
    """A run of a data-quality test."""

    job: str
    run: str
    table: str
    time: int
    result: str


@dataclass
class Platform:
    start: int
    jobs: list[Job]
    checks: list[Check]


@dataclass(frozen=True)
class Cause:
    kind: str
    table: str
    job: str
    run: str
    time: tuple[int, int] = field(compare=False)
    """The earliest and the latest that are right, as with `began`."""
    began: tuple[int, int] = field(compare=False)


class Health:
    """The platform at one time."""

    def __init__(self, platform, now):
        self.now = now
        self.jobs = [job for job in platform.jobs if job.runs_by(now)]
        self.checks = [check for check in platform.checks if check.time <= now]
        self.edges = {(a, b) for job in self.jobs for a in job.inputs for b in job.outputs}
        tested = {check.table for check in self.checks}
        self.tables = sorted({table for edge in self.edges for table in edge} | tested)
        self.own = {
            table: [*self._failures(table), *self._misses(table), *self._tests(table)]
            for table in self.tables
        }

    def status(self, table):
        kinds = {cause.kind for cause in self.own[table]}
        if kinds & {"failed", "test"}:
            return "failed"
        if "late" in kinds:
            return "late"
        if self.causes(table):
            return "stale"
        recent = any(run.end > self.now - 26 * HOUR for _, run in self._writes(table))
        return "ok" if recent or any(job.slots for job in self._writers(table)) else "unknown"

    def causes(self, table):
        return {cause for each in self.upstream(table) for cause in self.own[each]}

    def upstream(self, table):
        """With the table itself."""
        found = {table}
        while more := {a for a, b in self.edges if b in found} - found:
            found |= more
        return found

    def reach(self, tables):
        return {table for table in self.tables if self.upstream(table) & tables}

    def may_be_root(self, cause):
        """The answers that are right. In a cycle, each cause is upstream of the others."""
        answers = {True}
        for other in self.causes(cause.table) - set(self.own[cause.table]):
            certainly, possibly = self._explains(other, cause)
            if certainly and cause.table not in self.upstream(other.table):
                return {False}
            if possibly:
                answers.add(False)
        return answers

    def incident_job(self, cause):
        """Of jobs that fail in turn on a table, the incident is the first one's."""
        if cause.kind != "failed":
            return cause.job
        return self._failing(cause.table)[0][0].name

    def _failing(self, table):
        """The writes since the last good one."""
        writes = self._writes(table)
        good = max(place for place, (_, run) in enumerate(writes) if not run.failed)
        return writes[good + 1 :]

    def _explains(self, above, below):
        """Whether it certainly does, and whether it may."""
        if (above.kind, below.kind) == ("test", "failed"):
            return False, False
        if below.kind != "late":
            least, most = below.began[0] - above.began[1], below.began[1] - above.began[0]
            return least > 0 and most < 26 * HOUR, most >= 0 and least <= 26 * HOUR
        if above.kind != "late":
            return True, True
        (last,) = [run.end for job in self.jobs for run in job.runs if run.id == below.run]
        return last < above.began[0], last <= above.began[1]

    def _writers(self, table):
        return [job for job in self.jobs if table in job.outputs]

    def _writes(self, table):
        writes = [(job, run) for job in self._writers(table) for run in job.runs_by(self.now)]
        return sorted(writes, key=lambda write: (write[1].end, write[1].id))

    def _failures(self, table):
        writes = self._writes(table)
        if writes and writes[-1][1].failed:
            job, run = writes[-1]
            good = [each for _, each in writes if not each.failed][-1]
            first = next(each for each in job.runs if each.end > good.end)
            # The trouble may have begun as a missed run, or as another writer's failure.
            earlier = [slot for slot in job.slots if slot > good.end][:1]
            earlier += [each.end for _, each in writes if each.end > good.end]
            began = (min(earlier), first.end)
            yield Cause("failed", table, job.name, run.id, (run.end, run.end), began)

    def _misses(self, table):
        failed = {cause.job for cause in self._failures(table)}
        for job in self._writers(table):
            if job.name not in failed and job.is_late(self.now) and not self._replaced(job, table):
                slot, found = job.missed(self.now)
                due = (slot - job.jitter - HOUR, slot + job.jitter + HOUR)
                last = job.last_success(self.now)
                yield Cause("late", table, job.name, last.id, due, (due[0], found))

    def _replaced(self, job, table):
        last = job.last_success(self.now).end
        return any(
            other.runs[0].end > last or job.is_late(self.now, by=7 * DAY)
            for other, run in self._writes(table)
            if run.end > last and not run.failed and (other.slots or run.end > self.now - 26 * HOUR)
        )

    def _tests(self, table):
        failing = []
        for check in self.checks:
            if check.table == table:
                failing = [*failing, check] if check.result == "failed" else []
        if failing:
            first, last = failing[0], failing[-1]
            rewritten = any(
                run.end > last.time and not run.failed for _, run in self._writes(table)
            )
            if not (rewritten and self.now - last.time > 7 * DAY):
                time = (last.time, last.time)
                yield Cause("test", table, last.job, last.run, time, (first.time, last.time))
