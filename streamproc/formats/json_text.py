"""What is done to an event's JSON before its format is known."""

import json
from collections.abc import Set
from itertools import accumulate

import msgspec

from streamproc.model.records import BadRecord
from streamproc.model.text import decode_text

_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_AS_SIGNED_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


def open_object(value: bytes, max_depth: int) -> tuple[bytes, Set[str]]:
    """The event as strict JSON in UTF-8, and its top-level keys."""
    if not value.isascii():
        value = decode_text(value).encode()
    if _is_deeper(value, max_depth):
        raise BadRecord("nested too deeply", f"over limits.json_depth ({max_depth:,} levels)")
    try:
        return value, _decode_object(value).keys()
    except msgspec.DecodeError:
        value = _made_strict(value)
        return value, _decode_object(value).keys()


def _is_deeper(value: bytes, limit: int) -> bool:
    """Whether brackets nest deeper than the limit. It parses nothing, so it cannot overflow."""
    # Most events have fewer brackets than the limit. Deleting them is the quickest count.
    if len(value) - len(value.replace(b"{", b"").replace(b"[", b"")) <= limit:
        return False
    # Keep only the brackets outside strings, as steps of +1 and -1. Their sum is the depth.
    unescaped = value.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_AS_SIGNED_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    outside_strings = b"".join(structure.split(b'"')[::2])
    depths = accumulate(memoryview(outside_strings).cast("b"))
    return max(depths, default=0) > limit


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
