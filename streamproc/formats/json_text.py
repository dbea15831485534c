"""What is done to an event's JSON before its format is known."""

import json
from collections.abc import Set
from contextlib import suppress
from itertools import accumulate

import msgspec

from streamproc.model.records import BadRecord
from streamproc.model.text import decode_text

_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_AS_SIGNED_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


def open_object(value: bytes, max_depth: int) -> tuple[bytes, Set[str]]:
    """The event as strict JSON in UTF-8, and its top-level keys."""
    return with_keys(checked_text(value, max_depth))


def checked_text(value: bytes, max_depth: int) -> bytes:
    """The event in UTF-8. It is refused if it nests too deeply."""
    if not value.isascii():
        value = _as_utf8(value)
    # Most events have fewer brackets than the limit. Deleting them is the quickest count.
    brackets = len(value) - len(value.replace(b"{", b"").replace(b"[", b""))
    if brackets > max_depth and _depth(value) > max_depth:
        raise BadRecord("nested too deeply", f"over limits.json_depth ({max_depth:,} levels)")
    return value


def with_keys(value: bytes) -> tuple[bytes, Set[str]]:
    """A checked text as strict JSON, and its top-level keys."""
    try:
        return value, _decode_object(value).keys()
    except msgspec.DecodeError:
        value = _made_strict(value)
        return value, _decode_object(value).keys()


def _as_utf8(value: bytes) -> bytes:
    if value.startswith(b"{"):  # so it has no byte order mark
        with suppress(UnicodeDecodeError):
            value.decode()
            return value
    return decode_text(value).encode()


def _depth(value: bytes) -> int:
    """How deeply brackets nest. It parses nothing, so it cannot overflow."""
    # Keep only the brackets outside strings, as steps of +1 and -1. Their sum is the depth.
    unescaped = value.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_AS_SIGNED_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    outside_strings = b"".join(structure.split(b'"')[::2])
    depths = accumulate(memoryview(outside_strings).cast("b"))
    return max(depths, default=0)


def _made_strict(value: bytes) -> bytes:
    """Rewrite what is nearly JSON as JSON.

    Flink's agent leaves newlines and tabs raw in strings, and Python's clients write NaN.
    """
    try:
        event = json.loads(value.decode(), strict=False, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at")
        raise BadRecord("invalid JSON", f"{problem} at character {error.pos + 1}") from None
    except ValueError:
        raise BadRecord("invalid JSON", "a number has too many digits") from None
    if not isinstance(event, dict):
        raise BadRecord("invalid event", "an event is a JSON object, and this is not one")
    return json.dumps(event, ensure_ascii=False).encode(errors="replace")
