"""Deciding which parts of a file are records."""

import re
from collections.abc import Iterable, Iterator
from itertools import count

import msgspec

from streamproc.files.items import Idle, Notice
from streamproc.files.objects import ObjectKind
from streamproc.files.scanner import EventLines, Fragment, JsonObject
from streamproc.files.wrappers import LogLine, Part
from streamproc.model.dumps import load_record
from streamproc.model.records import FILE_PARTITION, BadRecord, DeadLetter, Record

_MAX_PENDING = 1000
_MAX_TEXT_LINES = 20
"""A file with more lines of plain text than this before its first event is a log."""

_LOG_LINE = re.compile(
    rb"""[^"]{0,120}?
    (?: \b(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL|SEVERE|SLF4J)\b
      | \d\d:\d\d:\d\d
      | Job\ has\ been\ submitted  # Flink's client, after the event that its agent prints
    )""",
    re.VERBOSE,
)
_TAIL_HEADER = re.compile(rb"==> .* <==\s*\Z")
_LIST_OPENING = re.compile(rb'"\s*:\s*\[\s*\Z')
_split_items = msgspec.json.Decoder(list[msgspec.Raw]).decode

FileItem = Record | DeadLetter | Notice | Idle
"""What `read_paths` yields. A dead letter here was rejected before it could be a record."""


class Classifier:
    """Turns the scanner's parts of one file into records, dead letters and notices.

    Text that is no event is normal in a log, and is skipped. In a file of events it is a fault, and
    is passed on to become a dead letter. Which of the two a file is shows only at its first event,
    so what comes before that is kept pending.
    """

    def __init__(self, path: str, event_bytes: int) -> None:
        self._path = path
        self._event_bytes = event_bytes
        self.found_event = False
        self.is_empty = True
        self._mentioned_log_lines = False
        self._begin_file()

    def _begin_file(self) -> None:
        self._undecided = True
        self._is_log = False
        self._after_log_line = False
        self._pending: list[Record | DeadLetter] = []
        self._pending_bytes = 0
        self._skipped = 0
        self._text_lines = 0
        self._in_large_document = False

    def in_log(self) -> bool:
        """Say whether text that is no event is being skipped at this point."""
        return self._is_log or self._after_log_line

    def note_log_line(self) -> None:
        """Skip text up to the next event, or throughout if there has been no event yet."""
        self._after_log_line = True
        self._is_log = self._is_log or self._undecided
        self.is_empty = False

    def classify(self, parts: Iterable[Part | Idle]) -> Iterator[FileItem]:
        prefixed = False
        for part in parts:
            if isinstance(part, Idle):
                yield part
                continue
            self.is_empty = False
            if isinstance(part, LogLine):
                self.note_log_line()
            elif isinstance(part, Fragment):
                prefixed = part.before_event and _is_prefix(part)
                yield from self._fragment(part)
            elif isinstance(part, EventLines):
                if self._undecided:
                    yield from self._decide()
                self._after_log_line = prefixed and len(part.texts) == 1
                yield from map(self._record, count(part.line), part.texts)
                prefixed = False
            else:
                # Logs mention Kafka records too, but a dump has no prefix.
                if part.kind is ObjectKind.OTHER or (part.kind is ObjectKind.DUMP and prefixed):
                    yield from self._non_event(self._record(part.line, part.text))
                else:
                    if self._undecided:
                        yield from self._decide()
                    self._after_log_line = prefixed
                    is_dump = part.kind is ObjectKind.DUMP
                    yield self._dump(part) if is_dump else self._record(part.line, part.text)
                prefixed = False

    def _fragment(self, fragment: Fragment) -> Iterator[FileItem]:
        if _TAIL_HEADER.match(fragment.text):
            self._begin_file()  # `tail` goes on with another file, which may be of another kind
            return
        # A document that is too large to be taken whole leaves fragments around its events.
        if self._undecided and _opens_list_of_events(fragment):
            self._in_large_document = True
            return
        if self._in_large_document and fragment.opening is None and not fragment.has_marker:
            return
        if _is_prefix(fragment) or _LOG_LINE.match(fragment.text):
            self.note_log_line()
            if not (self._is_log or self._mentioned_log_lines):
                self._mentioned_log_lines = True
                message = f"log text among the events is skipped, from line {fragment.line}"
                yield Notice(self._path, message, unreadable=False)
        if fragment.has_marker and (
            fragment.opening is not None or self.found_event or self._is_log
        ):
            if self._undecided:
                yield from self._decide()
            yield self._from_scrap(fragment, fragment.text[fragment.opening :])
        elif not self.in_log():
            if fragment.opening is None:
                self._text_lines += 1
            for text in _items(fragment):
                yield from self._non_event(self._from_scrap(fragment, text))

    def _non_event(self, entry: Record | DeadLetter) -> Iterator[FileItem]:
        """Skip it in a log, pass it on in a file of events, and otherwise keep it pending."""
        if self.in_log():
            return
        if not self._undecided:
            yield entry
            return
        size = len(entry.value or b"") if isinstance(entry, Record) else 0
        if len(self._pending) < _MAX_PENDING and self._pending_bytes + size <= self._event_bytes:
            self._pending.append(entry)
            self._pending_bytes += size
        else:
            self._skipped += 1

    def _decide(self) -> Iterator[FileItem]:
        """At the first event, settle whether this is a log, and release what is pending if not."""
        pending = self._pending
        self._pending = []
        self._undecided = False
        self.found_event = True
        if self._is_log:
            return
        if self._text_lines > _MAX_TEXT_LINES:
            self._is_log = True
            yield Notice(
                self._path, "read as a log: lines with no event are skipped", unreadable=False
            )
            return
        yield from pending
        if self._skipped:
            message = f"{self._skipped:,} more entries before the first event were skipped"
            yield Notice(self._path, message, unreadable=False)

    def _dump(self, part: JsonObject) -> Record | DeadLetter:
        try:
            return load_record(part.text)
        except BadRecord as error:
            return DeadLetter(self._file_record(part.line, part.text), error.cause, str(error))

    def _from_scrap(self, fragment: Fragment, text: bytes | bytearray) -> Record | DeadLetter:
        if fragment.too_large:
            return self._too_large(fragment.line)
        return self._record(fragment.line, bytes(text).strip())

    def _record(self, line: int, text: bytes) -> Record | DeadLetter:
        if len(text) > self._event_bytes:
            return self._too_large(line)
        return Record(self._path, FILE_PARTITION, line, None, None, text)

    def _too_large(self, line: int) -> DeadLetter:
        message = f"the event is over limits.event_bytes ({self._event_bytes:,})"
        return DeadLetter(self._file_record(line, None), "too large", message)

    def _file_record(self, line: int, value: bytes | None) -> Record:
        return Record(self._path, FILE_PARTITION, line, None, None, value)


def _opens_list_of_events(fragment: Fragment) -> bool:
    is_bare = fragment.opening == 0 and not (fragment.has_marker or fragment.too_large)
    return is_bare and fragment.before_event and _LIST_OPENING.search(fragment.text) is not None


def _is_prefix(fragment: Fragment) -> bool:
    """Whether it begins with a log's text before an event, good or broken."""
    if not (fragment.before_event or (fragment.has_marker and fragment.opening)):
        return False
    text = fragment.text[: fragment.opening]
    in_array = not fragment.starts_line or text.startswith((b"[", b" ", b"\t"))
    is_item = in_array and text.rstrip().endswith(b",")
    return bool(text.strip(b" \t\r,[]{")) and not is_item


def _items(fragment: Fragment) -> list[bytes]:
    """The array items that a fragment consists of, or else the fragment itself."""
    try:
        items = _split_items(b"[" + fragment.text.strip(b" \t\r,[]") + b"]")
    except (msgspec.DecodeError, RecursionError):
        items = []
    in_array = fragment.before_event or not fragment.starts_line or fragment.text[:1].isspace()
    return [bytes(item) for item in items] if items and in_array else [bytes(fragment.text)]
