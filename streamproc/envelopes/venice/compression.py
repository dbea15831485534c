"""Decompression of a whole value, which stops at the event limit."""

import zlib
from functools import lru_cache

import zstandard

from streamproc.model.records import BadRecord

# Venice's numbers for its compression strategies.
_NONE = 0
_GZIP = 1
_ZSTD = 3
_GZIP_MAGIC = b"\x1f\x8b\x08"
_GZIP_WBITS = 16 + zlib.MAX_WBITS

# zstd takes no bound on its output, so it gets its input in steps: 4 bytes can become 128 KiB.
_ZSTD_MAX_RATIO = 32 * 1024
_ZSTD_MIN_STEP_BYTES = 16
_ZSTD_USUAL_WINDOW_BYTES = 8 * 1024 * 1024

MISSING_DICTIONARY = "missing dictionary"
"""The cause when a value needs a zstd dictionary, and was given none or another."""


def decompress(data: bytes, strategy: int | None, dictionary: bytes | None, limit: int) -> bytes:
    """Decompress a value of at most `limit` bytes, or raise `BadRecord`.

    With no strategy, because no StartOfPush was seen, the first bytes decide.
    """
    if strategy is None:
        strategy = _strategy_by_magic(data)
    if strategy == _GZIP:
        return _gunzip(data, limit)
    if strategy == _ZSTD:
        return _unzstd(data, dictionary, limit)
    if strategy != _NONE:
        raise _invalid(f"compression strategy {strategy} is not 0 (none), 1 (gzip) or 3 (zstd)")
    _check_size(len(data), limit)
    return data


def _strategy_by_magic(data: bytes) -> int:
    if data.startswith(_GZIP_MAGIC):
        return _GZIP
    return _ZSTD if data.startswith(zstandard.FRAME_HEADER) else _NONE


def _gunzip(data: bytes, limit: int) -> bytes:
    stream = zlib.decompressobj(_GZIP_WBITS)
    try:
        value = stream.decompress(data, limit + 1)
    except zlib.error as error:
        raise _invalid(f"the value is not valid gzip ({error})") from None
    _check_size(len(value), limit)
    _check_end("gzip", stream.eof, bool(stream.unused_data))
    return value


def _unzstd(data: bytes, dictionary: bytes | None, limit: int) -> bytes:
    if not data.startswith(zstandard.FRAME_HEADER):
        raise _invalid("the value does not start as a zstd frame does")
    try:
        frame = zstandard.get_frame_parameters(data)
        if frame.dict_id and not (dictionary and _prepared(dictionary).dict_id() == frame.dict_id):
            raise BadRecord(
                MISSING_DICTIONARY,
                f"the value needs the zstd dictionary {frame.dict_id}, and no StartOfPush gave it",
            )
        if frame.content_size != zstandard.CONTENTSIZE_UNKNOWN:
            _check_size(frame.content_size, limit)
        if frame.window_size > max(limit, _ZSTD_USUAL_WINDOW_BYTES):
            raise _too_large("the value's zstd window", limit)
        return _read_frame(data, dictionary, limit)
    except zstandard.ZstdError as error:
        hint = "" if dictionary else ", or needs a dictionary that no StartOfPush gave"
        raise _invalid(f"the value is not valid zstd{hint} ({error})") from None


def _read_frame(data: bytes, dictionary: bytes | None, limit: int) -> bytes:
    prepared = _prepared(dictionary) if dictionary else None
    stream = zstandard.ZstdDecompressor(prepared).decompressobj()
    parts: list[bytes] = []
    at = size = 0
    while at < len(data) and not stream.eof:
        step = max(_ZSTD_MIN_STEP_BYTES, (limit - size) // _ZSTD_MAX_RATIO)
        if part := stream.decompress(data[at : at + step]):
            parts.append(part)
        at += step
        size += len(part)
        _check_size(size, limit)
    _check_end("zstd", stream.eof, at < len(data) or bool(stream.unused_data))
    return b"".join(parts)


@lru_cache(maxsize=32)
def _prepared(dictionary: bytes) -> zstandard.ZstdCompressionDict:
    """Cache a dictionary, which builds its tables at its first use."""
    return zstandard.ZstdCompressionDict(dictionary)


def _check_end(name: str, ended: bool, more_follows: bool) -> None:
    if not ended:
        raise _invalid(f"the {name} value is cut short")
    if more_follows:
        raise _invalid(f"more bytes follow the end of the {name} value")


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise _too_large("the uncompressed value", limit)


def _too_large(what: str, limit: int) -> BadRecord:
    return BadRecord("too large", f"{what} is over limits.event_bytes ({limit:,})")


def _invalid(message: str) -> BadRecord:
    return BadRecord("invalid compression", message)
