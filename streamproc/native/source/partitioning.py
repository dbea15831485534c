"""The partition of a key, as Kafka's producers and Venice choose it."""

from typing import Final

from mypy_extensions import i64

from .varints import Cursor

_SEED: Final = 0x9747B28C
_MULTIPLIER: Final = 0x5BD1E995  # below 2**31, so no product of it overflows
_LOW_32_BITS: Final = 0xFFFFFFFF


def split_by_key(bodies: list[bytes], partitions: i64) -> list[list[bytes]]:
    """Group records that have keys by the partition that Kafka's default partitioner gives them."""
    groups: list[list[bytes]] = [[] for _ in range(partitions)]
    cursor = Cursor(b"")
    for body in bodies:
        cursor.point_at(body, 0, len(body))
        size = cursor.size()
        groups[(_murmur2(body, cursor.at, size) & 0x7FFFFFFF) % partitions].append(body)
    return groups


def remainder(digest: bytes, divisor: i64) -> i64:
    """Of a big-endian number of any length. The divisor is below 2**31."""
    rest: i64 = 0
    at: i64 = 0
    while at < len(digest):
        byte: i64 = digest[at]
        rest = (rest << 8 | byte) % divisor
        at += 1
    return rest


def _murmur2(data: bytes, at: i64, size: i64) -> i64:
    hashed: i64 = _SEED ^ size
    while size >= 4:
        word = _little_endian(data, at, 4) * _MULTIPLIER & _LOW_32_BITS
        word = (word ^ word >> 24) * _MULTIPLIER & _LOW_32_BITS
        hashed = (hashed * _MULTIPLIER & _LOW_32_BITS) ^ word
        at += 4
        size -= 4
    if size > 0:
        hashed = (hashed ^ _little_endian(data, at, size)) * _MULTIPLIER & _LOW_32_BITS
    hashed = (hashed ^ hashed >> 13) * _MULTIPLIER & _LOW_32_BITS
    return hashed ^ hashed >> 15


def _little_endian(data: bytes, at: i64, size: i64) -> i64:
    word: i64 = 0
    while size > 0:
        size -= 1
        byte: i64 = data[at + size]
        word = word << 8 | byte
    return word
