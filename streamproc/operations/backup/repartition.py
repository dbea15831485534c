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
_OWNER_PARTS = 3


def spread(rows: Iterable[tuple[bytes, bytes]], lanes: int) -> Iterator[tuple[int, bytes, bytes]]:
    """The rows of all the old lanes, each with its new lane, and then the agendas' new heads."""
    partitioning = jobs_partitioning()
    heads: dict[tuple[int, bytes], bytes] = {}
    for key, value in rows:
        if key.startswith(_HEADS):
            continue
        table = table_of(key)
        _, prefix, own_key = key.partition(text_key(table))
        partition_by = partitioning.get(declared_name(table))
        if partition_by == "claimant":
            yield _lane_of(own_key, lanes), key, value
        elif partition_by == "time and claimant":
            lane = _lane_of(own_key[_TIME_BYTES:], lanes)
            heads[lane, prefix] = min(own_key, heads.get((lane, prefix), own_key))
            yield lane, key, value
        elif partition_by == "copy":
            yield from ((lane, key, value) for lane in range(lanes))
        else:
            raise StateError(
                f'the export has a jobs table "{table}" that this release does not know; import '
                "it with the release that wrote it"
            )
    for (lane, agenda), head in heads.items():
        yield lane, _HEADS + agenda, msgpack.encode(head)


def _lane_of(key: bytes, lanes: int) -> int:
    rest = key.split(b"\0", _OWNER_PARTS)[_OWNER_PARTS]
    return jobs_partition(key[: len(key) - len(rest)], lanes)
