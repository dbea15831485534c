"""The base of every struct that is decoded from an OpenLineage event."""

from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct, field

T = TypeVar("T")

ABSENT = Raw(b"null")
"""The default of a field that is left undecoded."""


class Shape(Struct, rename="camel", omit_defaults=True, gc=False):
    """A JSON object with keys in camel case. Keys that it does not declare are skipped."""


class Facet(Shape, kw_only=True):
    deleted: bool | None = field(default=None, name="_deleted")
    """The event withdraws what an earlier one said in this facet."""


def lenient(shape: type[T]) -> Callable[[Raw], T | None]:
    """A decoder that returns None for what is absent or malformed."""
    decode = msgspec.json.Decoder(shape).decode

    def decode_or_none(raw: Raw) -> T | None:
        if raw is ABSENT:
            return None
        try:
            return decode(raw)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None

    return decode_or_none
