"""Moving the jobs stage's rows to another number of lanes."""

from collections.abc import Iterable, Iterator
from zlib import crc32

from msgspec import msgpack

from streamproc.state.keys import number_key, text_key
from streamproc.state.store import StateError
from streamproc.state.tables import AGENDA_HEADS, table_of

_BY_OWNER = {
    *("run", "facts", "facts-holders", "slot", "candidate", "claim", "claim-holders"),
    "replaced-rank",
}
_AGENDAS = {"run-by-arrival", "replaced-with-nothing", "slot-by-time"}  # a source may follow a "/"
_IN_EVERY_LANE = {"job-rules", "expiring-source"}
KNOWN_TABLES = _BY_OWNER | _AGENDAS | _IN_EVERY_LANE

_HEADS = text_key(AGENDA_HEADS)
_TIME_BYTES = len(number_key(0))
_OWNER_PARTS = 3


def spread(rows: Iterable[tuple[bytes, bytes]], lanes: int) -> Iterator[tuple[int, bytes, bytes]]:
    """The rows of all the old lanes, each with its new lane, and then the agendas' new heads."""
    heads: dict[tuple[int, bytes], bytes] = {}
    for key, value in rows:
        if key.startswith(_HEADS):
            continue
        table = table_of(key)
        _, prefix, own_key = key.partition(text_key(table))
        if table in _BY_OWNER:
            yield _lane_of(own_key, lanes), key, value
        elif table.partition("/")[0] in _AGENDAS:
            lane = _lane_of(own_key[_TIME_BYTES:], lanes)
            heads[lane, prefix] = min(own_key, heads.get((lane, prefix), own_key))
            yield lane, key, value
        elif table in _IN_EVERY_LANE:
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
    return crc32(key[: len(key) - len(rest)]) % lanes
