"""The ordinary records of Venice's envelope: puts, deletes, chunks and manifests."""

from collections.abc import Callable
from hashlib import md5
from typing import Final, final

from mypy_extensions import i64

from .filter import MAX_KEY_BYTES, Chunk, Filter
from .headers import ABSENT, INDEX, OFFSET, TIME
from .partitioning import remainder
from .records import RawHeaders, Records, encode_body
from .varints import varint
from .venice_messages import CHUNK_SCHEMA_ID, MANIFEST_SCHEMA_ID, Manifest, Message
from .watermark import AT_WATERMARK, NEW, REPLAY, Watermark

_NOT_A_CHUNK: Final = b"\x02\x00"
_OFFSET_NAME: Final = varint(len(OFFSET)) + OFFSET
_INDEX_NAME: Final = varint(len(INDEX)) + INDEX
_TIME_NAME: Final = varint(len(TIME)) + TIME
_EMPTY_MD5: Final = md5(usedforsecurity=False)  # copying one is cheaper than making one

Convert = Callable[[bytes, bytes | None, int], tuple[bytes, bytes | None]]
"""Turns a key and a stored value with its schema id into JSON, or raises ValueError."""


@final
class VeniceFilter(Filter):
    """Its attributes say what is ordinary at this point of a version's topic.

    `digest_of` makes the digests by which the state knows keys.
    """

    def __init__(self, digest_of: Callable[[bytes], bytes], partition: int, max_bytes: int) -> None:
        super().__init__()
        self.load: Callable[[RawHeaders, int, int, int], Watermark | None] | None = None
        """Gives the watermark for a record's headers, RT partition, footer's cluster and offset."""
        self._digest_of = digest_of
        self._partition: i64 = partition
        self._max_bytes: i64 = min(max_bytes, 2**62)
        self._message = Message()
        self._chunks: dict[bytes, Chunk] = {}
        self._key_hash = b""

        # `Version` describes these.
        self.last_offset: i64 = 0
        self.last_stated: i64 = ABSENT
        self.high_time: i64 = 0

        self.in_push = False
        self.footers_count = False
        self.footers_are_ignored = False
        self.takes_chunks = False
        self.takes_unpositioned = False
        self.ignores_metadata = False

        self.rt_partitions: i64 = 0
        """Their number, if keys have Venice's default partitioner."""
        self.is_partitioned_like_rt = False
        self.view_partitions: i64 = 0
        """For a view: a key that is not where this count puts it, or is `ranked`, is unusual."""
        self.ranked: set[bytes] = set()

        self.is_chunked = False
        self.strip_suffix: Callable[[bytes], bytes] | None = None
        """Takes the place of `is_chunked` where that is unknown."""
        self.convert: Convert | None = None
        self.has_history: Callable[[bytes], bool] | None = None
        """Whether the state has rows on a key. None if it has none on any."""
        self.is_buffered: Callable[[bytes], bool] | None = None
        """Whether the state has a chunk of this key. None if it has no chunks."""

    def take(self, records: Records) -> bool:
        cursor, headers, message = records.cursor, self.headers, self._message
        key_size = cursor.size()
        if key_size < 1 or cursor.byte() != 0 or records.offset <= self.last_offset:
            return False
        key = cursor.take(key_size - 1)
        size = cursor.size()
        message.decode(cursor.data, cursor.at, cursor.at + size)
        cursor.skip(size)
        headers.scan(cursor)

        is_stated = headers.offset != ABSENT
        if not is_stated and message.footer_offset != ABSENT and not self.footers_are_ignored:
            if not self.footers_count:
                return False
            is_stated = True
        if message.schema_id == CHUNK_SCHEMA_ID:
            is_taken = self._take_chunk(records, key)
        else:
            is_taken = self._take_write(records, self._user_key(key), is_stated)
        if is_taken:
            self.last_offset = records.offset
            if message.time > self.high_time:
                self.high_time = message.time
            if is_stated and self.in_push:
                self.last_stated = records.offset
        return is_taken

    def release_chunks(self) -> list[Chunk]:
        chunks = list(self._chunks.values())
        self._chunks.clear()
        return chunks

    def _user_key(self, key: bytes) -> bytes:
        if self.strip_suffix is not None:
            return self.strip_suffix(key)
        if not self.is_chunked:
            return key
        if not key.endswith(_NOT_A_CHUNK):
            raise ValueError("the key lacks its suffix")
        return key[: len(key) - len(_NOT_A_CHUNK)]

    def _take_chunk(self, records: Records, key: bytes) -> bool:
        value = self._message.value
        if not self.takes_chunks or not value or key in self._chunks:
            return False
        if self.is_buffered is not None and self.is_buffered(key):
            return False
        self._chunks[key] = Chunk(len(self.offsets) - 1, records, key, value)
        return True

    def _take_write(self, records: Records, key: bytes, is_stated: bool) -> bool:
        """Handle a put, a delete or a manifest."""
        message = self._message
        if self.has_history is not None and self.has_history(key):
            return False
        self._key_hash = b""
        value = message.value
        if value is None or message.schema_id != MANIFEST_SCHEMA_ID:
            return self._judge(records, key, value, message.schema_id, is_stated, records.offset)

        manifest = Manifest(value)
        chunks = [self._chunks[each] for each in manifest.keys if each in self._chunks]
        if len(chunks) < len(manifest.keys) or message.has_metadata:
            return False
        whole = b"".join([chunk.value for chunk in chunks])
        if len(whole) != manifest.size or manifest.size > self._max_bytes:
            return False
        read_from = min([chunk.offset for chunk in chunks])
        if not self._judge(records, key, whole, manifest.schema_id, is_stated, read_from):
            return False
        for chunk in chunks:
            del self._chunks[chunk.key]
        self.joined.append((chunks, records.offset))
        return True

    def _judge(
        self,
        records: Records,
        key: bytes,
        value: bytes | None,
        schema_id: i64,
        is_stated: bool,
        read_from: i64,
    ) -> bool:
        headers, message = self.headers, self._message
        if not is_stated:
            return self._take_unpositioned(records, key, value, schema_id)
        watermark = self._watermark_of(records, key)
        if watermark is None:
            return False
        offset, index, time = headers.offset, headers.index, headers.time
        if offset == ABSENT:
            offset, time = message.footer_offset, message.footer_time
        stored = b"" if value is None else value

        verdict = watermark.judge(offset, index, time)
        if verdict == NEW:
            count = watermark.forwarded_count + 1
            encoded = watermark.forwarded_before + _header(_OFFSET_NAME, offset)
            encoded += watermark.forwarded_after
            if index != 0:
                count, encoded = count + 1, encoded + _header(_INDEX_NAME, index)
            if time != ABSENT:
                count, encoded = count + 1, encoded + _header(_TIME_NAME, time)
            if not self._forward(records, key, value, schema_id, count, encoded):
                return False
            watermark.raise_to(offset, index, time, records.offset)
            watermark.set_record(key, stored, 0, len(stored))
            if time == ABSENT:  # its replay may have a time, later than any seen
                watermark.latest_time = ABSENT
            return True
        if verdict == AT_WATERMARK:
            is_its_key = watermark.is_raised or self._digest_of(key) == watermark.key_digest
            if not (is_its_key and watermark.was_set_by(key, stored)):
                return False
        elif verdict != REPLAY:
            return False
        watermark.drop(offset, records.offset, read_from, key, stored)
        return True

    def _take_unpositioned(
        self, records: Records, key: bytes, value: bytes | None, schema_id: i64
    ) -> bool:
        if not self.takes_unpositioned or (self.in_push and self.last_stated != ABSENT):
            return False
        if self._message.has_metadata and not self.ignores_metadata:
            return False
        if not self._forward(records, key, value, schema_id, 0, b""):
            return False
        self.unfiltered += 1
        return True

    def _watermark_of(self, records: Records, key: bytes) -> Watermark | None:
        headers = self.headers
        partition: i64 = ABSENT
        if not headers.has_partition:
            if self.rt_partitions > 0:
                partition = remainder(self._hash_of(key), self.rt_partitions)
            elif self.is_partitioned_like_rt:
                partition = self._partition
            else:
                return None
        cluster = self._message.footer_cluster
        # A varint of a negative number begins no header, so it cannot be taken for one.
        named_by = headers.upstream if headers.offset != ABSENT else b"\1" + varint(cluster)
        name = named_by + varint(partition)
        watermark = self.watermarks.get(name)
        if watermark is None:
            assert self.load is not None
            watermark = self.load(headers.decoded(), partition, cluster, records.offset)
            if watermark is not None:
                self.watermarks[name] = watermark
        return watermark

    def _forward(
        self,
        records: Records,
        key: bytes,
        value: bytes | None,
        schema_id: i64,
        header_count: i64,
        headers: bytes,
    ) -> bool:
        if self.view_partitions > 0:
            hashed = self._hash_of(key)
            if remainder(hashed, self.view_partitions) != self._partition or hashed in self.ranked:
                return False
        assert self.convert is not None
        json_key, json_value = self.convert(key, value, schema_id)
        if len(json_key) > MAX_KEY_BYTES:
            return False
        self.keep(records, encode_body(json_key, json_value, header_count, headers))
        return True

    def _hash_of(self, key: bytes) -> bytes:
        if len(self._key_hash) == 0:
            hasher = _EMPTY_MD5.copy()
            hasher.update(key)
            self._key_hash = hasher.digest()
        return self._key_hash


def _header(encoded_name: bytes, number: i64) -> bytes:
    digits = str(number).encode()
    return encoded_name + varint(len(digits)) + digits
