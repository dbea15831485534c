"""Random histories, and who depends on what in them. It shares no code with the source."""

import random
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise

from tests.support.statements import DAY_S, hive, spark, table

TABLES = [f"db.t{n}" for n in range(7)]
COLUMNS = ["a", "b", "c", "d"]
EVERY_ROW = "*"
"""What a filter bears on."""
IGNORED = "tmp.ignored"
ALWAYS = -1000
FIRST_WITH_DEPRECATIONS = 60
_UNFINISHED = [("START",), ("START", "FAIL"), ("COMPLETE", "FAIL")]


def path_of(name):
    return f"wh/{name.removeprefix('db.')}"


@dataclass
class Write:
    job: str
    day: int
    target: str
    sources: dict[str, list[tuple[str, str]]]
    """The links from each source. One with none has table-level lineage only."""
    states: tuple[str, ...] = ("COMPLETE",)
    """The types of its run's events."""
    is_staging: bool = False
    """Its target is dropped a minute later."""


@dataclass
class Read:
    reader: str
    day: int
    source: str
    columns: list[str] | None
    """None for a job's run with no output, which names no columns. Else a person's query."""
    is_test: bool = False
    """The run reports the result of a test of the table."""


@dataclass
class History:
    """Days are negative: they count from now."""

    writes: list[Write] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    linked: list[str] = field(default_factory=list)
    """The tables whose path a symlink gives."""
    drops: dict[str, int] = field(default_factory=dict)
    """The day on which someone dropped each of some tables."""
    retired: dict[str, int] = field(default_factory=dict)
    """The day on which each of some jobs was retired."""

    def events(self, now_s):
        first_s = now_s - 100 * DAY_S
        for name in TABLES:
            yield spark(f"create-{name}", [], [table(name, schema=COLUMNS)], time_s=first_s)
        for time_s in range(first_s, now_s + 1, 20 * DAY_S):
            yield spark("heartbeat", [], ["other.table"], time_s=time_s)
        for name in self.linked:
            yield spark(f"link-{name}", [], [table(path_of(name), symlink=name)], time_s=first_s)
        for write in self.writes:
            yield from _write_events(write, now_s + write.day * DAY_S)
        for read in self.reads:
            yield _read_event(read, now_s + read.day * DAY_S)
        for name, day in self.drops.items():
            yield _drop_event(name, now_s + day * DAY_S)
        for job, day in self.retired.items():
            time = datetime.fromtimestamp(now_s + day * DAY_S, UTC).isoformat()
            yield {"retiredJob": {"namespace": "jobs", "name": job}, "reason": "old", "time": time}

    def uses(self, name, column, since_day):
        """One answer for each thing that may use the column: whether it certainly does."""
        for write in self._counting(since_day):
            for links in self._links_from(write, name):
                if column is None or any(source == column for source, _ in links):
                    yield True
                elif not links:
                    yield False
        for write in self._other_uses(name, column, since_day):
            if not self._ended_with_its_target(write, name, column, since_day):
                yield False
        for read in self._reads_of(name, since_day):
            if column is None or column in (read.columns or ()):
                yield True
            elif read.columns is None:
                yield False

    def _other_uses(self, name, column, since_day):
        for write in self.writes:
            for source, links in write.sources.items():
                is_input = self._name(source) == name and not self._is_retired(write.job)
                may_use = is_input and _may_use(links, column)
                if may_use and self._still_counts(write, source, since_day):
                    yield write

    def _ended_with_its_target(self, write, name, column, since_day):
        """Its job's last edge is to a dead end, says as much, and the job has not run since."""
        last = next((each for each in self._live(ALWAYS) if each.job == write.job), None)
        if not last or write.day > last.day or not self._is_dead_end(last.target, since_day):
            return False
        says_as_much = any(_may_use(links, column) for links in self._links_from(last, name))
        return says_as_much and max(self._days_of(write.job)) < self.drops[last.target]

    def _reads_of(self, name, since_day):
        """A person's reads add up. A job's last as its other uses do."""
        for read in self.reads:
            if self._name(read.source) != name or read.day < since_day or read.is_test:
                continue
            if read.columns is not None:
                yield read
            elif not self._is_retired(read.reader):
                own = (each for each in self.reads if each.reader == read.reader)
                days = sorted(each.day for each in own if each.source == read.source)
                if since_day != ALWAYS or _is_recent(days, max(self._days_of(read.reader))):
                    yield read

    def _days_of(self, job):
        writes = [each.day for each in self.writes if each.job == job]
        return writes + [each.day for each in self.reads if each.reader == job]

    def _is_retired(self, job):
        return self.retired.get(job, ALWAYS) > max(self._days_of(job))

    def _counting(self, since_day):
        return [w for w in self._live(since_day) if not self._is_dead_end(w.target, since_day)]

    def _is_dead_end(self, name, since_day, seen=()):
        """It is dropped for good, nothing uses it, and the same is true of all beyond it."""
        done = [each for each in self.writes if each.states == ("COMPLETE",)]
        if any(w.day > self.drops.get(name, 0) for w in done if w.target == name):
            return False
        if name not in self.drops or any(self._reads_of(name, since_day)):
            return False
        fed = {each.job: each for each in self._live(ALWAYS) if self._links_from(each, name)}
        for write in self._other_uses(name, None, since_day):
            has_edge = write.job in fed and fed[write.job].day >= write.day
            if not has_edge and not (write.target == name and name in write.sources):
                return False
        beyond = {each.target for each in fed.values()} - {name, *seen}
        return all(self._is_dead_end(each, since_day, (name, *seen)) for each in beyond)

    def certainly_fed(self, name, column, since_day):
        """The tables that a chain of links leads to."""
        fed, seen, waiting = set(), set(), [(name, column or EVERY_ROW)]
        while waiting:
            if (node := waiting.pop()) in seen:
                continue
            seen.add(node)
            for write in self._counting(since_day):
                for links in self._links_from(write, node[0]):
                    ends = [end for start, end in links if node[1] in (start, EVERY_ROW)]
                    if ends or (node[1] == EVERY_ROW and column is None):
                        fed.add(write.target)
                    waiting += [(write.target, end) for end in ends]
        return fed

    def _still_counts(self, write, source, since_day):
        """Whatever became of it, a run counts until its job has long run without it."""
        if since_day != ALWAYS:
            return write.day >= since_day
        of_job = sorted((each for each in self.writes if each.job == write.job), key=_day)
        alike = [each.day for each in of_job if _is_alike(each, write, source)]
        return _is_recent(alike, of_job[-1].day)

    def _live(self, since_day):
        newest = {}
        for write in sorted(self.writes, key=lambda write: write.day):
            if write.states == ("COMPLETE",) and write.target != IGNORED:
                newest[write.job, write.target] = write
        unretired = (w for w in newest.values() if w.day > self.retired.get(w.job, ALWAYS))
        return [write for write in unretired if write.day >= since_day]

    def _links_from(self, write, name):
        return [links for source, links in write.sources.items() if self._name(source) == name]

    def _name(self, spelled):
        return next((name for name in self.linked if path_of(name) == spelled), spelled)


def _is_recent(days, last_day):
    longest_pause = max((b - a for a, b in pairwise(days)), default=0)
    return last_day - days[-1] <= max(35, 2 * longest_pause)


def _may_use(links, column):
    return column is None or not links or any(start == column for start, _ in links)


def _day(write):
    return write.day


def _is_alike(one, other, source):
    """Whether both use the same columns of a source."""

    def use(write):
        return {start for start, _ in write.sources[source]}

    return source in one.sources and use(one) == use(other)


def _write_events(write, time_s):
    values, filters = {}, []
    for source, links in write.sources.items():
        for start, end in links:
            (filters if end == EVERY_ROW else values.setdefault(end, [])).append((source, start))
    run = (write.job, list(write.sources), [table(write.target, values, filters)])
    for state in write.states:
        yield spark(*run, time_s=time_s, state=state)
    if write.is_staging:
        yield _drop_event(write.target, time_s + 60)


def _drop_event(name, time_s):
    return spark(f"drop-{name}", [], [table(name, lifecycle="DROP")], time_s=time_s)


def _read_event(read, time_s):
    if read.is_test:
        results = {"assertions": [{"assertion": "not_null", "column": "a", "success": True}]}
        tested = table(read.source) | {"inputFacets": {"dataQualityAssertions": results}}
        return spark(read.reader, [tested], time_s=time_s)
    if read.columns is None:
        return spark(read.reader, [read.source], time_s=time_s)
    shown, *filters = [f"{read.source}.{column}" for column in read.columns] or [read.source]
    return hive("SELECT ...", {"_c0": [shown]}, filters, user=read.reader, time_s=time_s)


def random_history(seed):
    rng = random.Random(seed)
    history = History(linked=rng.sample(TABLES, 4))
    days = iter(rng.sample(range(-90, 0), 60 if seed < FIRST_WITH_DEPRECATIONS else 90))

    def spelled(name):
        return path_of(name) if rng.random() < 0.3 else name

    def links():
        ends = [*COLUMNS, EVERY_ROW, EVERY_ROW]
        return [(rng.choice(COLUMNS), rng.choice(ends)) for _ in range(rng.randint(1, 2))]

    for job in range(rng.randint(2, 7)):
        target, sources = rng.choice([*TABLES, IGNORED]), None
        for _ in range(rng.randint(1, 3)):
            if sources is None or rng.random() < 0.6:
                by_table = rng.random() < 0.25
                names = rng.sample(TABLES, rng.randint(1, 2))
                sources = {spelled(name): [] if by_table else links() for name in names}
            states = rng.choice(_UNFINISHED) if rng.random() < 0.2 else ("COMPLETE",)
            history.writes.append(Write(f"job{job}", next(days), target, sources, states))
    for _ in range(rng.randint(0, 8)):
        name, reader = rng.choice(TABLES), rng.choice(["ann", "bob"])
        if rng.random() < 0.25:
            history.reads.append(Read(f"{reader}-export", next(days), spelled(name), None))
        else:
            columns = rng.sample(COLUMNS, rng.randint(0, 2))
            history.reads.append(Read(reader, next(days), name, columns))
    if seed >= FIRST_WITH_DEPRECATIONS:
        _add_deprecations(history, rng, days)
    return history


def _add_deprecations(history, rng, days):
    del history.reads[2:]  # so that some tables have no reader
    for _ in range(3):
        history.reads.append(Read("report", next(days), rng.choice(TABLES), None))
    for name in rng.sample(TABLES, 2):
        history.reads.append(Read(f"test-{name}", next(days), name, None, is_test=True))
    for name in sorted({write.target for write in history.writes} - {IGNORED}):
        if rng.random() < 0.75:
            history.drops[name] = max(next(days) for _ in range(3))
        else:
            for write in history.writes:
                write.is_staging |= write.target == name
    jobs = sorted({"report", *(write.job for write in history.writes)})
    history.retired = {job: next(days) for job in rng.sample(jobs, 2)}
