"""Finding where a JSON object ends and what it is, at the speed of msgspec's decoder."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from operator import itemgetter

import msgspec
from msgspec import Raw
from msgspec.structs import astuple

_DUMP_KEYS = ("topic", "partition", "offset", "value")
_MESSAGE_KEYS = ("message", "msg")
_SUBJECT_KEYS = ("job", "run", "dataset", "value")
"""A line of a log may have a time or an offset under a record's key, but has none of these."""
_ERROR_OFFSET = re.compile(r"\(byte (\d+)\)")
_LONGEST_TOKEN = len(r"\ud83d\ude00")
_BLANK_CONTROLS = bytes.maketrans(bytes(range(32)), b" " * 32)
_FIRST_TRY_BYTES = 1024


class ObjectKind(Enum):
    """What the text at an opening brace turned out to be."""

    EVENT = auto()
    DUMP = auto()
    OTHER = auto()
    """Valid JSON that is neither."""
    BROKEN = auto()
    UNFINISHED = auto()
    """Valid so far, but the data ends before the object does."""


class _Never:
    """The type of a field that must be absent: no JSON decodes as it."""


class ObjectProbe:
    """Measures and classifies JSON objects without building them.

    An object is an event if one of its own keys, not a nested one, is a format's marker.
    """

    def __init__(self, markers: Sequence[bytes]) -> None:
        keys = [marker.decode().strip('"') for marker in markers]
        every = list(dict.fromkeys([*keys, *_DUMP_KEYS, *_MESSAGE_KEYS, *_SUBJECT_KEYS]))
        names = {f"key{i}": key for i, key in enumerate(every)}
        self._dump_keys = itemgetter(*map(every.index, _DUMP_KEYS))
        self._message_keys = itemgetter(*map(every.index, _MESSAGE_KEYS))
        own = (key for key in (*keys, *_SUBJECT_KEYS) if key != "eventTime")
        self._record_keys = itemgetter(*map(every.index, own))
        shape = msgspec.defstruct("Keys", [(name, Raw, None) for name in names], rename=names)
        self._decode = msgspec.json.Decoder(shape).decode
        fields: list[tuple[str, type, None]] = [
            (name, _Never if key in _MESSAGE_KEYS else Raw, None)
            for name, key in names.items()
            if key in keys or key in _MESSAGE_KEYS
        ]
        only_markers = msgspec.defstruct("Markers", fields, rename=names, gc=False)
        self._decode_markers = msgspec.json.Decoder(only_markers).decode
        self._no_markers = only_markers()
        self._marker_count = len(set(keys))
        self._marker = re.compile(rb"(?:%b)\s*:" % b"|".join(map(re.escape, markers)))

    def has_marker(self, text: bytes | bytearray | memoryview) -> bool:
        """Whether text that is no valid JSON looks like a part of an event."""
        return self._marker.search(text) is not None

    def kind_of(self, text: bytes | bytearray | memoryview) -> ObjectKind:
        """Classify text that should be exactly one object."""
        try:
            values = astuple(self._decode(text))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return ObjectKind.BROKEN
        if any(self._message_keys(values)) and not any(self._record_keys(values)):
            return ObjectKind.OTHER
        if any(values[: self._marker_count]):
            return ObjectKind.EVENT
        # A dump that lacks one key is still a dump, so that its error can name that key.
        return ObjectKind.DUMP if self._dump_keys(values).count(None) <= 1 else ObjectKind.OTHER

    def is_event(self, text: bytes) -> bool:
        """A quicker test than `kind_of`. It is false for an event with a key of a log's line."""
        try:
            return self._decode_markers(text) != self._no_markers
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return False

    def measure(self, data: bytearray, start: int = 0) -> tuple[ObjectKind, int]:
        """The kind of the object that opens at `start`, and its size if it is whole."""
        if measured := self._measure(memoryview(data)[start:]):
            return measured
        # Flink leaves newlines and tabs in its strings unescaped, so try again with them blanked.
        size_to_try = _FIRST_TRY_BYTES
        while True:
            text = data[start : start + size_to_try].translate(_BLANK_CONTROLS)
            kind, size = self._measure(memoryview(text), _LONGEST_TOKEN) or (ObjectKind.BROKEN, 0)
            if kind is not ObjectKind.UNFINISHED or start + size_to_try >= len(data):
                return kind, size
            size_to_try *= 4

    def _measure(self, text: memoryview, unsure_tail: int = 0) -> tuple[ObjectKind, int] | None:
        """None if it is malformed. A fault in the unsure tail may be a token cut in two."""
        size = len(text)
        try:
            self._decode(text)
        except (UnicodeDecodeError, RecursionError):
            return ObjectKind.BROKEN, 0
        except msgspec.DecodeError as error:
            # The decoder tells where it stopped only in its message.
            offset = _ERROR_OFFSET.search(str(error))
            if offset is None:
                return ObjectKind.UNFINISHED, 0
            if "trailing characters" not in str(error):
                return (ObjectKind.UNFINISHED, 0) if size - int(offset[1]) < unsure_tail else None
            size = int(offset[1]) - 1
        while text[size - 1] != ord("}"):
            size -= 1
        return self.kind_of(text[:size]), size
