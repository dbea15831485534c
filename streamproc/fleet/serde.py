"""How messages are serialized on the internal topics, between two stages.

A Kafka record is a MessagePack array of many messages. A message that is too large for a record
gets an array to itself, which is split into chunks.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

from more_itertools import constrained_batches
from msgspec import DecodeError, Raw, msgpack
from msgspec.structs import replace

from streamproc.envelopes.headers import (
    HeaderMap,
    read_chunk_header,
    read_number,
    room_for_value,
    split_into_chunks,
)
from streamproc.kafka.aiokafka_batches import OutgoingMessage
from streamproc.model.errors import decoding_fault
from streamproc.model.records import BadRecord, DeadLetter, Incoming, Record
from streamproc.stages import scrub
from streamproc.state.keys import number_key, text_key
from streamproc.state.store import FORMAT_VERSION, StateError
from streamproc.state.tables import State, Table

M = TypeVar("M")

_FORMAT_HEADER = "sp-format"
_HEADERS = [(_FORMAT_HEADER, b"%d" % FORMAT_VERSION)]
_MAX_ARRAY_BYTES = room_for_value(None, _HEADERS) - len(b"\xdd1234")  # less an array's header

_CHUNKS = Table("parcel slice", bytes, large=True, on_rebuild="clear")
"""The chunks of unfinished arrays, by chunk id and index.

They are kept in the state because several lanes send at once, and a batch may end between two.
"""

_TAKEN = Table("messages-taken", tuple[int, int], on_rebuild="clear")
"""One row, while a record is committed in parts: its offset, and how many messages are done."""

_encode = msgpack.Encoder().encode


def pack(messages: Iterable[object], chunk_id: str) -> Iterator[OutgoingMessage]:
    """Serialize messages, in order, into as few Kafka messages as the size limit allows.

    `chunk_id` need only differ between senders, since each finishes one array before its next.
    """
    encoded = map(Raw, map(_encode, messages))
    for array in constrained_batches(encoded, _MAX_ARRAY_BYTES, strict=False):
        for value, headers in split_into_chunks(None, _encode(array), _HEADERS, chunk_id):
            yield None, value, headers, None


def split_messages(record: Incoming) -> list[Incoming]:
    """A record for each message, at no offset. A chunk or a foreign record is left whole."""
    with suppress(BadRecord, DecodeError):
        if read_chunk_header(dict(record.headers)) is None:
            copy = replace(Record.of(record), offset=-1)
            messages = msgpack.decode(record.value or b"", type=list[Raw])
            return [replace(copy, value=_encode([each])) for each in messages] or [record]
    return [record]


class BatchDeserializer(Generic[M]):
    """Reads back the messages of one type that `pack` wrote."""

    def __init__(self, message_type: Any) -> None:
        self._decode = msgpack.Decoder(list[message_type]).decode

    def unpack(
        self, records: Sequence[Incoming], state: State, stop: int | None = None
    ) -> tuple[list[M], list[DeadLetter]]:
        """The messages that these records complete, and a dead letter for each foreign record.

        A foreign record is one that something other than a worker wrote to the topic. With
        `stop`, the last record's messages from that index on are left for a later call.
        """
        taken = state[_TAKEN].get(b"") if records else None
        if taken:
            state[_TAKEN].delete(b"")
        messages: list[M] = []
        foreign = []
        for record in records:
            try:
                array = _join_chunks(record, state)
                start = taken[1] if taken and taken[0] == record.offset else 0
                end = stop if record is records[-1] else None
                if end is not None:
                    state[_TAKEN].put(b"", (record.offset, max(start, end)))
                if array is not None:
                    messages += self._decode(array)[start:end]
            except (BadRecord, DecodeError) as error:
                foreign.append(
                    DeadLetter(Record.of(record), "not an internal message", decoding_fault(error))
                )
        return messages, foreign


def _join_chunks(record: Incoming, state: State) -> bytes | None:
    """The encoded array that this record completes, or None if more of its chunks are to come."""
    headers: HeaderMap = dict(record.headers)
    version = read_number(headers, _FORMAT_HEADER)
    if version > FORMAT_VERSION:
        raise StateError(
            f'the topic "{record.topic}" holds messages of format {version}, and this release '
            f"reads up to format {FORMAT_VERSION}; upgrade streamproc"
        )
    if version < scrub.FIRST_SCRUBBED_FORMAT:
        scrub.start_pass(state)
    value = record.value or b""
    chunk = read_chunk_header(headers)
    if chunk is None:
        return value
    rows = state[_CHUNKS]
    prefix = text_key(chunk.id)
    if chunk.index + 1 < chunk.count:
        rows.put(prefix + number_key(chunk.index), value)
        return None
    earlier = dict(rows.scan(prefix))
    for key in earlier:
        rows.delete(key)
    return b"".join([*earlier.values(), value])
