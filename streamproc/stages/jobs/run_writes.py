"""What a run of several events has written, overwritten and removed, as facts for the graph."""

from msgspec import Struct, field

from streamproc.model.digests import digest_of
from streamproc.model.reports import Partition
from streamproc.stages.jobs.cleared_partitions import (
    ClearedPartitions,
    Clearing,
    merged_clearings,
)
from streamproc.state.tables import State, Table

_PARTITIONS_IN_RUN = 1_000
_MAX_MORE_PARTITIONS = 500_000

_MORE_PARTITIONS = Table(
    "run-partition", Partition, large=True, on_rebuild="clear", partition_by="claimant"
)
"""By run key and digest: the partitions that do not fit in a run's row, which each event writes."""


class RunWrites(Struct, array_like=True, gc=False):
    """What all of a run's events, failures included, say about the data that it changes."""

    clearings: list[Clearing] = field(default_factory=list)
    cleared: ClearedPartitions = field(default_factory=list)
    """What the graph was told of, so that a later event can take it back."""
    last_us: int | None = None
    """The time of its latest event."""
    more_partitions: int = 0
    """The number of its rows in `_MORE_PARTITIONS`."""

    def add(self, clearings: list[Clearing], time_us: int | None) -> None:
        if time_us is not None and (self.last_us is None or time_us > self.last_us):
            self.last_us = time_us
        if clearings and clearings != self.clearings:
            self.clearings = merged_clearings(self.clearings, clearings)

    def keep_partitions(self, state: State, key: bytes, named: set[Partition]) -> list[Partition]:
        """Return those that belong in the run's row, and store the others."""
        in_order = sorted(named)
        rows = state[_MORE_PARTITIONS]
        for partition in in_order[:-_PARTITIONS_IN_RUN]:
            row = key + digest_of(partition)
            if self.more_partitions < _MAX_MORE_PARTITIONS and rows.get(row) is None:
                rows.put(row, partition)
                self.more_partitions += 1
        return in_order[-_PARTITIONS_IN_RUN:]

    def other_partitions(self, state: State, key: bytes) -> list[Partition]:
        """Those that `keep_partitions` stored."""
        if not self.more_partitions:
            return []
        return [partition for _, partition in state[_MORE_PARTITIONS].scan(key)]

    def forget(self, state: State, key: bytes) -> None:
        for partition in self.other_partitions(state, key):
            state[_MORE_PARTITIONS].delete(key + digest_of(partition))
