"""When each partition was last overwritten or removed. Goals disregard the writes before that.

Rows are kept under a dataset's own name, and not under a raw name's key as other facts are. A run
that never completes must not make its datasets known, and a statement may name only a table.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

from msgspec import Struct

from streamproc.model.dataset_facts import Cleared, ClearedBy
from streamproc.model.datasets import Dataset
from streamproc.model.partitions import PartitionValues
from streamproc.model.reports import ANY_NAMESPACE
from streamproc.stages.graph.dataset_facts import FactHandler
from streamproc.stages.graph.raw_names import RAW_NAMES, name_keys_of
from streamproc.state.keys import dataset_key, text_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue, expire_rows

# More than one of each kind, because a run's later event may take its entry back.
_UNFINISHED_KEPT = 32
_ENDED_KEPT = 4


class ClearingRun(Struct, frozen=True, order=True, array_like=True, gc=False):
    """One run that cleared a partition. Its times are event times in microseconds."""

    time_us: int
    started_us: int
    by: ClearedBy
    run: bytes = b""


class _Clearings(Struct, array_like=True, gc=False):
    partition: PartitionValues
    runs: list[ClearingRun]
    """The latest first."""
    arrived_ms: int


_CLEARINGS = Table("partition-clearing", _Clearings, on_rebuild="merge")
"""By dataset, and the partition's keys and values: the runs that last cleared the partition."""

_BY_ARRIVAL = TimerQueue("partition-clearing-by-arrival", bytes, on_rebuild="merge")
"""The key of each row of `_CLEARINGS`, at a time no later than its `arrived_ms`."""


class ClearingsHandler(FactHandler[Cleared]):
    """Keeps each partition's last clearings for `limits.writes`."""

    fact_type = Cleared

    def store(self, fact: Cleared) -> None:
        time_us = self.now_ms * 1000 if fact.time_us is None else fact.time_us
        clearing = ClearingRun(time_us, fact.started_us or time_us, fact.by, fact.run)
        rows = self.state[_CLEARINGS]
        for dataset in fact.dataset.tables or (fact.dataset.dataset,):
            for partition in fact.partitions:
                row = dataset_key(dataset) + _partition_key(partition)
                stored = rows.get(row)
                if stored is None:
                    _BY_ARRIVAL.add(self.state, self.now_ms, row, row)
                runs = [each for each in stored.runs if each.run != fact.run] if stored else []
                if not fact.undone:
                    _add(runs, clearing)
                rows.put(row, _Clearings(partition, runs, self.now_ms))

    def expire(self, limit: int) -> bool:
        until_ms = self.now_ms - self.limits.writes.ms
        return expire_rows(
            self.state, _CLEARINGS, _BY_ARRIVAL, lambda row: row.arrived_ms, until_ms, limit
        )


FACT_HANDLERS = (ClearingsHandler,)


@lru_cache(maxsize=1_024)
def _partition_key(partition: PartitionValues) -> bytes:
    return text_key(*chain.from_iterable(partition))


def _add(runs: list[ClearingRun], new: ClearingRun) -> None:
    """Keep the latest few of each kind, the latest first."""
    runs.insert(0, new)
    if len(runs) > 1 and new.time_us <= runs[1].time_us:
        runs.sort(reverse=True)
    kept = _UNFINISHED_KEPT if new.by == "unfinished run" else _ENDED_KEPT
    if len(runs) > kept:
        of_kind = [index for index, each in enumerate(runs) if each.by == new.by]
        if len(of_kind) > kept:
            del runs[of_kind[-1]]


def clearings_of(state: State, node: Dataset) -> Iterator[tuple[PartitionValues, ClearingRun]]:
    """The latest clearing of each kind, for each partition under each of the node's names."""
    names = {node}
    for name_key in name_keys_of(state, node):
        if raw := state[RAW_NAMES].get(name_key):
            names.update((raw.ref.dataset, *raw.ref.tables))
    # A statement may leave out its table's catalog and database.
    for parts in [name.name.lower().split(".") for name in names]:
        names.update(Dataset(ANY_NAMESPACE, ".".join(parts[n:])) for n in range(len(parts)))
    for name in sorted(names):
        for _, stored in state[_CLEARINGS].scan(dataset_key(name)):
            for each in {run.by: run for run in reversed(stored.runs)}.values():
                yield stored.partition, each
