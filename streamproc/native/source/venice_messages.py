"""Decodes the puts and deletes of Venice's envelope, in its versions 11 to 14."""

from typing import Final, final

from mypy_extensions import i64

from .headers import ABSENT
from .varints import Cursor

CHUNK_SCHEMA_ID: Final = -10
MANIFEST_SCHEMA_ID: Final = -20

_MAGIC: Final = 23
_GUID_BYTES: Final = 16
_METADATA_VERSION: Final = 1


@final
class Message:
    """The message that was decoded last."""

    def __init__(self) -> None:
        self.value: bytes | None = None
        """None for a delete."""
        self.schema_id: i64 = 0
        self.has_metadata = False
        self.time: i64 = 0
        self.footer_offset: i64 = ABSENT
        self.footer_cluster: i64 = 0
        self.footer_time: i64 = ABSENT
        self._cursor = Cursor(b"")

    def decode(self, data: bytes, start: i64, stop: i64) -> None:
        """Raises ValueError for any other kind of message, as for an invalid one."""
        cursor = self._cursor
        cursor.point_at(data, start, stop)
        magic = cursor.byte()
        version = cursor.byte()
        message_type = cursor.number()
        cursor.skip(_GUID_BYTES)
        cursor.number()  # the segment
        cursor.number()  # the sequence number
        self.time = cursor.number()
        cursor.number()  # the logical time
        branch = cursor.number()
        if magic != _MAGIC or not 11 <= version <= 14:
            raise ValueError("it is no envelope of a usual version")
        if message_type == 0 and branch == 0:
            self.value = cursor.required()
        elif message_type == 1 and branch == 2:
            self.value = None
        else:
            raise ValueError("it is no put or delete")
        self.schema_id = cursor.number()
        is_known = cursor.number() == _METADATA_VERSION or self.schema_id == CHUNK_SCHEMA_ID
        self.has_metadata = _skip_bytes(cursor) > 0 and is_known
        self._decode_footer(cursor, version)
        if cursor.at != stop:
            raise ValueError("the envelope goes on after its footer")

    def _decode_footer(self, cursor: Cursor, version: i64) -> None:
        self.footer_offset = self.footer_time = ABSENT
        branch = cursor.number()
        if branch == 0:
            return
        host_bytes = _skip_bytes(cursor)
        if branch != 1 or not cursor.is_ascii(cursor.at - host_bytes):
            raise ValueError("the footer is unusual")
        offset = cursor.number()
        if offset >= 0:
            self.footer_offset = offset
        self.footer_cluster = cursor.number()
        if version >= 12:
            _skip_bytes(cursor)  # the position, in another form
            cursor.number()  # the leader's term
        if version >= 14:
            time = cursor.number()
            if time >= 0:
                self.footer_time = time


@final
class Manifest:
    """The list of a large value's chunks. Raises ValueError unless it is written the usual way."""

    def __init__(self, data: bytes) -> None:
        cursor = Cursor(data)
        self.keys: list[bytes] = []
        left = cursor.number()
        while left > 0:
            self.keys.append(cursor.required())
            left -= 1
        is_one_block = len(self.keys) > 0 and cursor.number() == 0
        self.schema_id = cursor.number()
        self.size = cursor.number()
        if not is_one_block or cursor.at != cursor.stop or len(set(self.keys)) < len(self.keys):
            raise ValueError("the manifest is unusual")


def _skip_bytes(cursor: Cursor) -> i64:
    size = cursor.size()
    if size < 0:
        raise ValueError("a length is negative")
    cursor.skip(size)
    return size
