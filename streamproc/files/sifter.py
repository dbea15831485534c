"""Decide which pieces of a file are records.

What is no event is normal in a log, and a fault in a file of events. Which of the two a file is
shows only at its first event, so what comes before that is held.
"""

import re
from collections.abc import Iterable, Iterator

import msgspec

from streamproc.files.items import Idle, Notice
from streamproc.files.objects import Kind
from streamproc.files.scanner import Scrap, Whole
from streamproc.model.dumps import load_record
from streamproc.model.records import FILE_PARTITION, BadRecord, DeadLetter, Record

_MAX_HELD = 1000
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
_split_items = msgspec.json.Decoder(list[msgspec.Raw]).decode

Item = Record | DeadLetter | Notice | Idle


class Sifter:
    def __init__(self, path: str, event_bytes: int) -> None:
        self._path = path
        self._event_bytes = event_bytes
        self.found_event = False
        self._mentioned_log_lines = False
        self._begin_file()

    def _begin_file(self) -> None:
        self._undecided = True
        self._is_log = False
        self._after_log_line = False
        self._held: list[Record | DeadLetter] = []
        self._held_bytes = 0
        self._passed_over = 0
        self._text_lines = 0

    def in_log(self) -> bool:
        return self._is_log or self._after_log_line

    def sift(self, pieces: Iterable[Whole | Scrap | Idle]) -> Iterator[Item]:
        prefixed = False
        for piece in pieces:
            if isinstance(piece, Idle):
                yield piece
            elif isinstance(piece, Scrap):
                prefixed = piece.before_event and _is_prefix(piece)
                yield from self._scrap(piece)
            else:
                # Logs mention Kafka records too, but a dump has no prefix.
                if piece.kind is Kind.OTHER or (piece.kind is Kind.DUMP and prefixed):
                    yield from self._stray(self._record(piece.line, piece.text))
                else:
                    if self._undecided:
                        yield from self._decide()
                    self._after_log_line = prefixed
                    is_dump = piece.kind is Kind.DUMP
                    yield self._dump(piece) if is_dump else self._record(piece.line, piece.text)
                prefixed = False

    def _scrap(self, scrap: Scrap) -> Iterator[Item]:
        if _TAIL_HEADER.match(scrap.text):
            self._begin_file()
            return
        if _is_prefix(scrap) or _LOG_LINE.match(scrap.text):
            self._after_log_line = True
            self._is_log = self._is_log or self._undecided
            if not (self._is_log or self._mentioned_log_lines):
                self._mentioned_log_lines = True
                message = f"log text among the events is skipped, from line {scrap.line}"
                yield Notice(self._path, message, False)
        if scrap.has_marker and (scrap.opening is not None or self.found_event or self._is_log):
            if self._undecided:
                yield from self._decide()
            yield self._from_scrap(scrap, scrap.text[scrap.opening :])
        elif not self.in_log():
            self._text_lines += scrap.opening is None
            for text in _items(scrap):
                yield from self._stray(self._from_scrap(scrap, text))

    def _stray(self, stray: Record | DeadLetter) -> Iterator[Item]:
        if self.in_log():
            return
        if not self._undecided:
            yield stray
            return
        size = len(stray.value or b"") if isinstance(stray, Record) else 0
        if len(self._held) < _MAX_HELD and self._held_bytes + size <= self._event_bytes:
            self._held.append(stray)
            self._held_bytes += size
        else:
            self._passed_over += 1

    def _decide(self) -> Iterator[Item]:
        held, self._held = self._held, []
        self._undecided, self.found_event = False, True
        if self._is_log:
            return
        if self._text_lines > _MAX_TEXT_LINES:
            self._is_log = True
            yield Notice(self._path, "read as a log: lines with no event are skipped", False)
            return
        yield from held
        if self._passed_over:
            message = f"{self._passed_over:,} more entries before the first event were skipped"
            yield Notice(self._path, message, False)

    def _dump(self, piece: Whole) -> Record | DeadLetter:
        try:
            return load_record(piece.text)
        except BadRecord as error:
            return DeadLetter(self._at(piece.line, piece.text), error.cause, str(error))

    def _from_scrap(self, scrap: Scrap, text: bytes | bytearray) -> Record | DeadLetter:
        if scrap.too_large:
            return self._too_large(scrap.line)
        return self._record(scrap.line, bytes(text).strip())

    def _record(self, line: int, text: bytes) -> Record | DeadLetter:
        return self._at(line, text) if len(text) <= self._event_bytes else self._too_large(line)

    def _too_large(self, line: int) -> DeadLetter:
        message = f"the event is over limits.event_bytes ({self._event_bytes:,})"
        return DeadLetter(self._at(line, None), "too large", message)

    def _at(self, line: int, value: bytes | None) -> Record:
        return Record(self._path, FILE_PARTITION, line, None, None, value)


def _is_prefix(scrap: Scrap) -> bool:
    """Whether it begins with a log's text before an event, good or broken."""
    if not (scrap.before_event or (scrap.has_marker and scrap.opening)):
        return False
    text = scrap.text[: scrap.opening]
    in_array = not scrap.starts_line or text.startswith((b"[", b" ", b"\t"))
    is_item = in_array and text.rstrip().endswith(b",")
    return bool(text.strip(b" \t\r,[]{")) and not is_item


def _items(scrap: Scrap) -> list[bytes]:
    """The array items that a scrap consists of, or else the scrap itself."""
    try:
        items = _split_items(b"[" + scrap.text.strip(b" \t\r,[]") + b"]")
    except (msgspec.DecodeError, RecursionError):
        items = []
    in_array = scrap.before_event or not scrap.starts_line or scrap.text[:1].isspace()
    return [bytes(item) for item in items] if items and in_array else [bytes(scrap.text)]
