"""When each partition was last written by a run that completed. Goals use this as evidence."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from streamproc.model.dataset_facts import Wrote
from streamproc.model.datasets import Dataset
from streamproc.stages.graph.dataset_facts import FactHandler
from streamproc.stages.graph.raw_names import name_keys_of
from streamproc.state.keys import after_prefix, text_key, text_parts
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue, expire_rows

_RUNS_KEPT = 4  # more than one, because a late FAIL brings back the write before


class WriteTimes(NamedTuple):
    """When the run of a write ended and began, as event times in microseconds."""

    ended_us: int
    started_us: int


class _Writes(Struct, array_like=True):
    runs: list[tuple[int, bytes]]
    """The event time in microseconds and the digest of the latest few runs, the oldest first."""
    arrived_ms: int
    started: list[tuple[bytes, int]] = []
    """When each of those runs began, where its events tell."""


WRITES = Table("partition-write", _Writes, on_rebuild="merge")
"""By name key, the partition's keys, and its values: the runs that last wrote the partition."""

BY_ARRIVAL = TimerQueue("partition-write-by-arrival", bytes, on_rebuild="merge")
"""The key of each row of `WRITES`, at a time no later than its `arrived_ms`."""


class WritesHandler(FactHandler[Wrote]):
    """Keeps each partition's last writes for `limits.writes`."""

    fact_type = Wrote

    def store(self, fact: Wrote) -> None:
        name_key = self.names.keep_until(fact.dataset, self.now_ms + self.limits.writes.ms)
        time_us = self.now_ms * 1000 if fact.time_us is None else fact.time_us
        rows = self.state[WRITES]
        for partition in fact.partitions:
            keys = [key for key, _ in partition]
            values = [value for _, value in partition]
            row = _prefix(name_key, keys) + text_key(*values)
            writes = rows.get(row)
            if writes is None:
                writes = _Writes([], self.now_ms)
                BY_ARRIVAL.add(self.state, self.now_ms, row, row)
            runs = [(time, run) for time, run in writes.runs if run != fact.run]
            if not fact.undone:
                runs.append((time_us, fact.run))
            runs = sorted(runs)[-_RUNS_KEPT:]
            starts = dict(writes.started)
            if fact.started_us is not None:
                starts[fact.run] = fact.started_us
            started = [(run, starts[run]) for _, run in runs if run in starts]
            rows.put(row, _Writes(runs, self.now_ms, started))

    def expire(self, limit: int) -> bool:
        until_ms = self.now_ms - self.limits.writes.ms
        return expire_rows(
            self.state, WRITES, BY_ARRIVAL, lambda row: row.arrived_ms, until_ms, limit
        )


FACT_HANDLERS = (WritesHandler,)


def writes_between(
    state: State, node: Dataset, keys: list[str], low: tuple[str, ...], high: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], WriteTimes]]:
    """The partitions that have exactly these keys, with values from `low` to `high` inclusive.

    Yields each one's values, and the times of its last write.
    """
    for name_key in name_keys_of(state, node):
        prefix = _prefix(name_key, keys)
        stop = after_prefix(prefix + text_key(*high))
        for row, writes in state[WRITES].scan(prefix, start=prefix + text_key(*low)):
            if row >= stop:
                break
            if writes.runs:
                time_us, run = writes.runs[-1]
                times = WriteTimes(time_us, dict(writes.started).get(run, time_us))
                yield tuple(text_parts(row[len(prefix) :])), times


def partition_keys_of(state: State, node: Dataset) -> Iterator[str]:
    """Each set of partition keys that a node has been written by, as "dt,hour". One seek each."""
    for name_key in name_keys_of(state, node):
        start = name_key
        while row := next(state.keys(WRITES, name_key, start), None):
            keys = text_parts(row[len(name_key) :])[0]
            yield keys
            start = after_prefix(name_key + text_key(keys))


def _prefix(name_key: bytes, keys: list[str]) -> bytes:
    return name_key + text_key(",".join(keys))
