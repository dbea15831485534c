"""Cutting a file into whole JSON objects and the fragments between them.

No form is assumed. An array's punctuation is skipped like white space, and a fragment ends where
its line does or an event begins, so nothing broken can swallow a good event.
"""

import re
from collections.abc import Callable, Generator, Iterator

from msgspec import Struct

from streamproc.files.buffer import ReadBuffer
from streamproc.files.items import Idle
from streamproc.files.objects import ObjectKind, ObjectProbe

_BOM = b"\xef\xbb\xbf"
# White space, the punctuation of an array, record separators and byte order marks.
_FILLER = re.compile(rb"(?:[\s\0\x1a\x1e,\[\]]+|\xef\xbb\xbf)*+")
# Where a fragment may end: at a newline, or at a brace that may open an object.
_STOP = re.compile(rb'\n|\{(?=\s*+(?:"|\Z))')
# A line of a log without any of these has no part of an event, and no header from `tail`.
_NOT_PLAIN = re.compile(rb'"|\{|==> ')
# An opening brace, and the first key after it.
_OPENING = re.compile(rb'\{\s*("[^"\n]{0,64}"?)')
_INDENT = re.compile(rb"[ \t]*")
# What comes before and after the value of an object's member.
_MEMBER_BEFORE = re.compile(rb'"\s*:\s*\Z')
_MEMBER_AFTER = re.compile(rb"\s*[,}]")
# A line cut off after a colon, and a next line that begins as it did, and so is not its value.
_CUT_AND_REPEATED = re.compile(rb'(\{ *"[^"\n]{1,64}")[^\n]*+(?<=:)\n\1')
_RECORD_KINDS = (ObjectKind.EVENT, ObjectKind.DUMP)
_OPEN_BRACE = ord("{")
_CONTEXT_BYTES = 256
_DUMP_OVERHEAD_BYTES = 4096
_MAX_BROKEN_LEVELS = 64
"""Each level of a broken object is measured again. Past this many, deeper ones are not."""


class JsonObject(Struct, gc=False):
    """One whole JSON object, and the line on which it begins."""

    kind: ObjectKind
    line: int
    text: bytes


class EventLines(Struct, gc=False):
    """Lines in a row that are each one event, and the number of the first."""

    line: int
    texts: list[bytes]


class Fragment(Struct):
    """A line, or a part of one, that is no event; or all the lines of a broken object."""

    line: int
    text: bytearray
    """Only its two ends, if it is too large."""
    starts_line: bool
    opening: int | None = None
    """Where in the text the first broken object opens."""
    has_marker: bool = False
    """It has a key by which some format's events are recognized."""
    too_large: bool = False
    before_event: bool = False
    """It ends where an event or a dumped record begins."""


class Scanner:
    """Cuts one file into `JsonObject`s and `Fragment`s, in bounded memory.

    Its methods are generators so that they can pass on an `Idle` wherever they need more input.
    """

    def __init__(self, buffer: ReadBuffer, probe: ObjectProbe, event_bytes: int) -> None:
        self._buffer = buffer
        self._probe = probe
        self._event_bytes = event_bytes
        # A dump holds its event in base64.
        self._object_bytes = event_bytes * 4 // 3 + _DUMP_OVERHEAD_BYTES
        self._starts_line = True
        self._lead = b""
        """The filler just before the buffer, on the same line."""
        self._indent = 0

    def scan(self, in_log: Callable[[], bool]) -> Iterator[JsonObject | Fragment | Idle]:
        """Yield the file's parts in order. While `in_log()`, lines of plain text are left out."""
        for part in self.scan_in_bulk(in_log):
            if isinstance(part, EventLines):
                for line, text in enumerate(part.texts, part.line):
                    yield JsonObject(ObjectKind.EVENT, line, text)
            else:
                yield part

    def scan_in_bulk(
        self, in_log: Callable[[], bool]
    ) -> Iterator[JsonObject | EventLines | Fragment | Idle]:
        """The same, with the events of a JSON Lines file many at a time."""
        buffer = self._buffer
        while True:
            if in_log():
                self._skip_plain_lines()
            yield from self._skip_filler()
            if not buffer.data:
                return
            if buffer.data.startswith(b"{"):
                if self._starts_line and (yield from self._scan_object_lines()):
                    continue
                kind, size = yield from self._measure()
                if kind is not ObjectKind.BROKEN:
                    yield JsonObject(kind, buffer.line, buffer.take(size))
                    self._starts_line = False
                    self._lead = b""
                    continue
            yield (yield from self._scan_fragment())

    def _scan_object_lines(self) -> Generator[JsonObject | EventLines, None, bool]:
        """The fast path, for as long as each line is one object. Says whether any was."""
        buffer = self._buffer
        data = buffer.data
        is_event = self._probe.is_event
        start = 0
        events = EventLines(buffer.line, [])
        with memoryview(data) as view:
            while (end := data.find(b"\n", start)) > start and data[start] == _OPEN_BRACE:
                text = view[start:end].tobytes().rstrip()
                if is_event(text):
                    events.texts.append(text)
                elif (kind := self._probe.kind_of(text)) is ObjectKind.BROKEN:
                    break
                else:
                    line = events.line + len(events.texts)
                    if events.texts:
                        yield events
                    yield JsonObject(kind, line, text)
                    events = EventLines(line + 1, [])
                start = end + 1
        if events.texts:
            yield events
        if start:
            del data[:start]
            buffer.line = events.line + len(events.texts)
            self._lead = b""
        return start > 0

    def _skip_plain_lines(self) -> None:
        """Most lines of a log cannot hold any part of an event, and need no closer look."""
        data = self._buffer.data
        found = _NOT_PLAIN.search(data)
        last_newline = data.rfind(b"\n", 0, found.start() if found else len(data))
        self._buffer.drop(max(last_newline, 0))

    def _skip_filler(self) -> Iterator[Idle]:
        buffer = self._buffer
        while True:
            filler = buffer.take(_matched_size(_FILLER, buffer.data))
            _, newline, lead = filler.rpartition(b"\n")
            if newline:
                self._starts_line = True
                self._lead = b""
            self._lead = (self._lead + lead.replace(_BOM, b"").strip(b"\0"))[:_CONTEXT_BYTES]
            if self._starts_line:
                self._indent = _matched_size(_INDENT, self._lead)
            # Read on if the buffer is empty, or has only the beginning of a byte order mark.
            if buffer.ended or not _BOM.startswith(buffer.data[: len(_BOM) + 1]):
                return
            yield from buffer.fill()

    def _measure(self) -> Generator[Idle, None, tuple[ObjectKind, int]]:
        """Read on until the object that opens the buffer is whole, or never will be."""
        buffer = self._buffer
        while True:
            kind, size = self._probe.measure(buffer.data)
            if kind is not ObjectKind.UNFINISHED:
                return kind, size
            buffered = len(buffer.data)
            if (
                buffer.ended
                or buffered > self._object_bytes
                or _CUT_AND_REPEATED.match(buffer.data)
            ):
                return ObjectKind.BROKEN, 0
            if buffer.idle and self._swallowed_next_event():
                return ObjectKind.BROKEN, 0
            # Doubling keeps the repeated measuring linear.
            yield from buffer.fill(min(buffered, self._object_bytes + 1 - buffered))

    def _swallowed_next_event(self) -> bool:
        """Say whether an object cut off after `:` or `[` took the next line's event as a value."""
        start = self._buffer.data.rfind(b"\n{") + 1
        kind = self._probe.measure(self._buffer.data, start)[0] if start else None
        return kind in _RECORD_KINDS

    def _scan_fragment(self) -> Generator[Idle, None, Fragment]:
        """Take text up to the next event, or to the end of its line or of its broken object."""
        buffer = self._buffer
        data = buffer.data
        fragment = Fragment(buffer.line, bytearray(self._lead), self._starts_line)
        self._starts_line = False
        self._lead = b""
        first_key = None
        broken_levels = 0
        while data or not buffer.ended:
            stop = _STOP.search(data)
            self._extend(fragment, stop.start() if stop else len(data))
            if not data:
                yield from buffer.fill()
            elif data.startswith(b"\n"):
                if fragment.opening is None or not (yield from self._continues()):
                    break
                self._extend(fragment, 1)
            elif broken_levels > _MAX_BROKEN_LEVELS and _is_nested(fragment):
                self._extend(fragment, 1)
            else:
                kind, size = yield from self._measure()
                if kind in _RECORD_KINDS and (yield from self._stands_alone(fragment, size)):
                    fragment.before_event = True
                    break
                if kind is ObjectKind.BROKEN and (opening := _OPENING.match(data)):
                    broken_levels += 1
                    if first_key is None:
                        first_key = opening[1]
                        fragment.opening = len(fragment.text)
                    elif opening[1] == first_key and not _is_nested(fragment):
                        break  # The next broken item of an array.
                self._extend(fragment, size or 1)
        fragment.has_marker = fragment.has_marker or self._probe.has_marker(fragment.text)
        return fragment

    def _extend(self, fragment: Fragment, size: int) -> None:
        """Move bytes from the buffer to a fragment. Of one too large, keep only the two ends."""
        has_marker = self._probe.has_marker
        with memoryview(self._buffer.data)[:size] as more:
            if fragment.too_large or len(fragment.text) + size > self._event_bytes + _CONTEXT_BYTES:
                fragment.too_large = True
                fragment.text += more[:_CONTEXT_BYTES]
                fragment.has_marker = (
                    fragment.has_marker or has_marker(fragment.text) or has_marker(more)
                )
                fragment.text += more[_CONTEXT_BYTES:][-_CONTEXT_BYTES:]
                del fragment.text[_CONTEXT_BYTES:-_CONTEXT_BYTES]
            else:
                fragment.text += more
        self._buffer.drop(size)

    def _continues(self) -> Generator[Idle, None, bool]:
        """Whether the next line is laid out as more of a pretty-printed object."""
        yield from self._look_ahead(self._indent + 2)
        start = bytes(self._buffer.data[1 : self._indent + 2])
        text = start.lstrip(b" \t")
        indent = len(start) - len(text)
        return indent > self._indent or (indent == self._indent and text in (b"}", b"]", b'"'))

    def _stands_alone(self, fragment: Fragment, size: int) -> Generator[Idle, None, bool]:
        """False for a member of a broken event, such as the fields of one with a marker's name."""
        if not _MEMBER_BEFORE.search(fragment.text[-_CONTEXT_BYTES:]):
            return True
        yield from self._look_ahead(size + _CONTEXT_BYTES)
        return not _MEMBER_AFTER.match(self._buffer.data, size, size + _CONTEXT_BYTES)

    def _look_ahead(self, size: int) -> Iterator[Idle]:
        """Have `size` bytes in the buffer, if they come without waiting."""
        buffer = self._buffer
        if len(buffer.data) < size and not buffer.idle:
            yield from buffer.fill(size - len(buffer.data))


def _is_nested(fragment: Fragment) -> bool:
    return fragment.text[-_CONTEXT_BYTES:].rstrip().endswith((b":", b"["))


def _matched_size(pattern: re.Pattern[bytes], data: bytes | bytearray) -> int:
    match = pattern.match(data)
    return match.end() if match else 0
