"""The records inside Kafka's record batches, of format 2.

A record's body is its key, value and headers, as encoded. It can move to another batch unchanged.
"""

from typing import Final, final

from mypy_extensions import i64

from .varints import Cursor, varint

RawHeaders = list[tuple[bytes, bytes | None]]

_MAX_OFFSET_DELTA: Final = 2**31
_NULL: Final = b"\1"
_NO_ATTRIBUTES_OR_TIME_DELTA: Final = b"\0\0"
_MAX_FRAMING_BYTES: Final = 10


@final
class Records:
    """Steps through the records of one batch, which lie in `data` from `start` up to `stop`."""

    def __init__(
        self, data: bytes, start: i64, stop: i64, base_offset: i64, time: int, has_own_times: bool
    ) -> None:
        self.cursor = Cursor(data)
        """After `advance`, it spans the record's body."""
        self.offset: i64 = -1
        self.start = start
        """Where the record begins."""
        self.body_start = start
        self._next = start
        self._stop = stop
        self._base_offset = base_offset
        self._time = time
        self._has_own_times = has_own_times
        self._time_delta: i64 = 0

    def advance(self) -> bool:
        """Move to the next record, if there is one."""
        cursor = self.cursor
        self.start = self._next
        if self.start >= self._stop:
            return False
        cursor.at, cursor.stop = self.start, self._stop
        size = cursor.size()
        cursor.stop = self._next = cursor.at + size
        cursor.number()  # unused attributes
        self._time_delta = cursor.number()
        delta = cursor.number()
        if not 0 <= delta < _MAX_OFFSET_DELTA:
            raise ValueError("a record's offset is outside its batch")
        self.offset = self._base_offset + delta
        self.body_start = cursor.at
        return True

    def skip(self, count: i64) -> None:
        while count > 0 and self.advance():
            count -= 1

    def timestamp(self) -> int:
        return self._time + int(self._time_delta) if self._has_own_times else self._time

    def body(self) -> bytes:
        return self.cursor.data[self.body_start : self._next]

    def body_with(self, headers_at: i64, count: i64, headers: bytes) -> bytes:
        """The body with other headers. Its value is copied only once."""
        before = memoryview(self.cursor.data)[self.body_start : headers_at]
        return b"".join([before, varint(count), headers])


def decode_body(body: bytes) -> tuple[bytes | None, bytes | None, RawHeaders]:
    cursor = Cursor(body)
    key = cursor.nullable()
    value = cursor.nullable()
    headers = read_headers(cursor)
    if cursor.at != cursor.stop:
        raise ValueError("a record goes on after its headers")
    return key, value, headers


def read_headers(cursor: Cursor) -> RawHeaders:
    headers: RawHeaders = []
    count = cursor.number()
    if count < 0:
        raise ValueError("a record's number of headers is negative")
    while count > 0:
        name = cursor.required()
        headers.append((name, cursor.nullable()))
        count -= 1
    return headers


def encode_body(key: bytes | None, value: bytes | None, count: i64, headers: bytes) -> bytes:
    """`headers` is what `encode_headers` gives for `count` of them."""
    return b"".join(
        [_size_of(key), key or b"", _size_of(value), value or b"", varint(count), headers]
    )


def encode_headers(headers: RawHeaders) -> bytes:
    parts: list[bytes] = []
    for name, value in headers:
        parts += [_size_of(name), name, _size_of(value), value or b""]
    return b"".join(parts)


def pack(bodies: list[bytes], start: i64, max_bytes: i64) -> tuple[int, bytes]:
    """Make one batch's records of the bodies from `start` on. Returns their count and bytes."""
    parts: list[bytes] = []
    count: i64 = 0
    total: i64 = 0
    available: i64 = len(bodies) - start
    while count < available:
        body = bodies[start + count]
        size: i64 = len(body)
        total += size + _MAX_FRAMING_BYTES
        if count and total > max_bytes:
            break
        delta = varint(count)
        parts.append(varint(len(_NO_ATTRIBUTES_OR_TIME_DELTA) + len(delta) + size))
        parts.append(_NO_ATTRIBUTES_OR_TIME_DELTA)
        parts.append(delta)
        parts.append(body)
        count += 1
    return count, b"".join(parts)


def _size_of(field: bytes | None) -> bytes:
    return _NULL if field is None else varint(len(field))
