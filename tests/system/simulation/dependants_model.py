"""Random histories, and who depends on what in them. It shares no code with the source."""

import random
from dataclasses import dataclass, field
from itertools import pairwise

from tests.support.statements import DAY_S, hive, spark, table

TABLES = [f"db.t{n}" for n in range(7)]
COLUMNS = ["a", "b", "c", "d"]
EVERY_ROW = "*"
"""What a filter bears on."""
IGNORED = "tmp.ignored"
ALWAYS = -1000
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


@dataclass
class Read:
    reader: str
    day: int
    source: str
    columns: list[str] | None
    """None for a run with no output, which names no columns."""


@dataclass
class History:
    """Days are negative: they count from now."""

    writes: list[Write] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    linked: list[str] = field(default_factory=list)
    """The tables whose path a symlink gives."""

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

    def uses(self, name, column, since_day):
        """One answer for each thing that may use the column: whether it certainly does."""
        for write in self._live(since_day):
            for links in self._links_from(write, name):
                if column is None or any(source == column for source, _ in links):
                    yield True
                elif not links:
                    yield False
        for write in self.writes:
            for source, links in write.sources.items():
                may_use = column is None or not links or any(start == column for start, _ in links)
                is_input = self._name(source) == name
                if is_input and may_use and self._still_counts(write, source, since_day):
                    yield False
        for read in self.reads:
            if self._name(read.source) == name and read.day >= since_day:
                if column is None or column in (read.columns or ()):
                    yield True
                elif read.columns is None:
                    yield False

    def certainly_fed(self, name, column, since_day):
        """The tables that a chain of links leads to."""
        fed, seen, waiting = set(), set(), [(name, column or EVERY_ROW)]
        while waiting:
            if (node := waiting.pop()) in seen:
                continue
            seen.add(node)
            for write in self._live(since_day):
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
        longest_pause = max((b - a for a, b in pairwise(alike)), default=0)
        return of_job[-1].day - alike[-1] <= max(35, 2 * longest_pause)

    def _live(self, since_day):
        newest = {}
        for write in sorted(self.writes, key=lambda write: write.day):
            if write.states == ("COMPLETE",) and write.target != IGNORED:
                newest[write.job, write.target] = write
        return [write for write in newest.values() if write.day >= since_day]

    def _links_from(self, write, name):
        return [links for source, links in write.sources.items() if self._name(source) == name]

    def _name(self, spelled):
        return next((name for name in self.linked if path_of(name) == spelled), spelled)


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


def _read_event(read, time_s):
    if read.columns is None:
        return spark(read.reader, [read.source], time_s=time_s)
    shown, *filters = [f"{read.source}.{column}" for column in read.columns] or [read.source]
    return hive("SELECT ...", {"_c0": [shown]}, filters, user=read.reader, time_s=time_s)


def random_history(seed):
    rng = random.Random(seed)
    history = History(linked=rng.sample(TABLES, 4))
    days = iter(rng.sample(range(-90, 0), 60))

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
            history.reads.append(Read(f"{reader}-notebook", next(days), spelled(name), None))
        else:
            columns = rng.sample(COLUMNS, rng.randint(0, 2))
            history.reads.append(Read(reader, next(days), name, columns))
    return history
