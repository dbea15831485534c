"""Moving the jobs stage's rows to another number of lanes."""

from collections.abc import Iterable, Iterator

from msgspec import msgpack

from streamproc.model.lanes import jobs_partition
from streamproc.operations.tables import jobs_partitioning
from streamproc.state.keys import number_key, text_key
from streamproc.state.store import StateError
from streamproc.state.tables import TIMER_HEADS, declared_name, table_of

_HEADS = text_key(TIMER_HEADS)
_TIME_BYTES = len(number_key(0))
_CLAIMANT_PARTS = 3


def repartition(
    rows: Iterable[tuple[bytes, bytes]], lanes: int
) -> Iterator[tuple[int, bytes, bytes]]:
    """Take the rows of all old jobs lanes, and yield each with its lane among `lanes` new ones.

    A timer queue's head names its earliest key in one lane. So the old heads are dropped, and new
    ones are yielded at the end.
    """
    partitioning = jobs_partitioning()
    heads: dict[tuple[int, bytes], bytes] = {}
    for key, value in rows:
        if key.startswith(_HEADS):
            continue
        table = table_of(key)
        _, prefix, own_key = key.partition(text_key(table))
        partition_by = partitioning.get(declared_name(table))
        if partition_by == "claimant":
            yield _lane_of(table, own_key, lanes), key, value
        elif partition_by == "time and claimant":
            lane = _lane_of(table, own_key[_TIME_BYTES:], lanes)
            heads[lane, prefix] = min(own_key, heads.get((lane, prefix), own_key))
            yield lane, key, value
        elif partition_by == "copy":
            yield from ((lane, key, value) for lane in range(lanes))
        else:
            raise StateError(
                f'the export has a jobs table "{table}" that this release does not know; import '
                "it with the release that wrote it"
            )
    for (lane, queue), head in heads.items():
        yield lane, _HEADS + queue, msgpack.encode(head)


def _lane_of(table: str, key: bytes, lanes: int) -> int:
    """Find the lane of a key that begins with a claimant, which is three NUL-ended texts."""
    *claimant, rest = key.split(b"\0", _CLAIMANT_PARTS)
    if len(claimant) < _CLAIMANT_PARTS:
        raise StateError(f'a key of the jobs table "{table}" does not begin with a claimant')
    return jobs_partition(key[: len(key) - len(rest)], lanes)
