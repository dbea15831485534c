"""streamproc's own position and chunk headers, and the splitting of a large value into chunks."""

from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from streamproc.model.records import MAX_MESSAGE_BYTES, BadRecord, Headers

PARTITION = "sp-upstream-partition"
OFFSET = "sp-upstream-offset"
TOPIC = "sp-upstream-topic"
CLUSTER = "sp-upstream-cluster"
EPOCH = "sp-upstream-epoch"
INDEX = "sp-upstream-index"
TIME = "sp-upstream-time"
POSITION_HEADERS = frozenset({PARTITION, OFFSET, TOPIC, CLUSTER, EPOCH, INDEX, TIME})

CHUNK_PREFIX = "sp-chunk-"
CHUNK_ID = "sp-chunk-id"
CHUNK_INDEX = "sp-chunk-index"
CHUNK_COUNT = "sp-chunk-count"
CHUNK_HEADERS = frozenset({CHUNK_ID, CHUNK_INDEX, CHUNK_COUNT})

_MAX_TEXT_BYTES = 255
_MAX_DIGITS = 18
_FRAMING_BYTES = 1024  # the chunk headers, and Kafka's own lengths and batch header
_UNKNOWN = frozenset({None, b"-1"})  # what Kafka's clients say of an offset, partition or time

MIN_CHUNK_BYTES = 64 * 1024
"""There is always room for so much of a value, or else the record is refused."""

HeaderMap = dict[str, bytes | None]


class Upstream(Struct, frozen=True, order=True, array_like=True, gc=False, cache_hash=True):
    """One partition of the topic that records were copied from. Offsets compare only within it."""

    topic: str
    cluster: str
    epoch: str
    """A producer changes it when the topic is recreated, so that its watermarks start anew."""
    partition: int


class Position(Struct, frozen=True, array_like=True, gc=False):
    """Where a record was in the upstream topic from which it was copied."""

    upstream: Upstream
    offset: int
    index: int = 0
    """Numbers several records that were made from one upstream record."""
    time_ms: int | None = None
    """The upstream record's time, by which a recreated upstream is noticed."""


class ChunkHeader(Struct, frozen=True, gc=False):
    """Says that a message is chunk `index` of `count`, in the sending of a record called `id`."""

    id: str
    index: int
    count: int


def read_position(headers: HeaderMap) -> Position | None:
    """Read a message's position. None unless it states both a partition and an offset."""
    get = headers.get
    partition = get(PARTITION)
    if partition in _UNKNOWN or get(OFFSET) in _UNKNOWN:
        return None
    return position_in(headers, _stated_upstream(partition, get(TOPIC), get(CLUSTER), get(EPOCH)))


@lru_cache(maxsize=4096)
def _stated_upstream(*values: bytes | None) -> Upstream:
    headers = dict(zip((PARTITION, TOPIC, CLUSTER, EPOCH), values, strict=True))
    return read_upstream(headers, read_number(headers, PARTITION))


def position_in(headers: HeaderMap, upstream: Upstream) -> Position:
    """Read the offset, index and time of a message whose upstream is already known."""
    return Position(
        upstream,
        read_number(headers, OFFSET),
        read_number(headers, INDEX) if INDEX in headers else 0,
        None if headers.get(TIME) in _UNKNOWN else read_number(headers, TIME),
    )


def read_upstream(headers: HeaderMap, partition: int) -> Upstream:
    return Upstream(
        _text(headers, TOPIC, ""),
        _text(headers, CLUSTER, "0"),
        _text(headers, EPOCH, "0"),
        partition,
    )


def read_chunk_header(headers: HeaderMap) -> ChunkHeader | None:
    if CHUNK_ID not in headers and CHUNK_INDEX not in headers and CHUNK_COUNT not in headers:
        return None
    chunk_id = _text(headers, CHUNK_ID, "")
    if not chunk_id:
        raise BadRecord("invalid header", f"{CHUNK_ID} is missing")
    index = read_number(headers, CHUNK_INDEX)
    count = read_number(headers, CHUNK_COUNT)
    if index >= count:
        raise BadRecord(
            "invalid header", f"{CHUNK_INDEX} {index} is not below {CHUNK_COUNT} {count}"
        )
    return ChunkHeader(chunk_id, index, count)


def read_number(headers: HeaderMap, name: str) -> int:
    value = headers.get(name)
    if value is None:
        raise BadRecord("invalid header", f"{name} is missing")
    if not value.isdigit() or len(value) > _MAX_DIGITS:
        raise BadRecord("invalid header", f"{name} must be 1 to {_MAX_DIGITS} ASCII digits")
    return int(value)


def position_headers(position: Position) -> list[tuple[str, bytes]]:
    """The headers that state a position, leaving out those that are at their default."""
    upstream = position.upstream
    stated = (
        (PARTITION, upstream.partition, None),
        (OFFSET, position.offset, None),
        (TOPIC, upstream.topic, ""),
        (CLUSTER, upstream.cluster, "0"),
        (EPOCH, upstream.epoch, "0"),
        (INDEX, position.index, 0),
        (TIME, position.time_ms, None),
    )
    return [(name, str(value).encode()) for name, value, default in stated if value != default]


def without_chunk_headers(headers: Headers) -> Headers:
    return [header for header in headers if not header[0].startswith(CHUNK_PREFIX)]


def room_for_value(key: bytes | None, headers: Headers) -> int:
    """How many bytes of a value fit in one Kafka message beside this key and these headers."""
    header_bytes = sum(len(name.encode()) + len(value or b"") + 10 for name, value in headers)
    room = MAX_MESSAGE_BYTES - _FRAMING_BYTES - len(key or b"") - header_bytes
    if room < MIN_CHUNK_BYTES:
        raise BadRecord(
            "too large", f"its key and headers nearly fill a message of {MAX_MESSAGE_BYTES:,} bytes"
        )
    return room


def split_into_chunks(
    key: bytes | None, value: bytes | None, headers: Headers, chunk_id: str
) -> Iterator[tuple[bytes | None, Headers]]:
    """The values and headers of the messages that carry one record: itself, if it fits."""
    room = room_for_value(key, headers)
    if value is None or len(value) <= room:
        yield value, headers
        return
    starts = range(0, len(value), room)
    for index, start in enumerate(starts):
        chunk = [
            (CHUNK_ID, chunk_id.encode()),
            (CHUNK_INDEX, b"%d" % index),
            (CHUNK_COUNT, b"%d" % len(starts)),
        ]
        yield value[start : start + room], [*headers, *chunk]


def is_stated(headers: HeaderMap, name: str) -> bool:
    """Say whether a numeric header is present, and is not the -1 that means unknown."""
    return headers.get(name) not in _UNKNOWN


def _text(headers: HeaderMap, name: str, default: str) -> str:
    value = headers.get(name)
    if not value:
        return default
    if not value.isascii() or len(value) > _MAX_TEXT_BYTES:
        raise BadRecord(
            "invalid header", f"{name} must be up to {_MAX_TEXT_BYTES} ASCII characters"
        )
    return value.decode()
