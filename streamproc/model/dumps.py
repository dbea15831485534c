"""The record dump: JSON Lines with base64 keys, values and headers."""

import msgspec
from msgspec import UNSET, Struct, UnsetType

from streamproc.model.errors import decoding_fault
from streamproc.model.records import (
    DEAD_LETTER_HEADER,
    BadRecord,
    DeadLetter,
    Incoming,
    Origin,
    Record,
)


class _Line(Struct, kw_only=True):
    """One line of a dump. Only a dead letter has the last three fields."""

    topic: str
    partition: int
    offset: int
    timestamp: int | None = None
    key: bytes | None = None
    value: bytes | None
    headers: dict[str, bytes | None] | None = None
    error: str | UnsetType = UNSET
    cause: str | UnsetType = UNSET
    source: str | UnsetType = UNSET


_decode = msgspec.json.Decoder(_Line).decode
_INT64 = range(-(2**63), 2**63)


def _line(record: Incoming) -> _Line:
    return _Line(
        topic=record.topic,
        partition=record.partition,
        offset=record.offset,
        timestamp=record.timestamp,
        key=record.key,
        value=record.value,
        headers=dict(record.headers),
    )


def dump_record(record: Incoming) -> bytes:
    return msgspec.json.encode(_line(record))


def dump_dead_letter(dead_letter: DeadLetter) -> bytes:
    line = _line(dead_letter.record)
    line.error = dead_letter.error
    line.cause = dead_letter.cause
    line.source = dead_letter.source
    return msgspec.json.encode(line)


def load_record(text: bytes) -> Record:
    """Read one line of a dump. A dead letter is read as its record, with a header that says so."""
    line = _load(text)
    if line.error is UNSET:
        return _record(line, {})
    return _record(line, {DEAD_LETTER_HEADER: b"1"})


def load_dead_letter(text: bytes) -> DeadLetter:
    line = _load(text)
    if line.error is UNSET or line.cause is UNSET:
        raise BadRecord("invalid record dump", "it is not a dead letter")
    record = _record(line, {})
    message = line.error.removeprefix(f"{Origin.of(record)}: {line.cause}: ")
    source = "" if line.source is UNSET else line.source
    return DeadLetter(record, line.cause, message, source)


def _load(text: bytes) -> _Line:
    try:
        line = _decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadRecord("invalid record dump", decoding_fault(error)) from None
    for name in ("partition", "offset", "timestamp"):
        if (getattr(line, name) or 0) not in _INT64:
            raise BadRecord("invalid record dump", f"`$.{name}` does not fit in 64 bits")
    return line


def _record(line: _Line, added_headers: dict[str, bytes]) -> Record:
    headers = tuple(((line.headers or {}) | added_headers).items())
    return Record(
        topic=line.topic,
        partition=line.partition,
        offset=line.offset,
        timestamp=line.timestamp,
        key=line.key,
        value=line.value,
        headers=headers,
    )
