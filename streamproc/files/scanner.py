"""Cut a file into whole JSON objects and the scraps between them.

No form is assumed. An array's punctuation is passed over like white space, and a scrap ends where
its line does or an event begins, so nothing broken can swallow a good event.
"""

import re
from collections.abc import Callable, Generator, Iterator

from msgspec import Struct

from streamproc.files.items import Idle
from streamproc.files.objects import Kind, Objects
from streamproc.files.window import Window

_BOM = b"\xef\xbb\xbf"
_FILLER = re.compile(rb"(?:[\s\0\x1a\x1e,\[\]]+|\xef\xbb\xbf)*+")
_STOP = re.compile(rb'\n|\{(?=\s*+(?:"|\Z))')
_NOT_PLAIN = re.compile(rb'"|\{|==> ')
_OPENING = re.compile(rb'\{\s*("[^"\n]{0,64}"?)')
_INDENT = re.compile(rb"[ \t]*")
_MEMBER_BEFORE = re.compile(rb'"\s*:\s*\Z')
_MEMBER_AFTER = re.compile(rb"\s*[,}]")
# A line cut off after a colon, and the next one beginning as it did: that is no value of it.
_CUT_AND_REPEATED = re.compile(rb'(\{ *"[^"\n]{1,64}")[^\n]*+(?<=:)\n\1')
_CONTEXT_BYTES = 256
_DUMP_OVERHEAD_BYTES = 4096
_MAX_BROKEN_LEVELS = 64
"""Each level of a broken object is measured again. Past this many, deeper ones are not."""


class Whole(Struct, gc=False):
    kind: Kind
    line: int
    text: bytes


class Scrap(Struct):
    """A line, or a part of one, that is no event; or all the lines of a broken object."""

    line: int
    text: bytearray
    """Only its two ends, if it is too large."""
    starts_line: bool
    opening: int | None = None
    """Where in the text the first broken object opens."""
    has_marker: bool = False
    too_large: bool = False
    before_event: bool = False


class Scanner:
    def __init__(self, window: Window, objects: Objects, event_bytes: int) -> None:
        self._window = window
        self._objects = objects
        self._event_bytes = event_bytes
        # A dump holds its event in base64.
        self._object_bytes = event_bytes * 4 // 3 + _DUMP_OVERHEAD_BYTES
        self._starts_line = True
        self._lead = b""
        """The filler just before the window, on the same line."""
        self._indent = 0

    def scan(self, in_log: Callable[[], bool]) -> Iterator[Whole | Scrap | Idle]:
        window = self._window
        while True:
            if in_log():
                self._skip_plain_lines()
            yield from self._skip_filler()
            if not window.data:
                return
            if window.data.startswith(b"{"):
                if self._starts_line and (yield from self._whole_lines()):
                    continue
                kind, size = yield from self._measure()
                if kind is not Kind.BROKEN:
                    yield Whole(kind, window.line, window.take(size))
                    self._starts_line, self._lead = False, b""
                    continue
            yield (yield from self._scrap())

    def _whole_lines(self) -> Generator[Whole, None, bool]:
        """The fast path, for as long as each line is one object. Says whether any was."""
        window, data, kind_of = self._window, self._window.data, self._objects.kind_of
        start, line = 0, window.line
        while (end := data.find(b"\n", start)) > start and data[start] == ord("{"):
            text = bytes(data[start:end]).rstrip()
            if (kind := kind_of(text)) is Kind.BROKEN:
                break
            yield Whole(kind, line, text)
            start, line = end + 1, line + 1
        if start:
            del data[:start]
            window.line, self._lead = line, b""
        return start > 0

    def _skip_plain_lines(self) -> None:
        """Most lines of a log cannot hold any part of an event, and need no closer look."""
        data = self._window.data
        found = _NOT_PLAIN.search(data)
        self._window.drop(max(data.rfind(b"\n", 0, found.start() if found else len(data)), 0))

    def _skip_filler(self) -> Iterator[Idle]:
        window = self._window
        while True:
            filler = window.take(_matched_size(_FILLER, window.data))
            _, newline, lead = filler.rpartition(b"\n")
            if newline:
                self._starts_line, self._lead = True, b""
            self._lead = (self._lead + lead.replace(_BOM, b"").strip(b"\0"))[:_CONTEXT_BYTES]
            if self._starts_line:
                self._indent = _matched_size(_INDENT, self._lead)
            if window.ended or not _BOM.startswith(window.data[: len(_BOM) + 1]):
                return
            yield from window.fill()

    def _measure(self) -> Generator[Idle, None, tuple[Kind, int]]:
        """Read on until the object that opens the window is whole, or never will be."""
        window = self._window
        while True:
            kind, size = self._objects.measure(window.data)
            if kind is not Kind.UNFINISHED:
                return kind, size
            held = len(window.data)
            if window.ended or held > self._object_bytes or _CUT_AND_REPEATED.match(window.data):
                return Kind.BROKEN, 0
            if window.idle and self._overtaken():
                return Kind.BROKEN, 0
            # Doubling keeps the repeated measuring linear.
            yield from window.fill(min(held, self._object_bytes + 1 - held))

    def _overtaken(self) -> bool:
        """An object cut off after `:` or `[` takes the next line's event for its own value."""
        start = self._window.data.rfind(b"\n{") + 1
        kind = self._objects.measure(self._window.data, start)[0] if start else None
        return kind in (Kind.EVENT, Kind.DUMP)

    def _scrap(self) -> Generator[Idle, None, Scrap]:
        window, data = self._window, self._window.data
        scrap = Scrap(window.line, bytearray(self._lead), self._starts_line)
        self._starts_line, self._lead = False, b""
        first_key, broken_levels = None, 0
        while data or not window.ended:
            stop = _STOP.search(data)
            self._extend(scrap, stop.start() if stop else len(data))
            if not data:
                yield from window.fill()
            elif data.startswith(b"\n"):
                if scrap.opening is None or not (yield from self._continues()):
                    break
                self._extend(scrap, 1)
            elif broken_levels > _MAX_BROKEN_LEVELS and _is_nested(scrap):
                self._extend(scrap, 1)
            else:
                kind, size = yield from self._measure()
                if kind in (Kind.EVENT, Kind.DUMP) and (yield from self._stands_alone(scrap, size)):
                    scrap.before_event = True
                    break
                if kind is Kind.BROKEN and (opening := _OPENING.match(data)):
                    broken_levels += 1
                    if first_key is None:
                        first_key, scrap.opening = opening[1], len(scrap.text)
                    elif opening[1] == first_key and not _is_nested(scrap):
                        break  # The next broken item of an array.
                self._extend(scrap, size or 1)
        scrap.has_marker = scrap.has_marker or self._objects.has_marker(scrap.text)
        return scrap

    def _extend(self, scrap: Scrap, size: int) -> None:
        has_marker = self._objects.has_marker
        with memoryview(self._window.data)[:size] as more:
            if scrap.too_large or len(scrap.text) + size > self._event_bytes + _CONTEXT_BYTES:
                scrap.too_large = True
                scrap.text += more[:_CONTEXT_BYTES]
                scrap.has_marker = scrap.has_marker or has_marker(scrap.text) or has_marker(more)
                scrap.text += more[_CONTEXT_BYTES:][-_CONTEXT_BYTES:]
                del scrap.text[_CONTEXT_BYTES:-_CONTEXT_BYTES]
            else:
                scrap.text += more
        self._window.drop(size)

    def _continues(self) -> Generator[Idle, None, bool]:
        """Whether the next line is laid out as more of a pretty-printed object."""
        yield from self._look_ahead(self._indent + 2)
        start = bytes(self._window.data[1 : self._indent + 2])
        text = start.lstrip(b" \t")
        indent = len(start) - len(text)
        return indent > self._indent or (indent == self._indent and text in (b"}", b"]", b'"'))

    def _stands_alone(self, scrap: Scrap, size: int) -> Generator[Idle, None, bool]:
        """False for a member of a broken event, such as the fields of one with a marker's name."""
        if not _MEMBER_BEFORE.search(scrap.text[-_CONTEXT_BYTES:]):
            return True
        yield from self._look_ahead(size + _CONTEXT_BYTES)
        return not _MEMBER_AFTER.match(self._window.data, size, size + _CONTEXT_BYTES)

    def _look_ahead(self, size: int) -> Iterator[Idle]:
        """Have `size` bytes in the window, if they come without waiting."""
        window = self._window
        if len(window.data) < size and not window.idle:
            yield from window.fill(size - len(window.data))


def _is_nested(scrap: Scrap) -> bool:
    return scrap.text[-_CONTEXT_BYTES:].rstrip().endswith((b":", b"["))


def _matched_size(pattern: re.Pattern[bytes], data: bytes | bytearray) -> int:
    match = pattern.match(data)
    return match.end() if match else 0
