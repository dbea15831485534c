"""Reads a record's `sp-*` headers without making an object of each."""

from typing import Final, final

from mypy_extensions import i64

from .records import RawHeaders, read_headers
from .varints import Cursor

ABSENT: Final = -1

PARTITION: Final = b"sp-upstream-partition"
OFFSET: Final = b"sp-upstream-offset"
INDEX: Final = b"sp-upstream-index"
TIME: Final = b"sp-upstream-time"
_TOPIC: Final = b"sp-upstream-topic"
_CLUSTER: Final = b"sp-upstream-cluster"
_EPOCH: Final = b"sp-upstream-epoch"
_CHUNK_ID: Final = b"sp-chunk-id"
_CHUNK_INDEX: Final = b"sp-chunk-index"
_CHUNK_COUNT: Final = b"sp-chunk-count"

# A bit for each, to notice one that is repeated or missing.
_PARTITION_BIT: Final = 1
_OFFSET_BIT: Final = 2
_INDEX_BIT: Final = 4
_TIME_BIT: Final = 8
_TOPIC_BIT: Final = 16
_CLUSTER_BIT: Final = 32
_EPOCH_BIT: Final = 64
_CHUNK_ID_BIT: Final = 128
_CHUNK_INDEX_BIT: Final = 256
_CHUNK_COUNT_BIT: Final = 512
_CHUNK_BITS: Final = 896

_MAX_DIGITS: Final = 18
_MAX_TEXT_BYTES: Final = 255


@final
class Headers:
    """What the headers of the record last scanned say. A number that they lack is `ABSENT`."""

    def __init__(self) -> None:
        self.upstream = b""
        """The headers that name the upstream partition, as encoded. They are not validated."""
        self.has_partition = False
        self.offset: i64 = ABSENT
        self.index: i64 = 0
        self.time: i64 = ABSENT
        self.chunk_id = b""
        self.chunk_index: i64 = ABSENT
        self.chunk_count: i64 = ABSENT
        self.has_others = False
        """Whether any is no position header, and so is not to be forwarded."""
        self._cursor = Cursor(b"")
        self._start: i64 = 0

    def scan(self, cursor: Cursor) -> None:
        """Read the rest of a record. Raises ValueError for any unusual header."""
        self._cursor, self._start = cursor, cursor.at
        self.upstream = b""
        self.index = 0
        self.offset = self.time = self.chunk_index = self.chunk_count = ABSENT
        self.has_others = False
        seen: i64 = 0
        left = cursor.number()
        while left > 0:
            bit = self._read_one(cursor)
            if seen & bit:
                raise ValueError("a header is repeated")
            seen |= bit
            left -= 1
        self.has_partition = seen & _PARTITION_BIT != 0
        if left < 0 or cursor.at != cursor.stop:
            raise ValueError("the record does not end with its headers")
        if seen and not seen & _OFFSET_BIT:
            raise ValueError("there is no offset")
        if seen & _CHUNK_BITS:
            self.has_others = True
            if seen & _CHUNK_BITS != _CHUNK_BITS or self.chunk_index >= self.chunk_count:
                raise ValueError("the chunk headers disagree")

    def decoded(self) -> RawHeaders:
        self._cursor.at = self._start
        return read_headers(self._cursor)

    def of_position(self) -> tuple[i64, bytes]:
        """The number of position headers, and those as encoded."""
        cursor = self._cursor
        cursor.at = self._start
        cursor.number()
        count: i64 = 0
        kept = b""
        while cursor.at < cursor.stop:
            start = cursor.at
            name = cursor.required()
            cursor.skip(cursor.size())
            if name.startswith(b"sp-upstream-"):
                kept += cursor.data[start : cursor.at]
                count += 1
        return count, kept

    def _read_one(self, cursor: Cursor) -> i64:
        """Returns the header's bit, or 0 for another program's."""
        start = cursor.at
        name = cursor.required()
        if name == OFFSET:
            self.offset = _read_digits(cursor)
            return _OFFSET_BIT
        if name == PARTITION:
            return self._add_to_upstream(cursor, start, _PARTITION_BIT)
        if not name.startswith(b"sp-"):
            if not cursor.is_ascii(cursor.at - len(name)):
                raise ValueError("a header's name may not be UTF-8")
            cursor.skip(cursor.size())
            self.has_others = True
            return 0
        if name == TIME:
            self.time = _read_digits(cursor)
            return _TIME_BIT
        if name == INDEX:
            self.index = _read_digits(cursor)
            return _INDEX_BIT
        if name == _EPOCH:
            return self._add_to_upstream(cursor, start, _EPOCH_BIT)
        if name == _TOPIC:
            return self._add_to_upstream(cursor, start, _TOPIC_BIT)
        if name == _CLUSTER:
            return self._add_to_upstream(cursor, start, _CLUSTER_BIT)
        return self._read_of_chunk(cursor, name)

    def _add_to_upstream(self, cursor: Cursor, start: i64, bit: i64) -> i64:
        cursor.skip(cursor.size())
        encoded = cursor.data[start : cursor.at]
        self.upstream = self.upstream + encoded if len(self.upstream) else encoded
        return bit

    def _read_of_chunk(self, cursor: Cursor, name: bytes) -> i64:
        if name == _CHUNK_INDEX:
            self.chunk_index = _read_digits(cursor)
            return _CHUNK_INDEX_BIT
        if name == _CHUNK_COUNT:
            self.chunk_count = _read_digits(cursor)
            return _CHUNK_COUNT_BIT
        if name != _CHUNK_ID:
            raise ValueError("the header is a rare one")
        self.chunk_id = cursor.required()
        if not (0 < len(self.chunk_id) <= _MAX_TEXT_BYTES and self.chunk_id.isascii()):
            raise ValueError("the chunk's id is invalid")
        return _CHUNK_ID_BIT


def _read_digits(cursor: Cursor) -> i64:
    left = cursor.size()
    if not 0 < left <= _MAX_DIGITS:
        raise ValueError("a number is empty or too long")
    value: i64 = 0
    while left > 0:
        digit = cursor.byte() - 48
        if not 0 <= digit <= 9:
            raise ValueError("a number has more than digits")
        value = value * 10 + digit
        left -= 1
    return value
