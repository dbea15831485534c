"""The ordinary records of the plain envelope."""

from collections.abc import Callable
from typing import final

from mypy_extensions import i64

from .filter import MAX_KEY_BYTES, Chunk, Filter
from .headers import ABSENT, Headers
from .records import RawHeaders, Records, encode_body
from .watermark import AT_WATERMARK, NEW, REPLAY, Watermark


@final
class _Attempt:
    """A new record's first chunks, which came in order. Its watermark is not yet raised."""

    def __init__(self, headers: Headers) -> None:
        self.id = headers.chunk_id
        self.count = headers.chunk_count
        self.offset = headers.offset
        self.index = headers.index
        self.time = headers.time
        self.chunks: list[Chunk] = []
        self.size: i64 = 0

    def continues_with(self, headers: Headers) -> bool:
        return (
            headers.chunk_index == len(self.chunks)
            and headers.chunk_count == self.count
            and headers.chunk_id == self.id
            and headers.offset == self.offset
            and headers.index == self.index
        )


@final
class PlainFilter(Filter):
    """It takes values of up to `max_bytes`, whole or joined."""

    def __init__(self, max_bytes: int) -> None:
        super().__init__()
        self.load: Callable[[RawHeaders, int], Watermark | None] | None = None
        """Gives the watermark for a record's headers and offset, or None if that is unusual."""
        self._max_bytes: i64 = min(max_bytes, 2**62)
        self._attempts: dict[Watermark, _Attempt] = {}

    def take(self, records: Records) -> bool:
        cursor, headers = records.cursor, self.headers
        key = cursor.nullable()
        value_size = cursor.size()
        value_at = cursor.at
        cursor.skip(value_size)
        headers_at = cursor.at
        headers.scan(cursor)
        key_bytes = b"" if key is None else key
        if len(key_bytes) > MAX_KEY_BYTES or value_size > self._max_bytes:
            return False
        if headers.offset == ABSENT:
            self._forward(records, headers_at)
            self.unfiltered += 1
            return True

        watermark = self.watermarks.get(headers.upstream)
        if watermark is None:
            assert self.load is not None
            watermark = self.load(headers.decoded(), records.offset)
            if watermark is None:
                return False
            self.watermarks[headers.upstream] = watermark
        if headers.chunk_count != ABSENT:
            return self._take_chunk(records, watermark, key, cursor.data[value_at:headers_at])
        if len(self._attempts) and watermark in self._attempts:
            return False

        offset, at = headers.offset, records.offset
        verdict = watermark.judge(offset, headers.index, headers.time)
        if verdict == NEW:
            watermark.raise_to(offset, headers.index, headers.time, at)
            watermark.set_record(key_bytes, cursor.data, value_at, headers_at)
            self._forward(records, headers_at)
            return True
        value = cursor.data[value_at:headers_at]
        if verdict == REPLAY or (
            verdict == AT_WATERMARK and watermark.was_set_by(key_bytes, value)
        ):
            watermark.drop(offset, at, at, key_bytes, value)
            return True
        return False

    def release_chunks(self) -> list[Chunk]:
        chunks = [chunk for attempt in self._attempts.values() for chunk in attempt.chunks]
        self._attempts.clear()
        return chunks

    def _forward(self, records: Records, headers_at: i64) -> None:
        if self.headers.has_others:
            count, kept = self.headers.of_position()
            self.keep(records, records.body_with(headers_at, count, kept))
        else:
            self.keep(records, records.body())

    def _take_chunk(
        self, records: Records, watermark: Watermark, key: bytes | None, value: bytes
    ) -> bool:
        headers = self.headers
        attempt = self._attempts.get(watermark)
        if attempt is None:
            is_new = watermark.judge(headers.offset, headers.index, headers.time) == NEW
            if not is_new or headers.chunk_count < 2 or headers.offset <= watermark.last_suspect:
                return False
            attempt = _Attempt(headers)
        if not attempt.continues_with(headers) or attempt.size + len(value) > self._max_bytes:
            return False
        if headers.chunk_index + 1 < attempt.count:
            attempt.chunks.append(Chunk(len(self.offsets) - 1, records, headers.upstream, value))
            attempt.size += len(value)
            self._attempts[watermark] = attempt
            return True
        del self._attempts[watermark]
        whole = b"".join([*[chunk.value for chunk in attempt.chunks], value])
        first = attempt.chunks[0].offset
        watermark.raise_to(attempt.offset, attempt.index, attempt.time, first)
        watermark.set_record(key or b"", whole, 0, len(whole))
        self.joined.append((attempt.chunks, records.offset))
        count, kept = headers.of_position()
        self.keep(records, encode_body(key, whole, count, kept))
        return True
