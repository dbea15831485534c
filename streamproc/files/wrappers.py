"""Finding the events inside JSON that is no event: a document that lists them, or a log's line."""

import re
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Raw

from streamproc.files.buffer import ReadBuffer
from streamproc.files.items import Idle
from streamproc.files.objects import ObjectKind, ObjectProbe
from streamproc.files.scanner import EventLines, Fragment, JsonObject, Scanner
from streamproc.formats import sql
from streamproc.formats.json_text import open_object
from streamproc.formats.registry import event_markers, is_claimed
from streamproc.model.text import decode_text

_MAX_DEPTH = 10
"""Each level is decoded again, so deeper ones are not searched."""

_LOG_KEYS = frozenset(
    {"level", "log.level", "levelname", "severity", "logger", "loggerName", "logger_name"}
    | {"@timestamp", "log", "jsonPayload"}
)
# The start of an object, or a string's content, which may be cut off.
_OBJECT_OR_STRING = re.compile(rb'\{(?=\s*")|"((?:[^"\\\n]++|\\u[0-9a-fA-F]{4}|\\[^u\n])*+)"?')
_MAX_OBJECTS_IN_TEXT = 100
_SQL_AS_OBJECT = re.compile(rb'"sql"\s*:\s*\{')  # as in OpenLineage's facets

_decode = msgspec.json.Decoder(dict[str, Raw] | list[Raw] | str).decode


class LogLine:
    """Says that the parts that follow came from a line of a log in JSON."""


Part = JsonObject | EventLines | Fragment | LogLine


class Unwrapper:
    """Replaces each object that holds events by those events. Other parts pass unchanged."""

    def __init__(self, probe: ObjectProbe, event_bytes: int) -> None:
        self._probe = probe
        self._event_bytes = event_bytes
        self._markers = [marker.strip(b'"') for marker in event_markers()]

    def unwrap(self, parts: Iterable[Part | Idle]) -> Iterator[Part | Idle]:
        for part in parts:
            if isinstance(part, JsonObject) and part.kind is ObjectKind.OTHER:
                if _is_sql_record(part.text):
                    yield JsonObject(ObjectKind.EVENT, part.line, part.text)
                else:
                    yield from self._search(part.text, part.line, 0) or [part]
            elif isinstance(part, Fragment) and not _is_broken_event(part):
                yield from self._in_text(part, 0) or [part]
            else:
                yield part

    def _may_hold_event(self, text: bytes | bytearray, depth: int) -> bool:
        return depth <= _MAX_DEPTH and any(marker in text for marker in self._markers)

    def _in_text(self, fragment: Fragment, depth: int) -> list[Part]:
        """The events in the objects and quoted strings of a line that is not JSON as a whole."""
        text = fragment.text
        if fragment.too_large or not self._may_hold_event(text, depth):
            return []
        found: list[Part] = []
        at = objects = 0
        while match := _OBJECT_OR_STRING.search(text, at):
            at = match.end()
            if match[1] is not None:
                found += self._search(b'"%b"' % match[1], fragment.line, depth + 1)
            elif (objects := objects + 1) <= _MAX_OBJECTS_IN_TEXT:
                kind, size = self._probe.measure(text, match.start())
                if kind is ObjectKind.OTHER:
                    at = match.start() + size
                    found += self._search(bytes(text[match.start() : at]), fragment.line, depth + 1)
        return [LogLine(), *found] if found else []

    def _search(self, text: bytes, line: int, depth: int) -> list[Part]:
        """The events in one JSON value, which begins on `line`."""
        if not self._may_hold_event(text, depth):
            return []
        try:
            text = decode_text(text).encode()
            value = _decode(text)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return []
        if isinstance(value, str):
            return self._in_message(value.encode(), line, depth)
        if isinstance(value, list):
            return self._in_array(_with_lines(value, text, line), depth)
        if self._is_event(value) and self._probe.kind_of(text) is ObjectKind.EVENT:
            return [JsonObject(ObjectKind.EVENT, line, text)]
        members = _with_lines(value.values(), text, line)
        found = [part for member, at in members for part in self._search(member, at, depth + 1)]
        is_log = found and not _LOG_KEYS.isdisjoint(value)
        return [LogLine(), *_without_copies(found)] if is_log else found

    def _is_event(self, members: dict[str, Raw]) -> bool:
        """Not so for a schema or a table's columns, where a marker names an object."""
        values = (members.get(marker.decode()) for marker in self._markers)
        has_marker = any(value and memoryview(value)[0] != ord("{") for value in values)
        return has_marker and len(members) > 1 and is_claimed(members.keys())

    def _in_array(self, items: Iterable[tuple[bytes, int]], depth: int) -> list[Part]:
        """If any item holds an event, the others are passed on too, so that none is lost."""
        found: list[Part] = []
        has_event = False
        for item, line in items:
            parts = self._search(item, line, depth + 1)
            has_event = has_event or bool(parts)
            found += parts or [JsonObject(ObjectKind.OTHER, line, item)]
        return found if has_event else []

    def _in_message(self, message: bytes, line: int, depth: int) -> list[Part]:
        """Read a string as a log's text: it gives its events, whole or broken, and no more."""
        scanner = Scanner(ReadBuffer(iter([message])), self._probe, self._event_bytes)
        found: list[Part] = []
        for part in scanner.scan(in_log=lambda: True):
            if isinstance(part, JsonObject) and part.kind is ObjectKind.EVENT:
                found.append(JsonObject(part.kind, line, part.text))
            elif isinstance(part, JsonObject):
                found += self._search(part.text, line, depth + 1)
            elif isinstance(part, Fragment):
                part.line = line
                found += [part] if _is_broken_event(part) else self._in_text(part, depth + 1)
        return [LogLine(), *found] if found else []


def _is_broken_event(fragment: Fragment) -> bool:
    return fragment.has_marker and fragment.opening is not None


def _without_copies(parts: list[Part]) -> Iterator[Part]:
    """A log's line may have its message twice, once perhaps cut short."""
    events = [part for part in parts if isinstance(part, JsonObject)]
    if len(events) > 2 or len({event.text for event in events}) != 1:
        yield from parts
        return
    first = events[0]
    for part in parts:
        is_cut = isinstance(part, Fragment) and first.text.startswith(part.text[part.opening :])
        if part is first or not (is_cut or isinstance(part, JsonObject)):
            yield part


def _is_sql_record(text: bytes) -> bool:
    """It has no marker, as logs often have a `sql` key. So it counts only by itself."""
    if b'"sql"' not in text:
        return False
    try:
        _, keys = open_object(text, _MAX_DEPTH)
    except (ValueError, msgspec.DecodeError):
        return False
    return sql.FORMAT.claims(keys) and not _SQL_AS_OBJECT.search(text)


def _with_lines(values: Iterable[Raw], text: bytes, line: int) -> Iterator[tuple[bytes, int]]:
    """Each of the values that `text` has in this order, with the line on which it begins."""
    counted = searched = 0
    for value in map(bytes, values):
        start = max(text.find(value, searched), counted)
        line += text.count(b"\n", counted, start)
        counted, searched = start, start + len(value)
        yield value, line
