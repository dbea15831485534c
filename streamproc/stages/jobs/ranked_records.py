"""Puts in order the writes of Venice keys that move between a view's partitions."""

from collections.abc import Iterable

from streamproc.model.digests import digest_of
from streamproc.model.messages import Ranked
from streamproc.model.records import Record
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

_LAST_WRITES = Table(
    "ranked-last-write", tuple[bytes, int, bool], on_rebuild="clear", partition_by="claimant"
)
"""By claimant and key: the highest rank, the partition of the last write, and if that deleted."""

_DELETES = TimerQueue(
    "ranked-delete", tuple[bytes, bytes], on_rebuild="clear", partition_by="claimant"
)
"""By arrival: the row and the rank of each delete."""


def records_in_order(state: State, messages: Iterable[Ranked], now_ms: int) -> list[Record]:
    """Leave out each write that is older than one of its key from another partition.

    Within a partition the log is the order, whatever the producers' clocks say.
    """
    last_writes = state[_LAST_WRITES]
    records = []
    for message in messages:
        record = message.record
        row = message.claimant + digest_of(record.key)
        rank, partition, _ = last_writes.get(row) or (b"", record.partition, False)
        if message.rank >= rank or partition == record.partition:
            rank = max(rank, message.rank)
            last_writes.put(row, (rank, record.partition, record.value is None))
            if record.value is None:
                _DELETES.add(state, now_ms, row, (row, rank))
            records.append(record)
    return records


def forget_deletes(state: State, until_ms: int, limit: int) -> bool:
    """Forget the keys that have stayed deleted since then. True if more may be due."""
    due = _DELETES.take(state, until_ms, limit)
    for row, rank in due:
        last = state[_LAST_WRITES].get(row)
        if last and last[0] == rank and last[2]:
            state[_LAST_WRITES].delete(row)
    return len(due) == limit
