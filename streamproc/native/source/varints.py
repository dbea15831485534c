"""Zigzag varints, and the bytes that they give the length of. Kafka and Avro both use them."""

from typing import Final, final

from mypy_extensions import i64


def _encode(number: int) -> bytes:
    rest = number * 2 if number >= 0 else -number * 2 - 1
    encoded = bytearray()
    while rest > 127:
        encoded.append(rest & 127 | 128)
        rest >>= 7
    encoded.append(rest)
    return bytes(encoded)


_CACHED: Final = 8192
_SMALL: Final[list[bytes]] = [_encode(number) for number in range(_CACHED)]


def varint(number: i64) -> bytes:
    return _SMALL[number] if 0 <= number < _CACHED else _encode(number)


@final
class Cursor:
    """Reads `data` from `at` up to `stop`. It raises ValueError for anything that does not fit."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at: i64 = 0
        self.stop: i64 = len(data)

    def point_at(self, data: bytes, at: i64, stop: i64) -> None:
        self.data = data
        self.at = at
        self.stop = stop

    def byte(self) -> i64:
        at = self.at
        if at >= self.stop:
            raise ValueError("the data is cut short")
        self.at = at + 1
        return self.data[at]

    def number(self) -> i64:
        byte = self.byte()
        value = byte & 127
        shift: i64 = 7
        while byte > 127:
            byte = self.byte()
            if shift == 63:
                if byte > 1:
                    raise ValueError("a varint is too long")
                # The top bit is added after the halving, so that nothing overflows.
                return (value >> 1 | byte << 62) ^ -(value & 1)
            value |= (byte & 127) << shift
            shift += 7
        return (value >> 1) ^ -(value & 1)

    def size(self) -> i64:
        """Read the length of the bytes that follow, which is -1 for a null."""
        size = self.number()
        if size < -1 or size > self.stop - self.at:
            raise ValueError("a length points outside the data")
        return size

    def skip(self, size: i64) -> None:
        if size > 0:
            self.at += size

    def take(self, size: i64) -> bytes:
        start = self.at
        self.skip(size)
        return self.data[start : self.at]

    def nullable(self) -> bytes | None:
        size = self.size()
        return None if size < 0 else self.take(size)

    def required(self) -> bytes:
        size = self.size()
        if size < 0:
            raise ValueError("a length is negative")
        return self.take(size)

    def is_ascii(self, start: i64) -> bool:
        """Say whether all that was read since `start` is ASCII."""
        data = self.data
        while start < self.at:
            byte: i64 = data[start]
            if byte > 127:
                return False
            start += 1
        return True
