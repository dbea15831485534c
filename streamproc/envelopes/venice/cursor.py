"""Avro's primitive values, read from bytes that cannot be trusted."""

import struct
from collections.abc import Callable
from typing import Any

from streamproc.model.records import BadRecord

MAX_DEPTH = 200
MAX_VALUES = 4_000_000

# A null or an empty record takes no bytes, so a length alone does not bound the work.
_VALUES_PER_BYTE = 16
_FREE_VALUES = 4096

_FLOAT = struct.Struct("<f")
_DOUBLE = struct.Struct("<d")

Shape = Callable[[str, dict[str, Any]], object]
"""Makes the value of a record from its short name and its fields."""


class Cursor:
    """A place in one datum, with the depth and the number of values that it may still use."""

    __slots__ = ("_data", "_depth", "_values_left", "_what", "at", "shape")

    def __init__(self, data: bytes, what: str, shape: Shape | None = None) -> None:
        self._data = data
        self._what = what
        self._depth = 0
        self._values_left = min(MAX_VALUES, _FREE_VALUES + _VALUES_PER_BYTE * len(data))
        self.at = 0
        self.shape = shape

    def fault(self, problem: str) -> BadRecord:
        place = f"byte {self.at:,} of {len(self._data):,}"
        return BadRecord("invalid Avro", f"{self._what} {problem}, at {place}")

    def finish(self) -> None:
        if self.at != len(self._data):
            raise self.fault("goes on after its schema ends")

    def enter(self, values: int = 0) -> None:
        """Goes into a record, an array or a map."""
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self.fault(f"is nested more than {MAX_DEPTH} levels deep")
        self._spend(values)

    def leave(self) -> None:
        self._depth -= 1

    def block(self) -> int:
        """The number of items in the next block of an array or a map, or 0 at its end."""
        count = self.long()
        if count < 0:
            count = -count
            self.long()  # the block's size in bytes
        self._spend(count)
        return count

    def _spend(self, values: int) -> None:
        self._values_left -= values
        if self._values_left < 0:
            raise self.fault(f"claims more values than its size allows, or over {MAX_VALUES:,}")

    def null(self) -> None:
        return None

    def boolean(self) -> bool:
        byte = self.fixed(1)[0]
        if byte > 1:
            raise self.fault("has a boolean that is neither 0 nor 1")
        return byte == 1

    def long(self) -> int:
        data, at = self._data, self.at
        try:
            byte = data[at]
            number, shift = byte & 0x7F, 7
            while byte > 0x7F:
                at += 1
                byte = data[at]
                if shift == 63 and byte > 1:
                    raise self.fault("has a number of more than 64 bits")
                number |= (byte & 0x7F) << shift
                shift += 7
        except IndexError:
            raise self.fault("is cut short") from None
        self.at = at + 1
        return (number >> 1) ^ -(number & 1)

    def integer(self) -> int:
        number = self.long()
        if not -(2**31) <= number < 2**31:
            raise self.fault("has an int of more than 32 bits")
        return number

    def single(self) -> object:
        return _FLOAT.unpack(self.fixed(_FLOAT.size))[0]

    def double(self) -> object:
        return _DOUBLE.unpack(self.fixed(_DOUBLE.size))[0]

    def fixed(self, size: int) -> bytes:
        start, end = self.at, self.at + size
        if size < 0:
            raise self.fault("has a negative length")
        if end > len(self._data):
            raise self.fault("is cut short")
        self.at = end
        return self._data[start:end]

    def binary(self) -> bytes:
        return self.fixed(self.long())

    def string(self) -> str:
        try:
            return self.fixed(self.long()).decode()
        except UnicodeDecodeError:
            raise self.fault("has a string that is not UTF-8") from None
