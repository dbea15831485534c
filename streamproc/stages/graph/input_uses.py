"""The days on which each job has used each input, by any run, with or without an edge.

A rerun adds its day to the row of its group, and not to that of each use. So a use's days are its
own together with those of its groups.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.model.dataset_facts import DAYS_KEPT, Used
from streamproc.model.datasets import Dataset, Job
from streamproc.model.digests import digest_of
from streamproc.model.messages import UsedAgain
from streamproc.model.times import DAY_MS, day_of
from streamproc.naming.environments import table_environment
from streamproc.stages.graph.dataset_facts import FactHandler
from streamproc.stages.graph.key_timers import KEYS, KeyTimers
from streamproc.stages.graph.raw_names import name_keys_of
from streamproc.stages.graph.schemas import Schemas, columns_used_at
from streamproc.stages.sql_claims import columns_used
from streamproc.state.keys import text_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue, expire_rows

_MAX_PLACES = 32

_Place = tuple[str, str]
"""Where an input is: its namespace, and the environment that its name suggests."""


class _UseRow(Struct, array_like=True):
    use: Used
    arrived_day: int


class _JobRow(Struct, array_like=True):
    last_day: int
    arrived_day: int
    places: list[tuple[int, _Place]] = field(default_factory=list)
    """The last day in each of its latest places, in order."""


class _GroupRow(Struct, array_like=True):
    job_key: bytes
    days: tuple[int, ...]
    run_id: str
    arrived_day: int
    places: tuple[_Place, ...] = ()


_USES = Table("input-use", _UseRow, large=True, on_rebuild="merge")
"""By name key, and a digest of the job, the kind and the columns: the latest days of that use."""

_JOBS = Table("input-user", _JobRow, on_rebuild="merge")
"""By job: the last day on which it used any input."""

_GROUPS = Table("input-use-group", _GroupRow, on_rebuild="merge")
"""By `Used.group`: the latest days of its runs."""

_GROUPS_OF_USE = Table("input-use-in-group", bytes, on_rebuild="merge")
"""By the key of a use, and a group: each group that makes that use."""

_GROUPS_BY_AGE = TimerQueue("input-use-group-by-age", bytes, on_rebuild="merge")
"""Each group, at a day no later than its `arrived_day`."""

_BY_AGE = TimerQueue("input-use-by-age", KEYS, on_rebuild="merge")
"""The key of each use and job, after one of these two bytes, no later than its `arrived_day`."""

_OF_USE, _OF_JOB = b"u", b"j"


class UsesHandler(FactHandler[Used]):
    """Keeps each use for `limits.reads` after it last arrived."""

    fact_type = Used

    @cached_property
    def _by_age(self) -> KeyTimers:
        return KeyTimers(self.state, _BY_AGE)

    def store(self, fact: Used) -> None:
        today = day_of(self.now_ms)
        name_key = self.names.keep_until(fact.dataset, self._kept_until_ms(today))
        days = fact.days
        if len(days) != 1 or days[0] > today:
            days = tuple(sorted({min(day, today) for day in days})) or (today,)
        same = (fact.job, fact.kind, fact.columns, fact.feeds_itself)
        key = name_key + digest_of((*same, fact.statement) if fact.statement else same)
        row = _UseRow(replace(fact, days=days, group=b""), today)
        if known := self.state[_USES].get(key):
            row.use = _with_runs(row.use, known.use)
        else:
            self._by_age.add(today, _OF_USE + key)
        if row != known:
            self.state[_USES].put(key, row)

        job_key, place = _job_key(fact.job), _place_of(fact.dataset.dataset)
        self._add_day_of_job(job_key, days[-1], today, (place,))
        if fact.group:
            self.state[_GROUPS_OF_USE].put(key + fact.group, fact.group)
            group = self.state[_GROUPS].get(fact.group)
            if group is None:
                group = _GroupRow(job_key, days, fact.run_id, today)
                _GROUPS_BY_AGE.add(self.state, today, fact.group, fact.group)
            places = tuple(sorted({*group.places, place})[:_MAX_PLACES])
            self.state[_GROUPS].put(fact.group, replace(group, arrived_day=today, places=places))

    def add_reruns(self, message: UsedAgain) -> None:
        groups = self.state[_GROUPS]
        group = groups.get(message.group)
        if group is None:  # its runs have no input
            return
        today, days = day_of(self.now_ms), message.days
        if days[-1] > today:
            days = tuple(min(day, today) for day in days)
        group.days = _latest_days(group.days, days)
        if group.run_id != message.run_id:
            group.run_id = ""
        group.arrived_day = today
        groups.put(message.group, group)
        self._add_day_of_job(group.job_key, days[-1], today, group.places)

    def expire(self, limit: int) -> bool:
        until_day = day_of(self.now_ms - self.limits.reads.ms) - 1
        due = self._by_age.take(until_day, limit)
        for timer in due:
            is_job, key = timer.startswith(_OF_JOB), timer[1:]
            if not is_job:
                self._take_days_of_groups(key, until_day)
            rows = self.state[_JOBS] if is_job else self.state[_USES]
            row = rows.get(key)
            if row and row.arrived_day > until_day:
                self._by_age.add(row.arrived_day, timer)
            else:
                rows.delete(key)
        # A group goes only after its uses have taken its days. None of them is due later than it.
        return len(due) >= limit or expire_rows(
            self.state, _GROUPS, _GROUPS_BY_AGE, lambda row: row.arrived_day, until_day, limit
        )

    def _take_days_of_groups(self, key: bytes, until_day: int) -> None:
        """Bring a use's row up to date, and take it out of the groups that are about to go."""
        row = self.state[_USES].get(key)
        members = list(self.state[_GROUPS_OF_USE].scan(key))
        if row is None or not members:
            return
        for member_key, digest in members:
            group = self.state[_GROUPS].get(digest)
            if group:
                row = _UseRow(_with_runs(row.use, group), max(row.arrived_day, group.arrived_day))
            if group is None or group.arrived_day <= until_day:
                self.state[_GROUPS_OF_USE].delete(member_key)
        self.state[_USES].put(key, row)
        self.names.keep_longer(row.use.dataset, self._kept_until_ms(row.arrived_day))

    def _kept_until_ms(self, arrived_day: int) -> int:
        return (arrived_day + 1) * DAY_MS + self.limits.reads.ms

    def _add_day_of_job(
        self, job_key: bytes, day: int, today: int, places: tuple[_Place, ...]
    ) -> None:
        jobs = self.state[_JOBS]
        job = jobs.get(job_key)
        if job is None:
            self._by_age.add(today, _OF_JOB + job_key)
            jobs.put(job_key, _JobRow(day, today, [(day, place) for place in places]))
            return
        if job.arrived_day == today and len(places) == 1 and (day, places[0]) in job.places:
            return
        last_days = {place: last for last, place in job.places}
        for place in places:
            last_days[place] = max(day, last_days.get(place, day))
        latest = sorted(zip(last_days.values(), last_days, strict=True))[-_MAX_PLACES:]
        row = _JobRow(max(day, job.last_day), today, latest)
        if row != job:
            jobs.put(job_key, row)


FACT_HANDLERS = (UsesHandler,)


@lru_cache(maxsize=16_384)
def _place_of(dataset: Dataset) -> _Place:
    return dataset.namespace, table_environment(dataset)


def _with_runs(use: Used, others: Used | _GroupRow) -> Used:
    run_id = use.run_id if use.run_id == others.run_id else ""
    return replace(use, days=_latest_days(use.days, others.days), run_id=run_id)


def _latest_days(some: tuple[int, ...], others: tuple[int, ...]) -> tuple[int, ...]:
    if len(others) == 1 and others[0] > some[-1]:  # a daily job's next day
        return (some + others)[-DAYS_KEPT:]
    return tuple(sorted({*some, *others})[-DAYS_KEPT:])


@lru_cache(maxsize=64)  # a job's uses come together
def _job_key(job: Job) -> bytes:
    return text_key(job.namespace, job.name)


def stored_uses(state: State) -> Iterator[Used]:
    """Every use of every dataset, without the days of its groups."""
    return (row.use for _, row in state[_USES].scan())


def uses_of(state: State, node: Dataset) -> Iterator[Used]:
    """Every use of a node, under any of its raw names."""
    for name_key in name_keys_of(state, node):
        uses = {key: row.use for key, row in state[_USES].scan(name_key)}
        for member_key, digest in state[_GROUPS_OF_USE].scan(name_key):
            if group := state[_GROUPS].get(digest):
                key = member_key.removesuffix(digest)
                uses[key] = _with_runs(uses[key], group)
        yield from (_bound(state, use) for use in uses.values())


def _bound(state: State, use: Used) -> Used:
    """A use has no exact time, so its statement gets the schemas of the end of its last day."""
    if use.statement is None:
        return use
    time_us = (use.days[-1] + 1) * DAY_MS * 1000
    if use.kind == "completed":  # its edge or its read answers for newer schemas
        columns, is_open = columns_used(use.statement, Schemas(state).at(time_us))[use.dataset]
    else:
        columns, is_open = columns_used_at(state, use.statement, use.dataset, time_us)
    return use if is_open else replace(use, columns=columns, statement=None)


def last_day_of(state: State, job: Job) -> int | None:
    """The last day on which a job used any input."""
    row = state[_JOBS].get(_job_key(job))
    return row.last_day if row else None


def last_day_beside(state: State, use: Used) -> int:
    """The last day on which a use's job used any input in the use's environment.

    Where the job has also used another server of the kind, or another environment, only the runs
    on the use's own server are known to be of its environment.
    """
    row = state[_JOBS].get(_job_key(use.job))
    if row is None:
        return use.days[-1]
    own = namespace, environment = _place_of(use.dataset.dataset)
    kind = namespace.partition(":")[0]
    if any(
        other_environment != environment or (other != namespace and other.partition(":")[0] == kind)
        for _, (other, other_environment) in row.places
    ):
        return next((day for day, place in row.places if place == own), use.days[-1])
    return row.last_day
