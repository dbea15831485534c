"""The dead letter of events that were rejected after ingest, when their bytes are long gone.

It has the parsed events, which ingest passes on as they are when it is replayed. They are JSON, so
that an operator can read them and `check` can find the datasets that they name.
"""

from collections.abc import Sequence

from msgspec import DecodeError, json
from msgspec.structs import replace

from streamproc.model.messages import Admitted, Replaced
from streamproc.model.records import PARSED_HEADER, BadRecord, DeadLetter, Record

ParsedEvent = Admitted | Replaced


def dead_letter_of_events(events: Sequence[ParsedEvent], cause: str, message: str) -> DeadLetter:
    """It has the origin of the last event."""
    marked = [replace(e, was_rejected=True) if isinstance(e, Replaced) else e for e in events]
    origin, headers = events[-1].origin, ((PARSED_HEADER, b"1"),)
    value = json.encode(marked)
    record = Record(origin.topic, origin.partition, origin.offset, None, None, value, headers)
    return DeadLetter(record, cause, message, events[-1].source)


def events_in(value: bytes | None) -> list[ParsedEvent]:
    try:
        return json.decode(value or b"", type=list[ParsedEvent])
    except (DecodeError, UnicodeDecodeError, RecursionError):
        message = f"it has {PARSED_HEADER}, but not the events of a dead letter"
        raise BadRecord("invalid header", message) from None
