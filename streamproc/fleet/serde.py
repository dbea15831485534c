"""How messages cross an internal topic: many in one record, or a large one in many."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from msgspec import DecodeError, Raw, msgpack

from streamproc.envelopes.headers import (
    HeaderMap,
    read_chunk_header,
    read_number,
    room_for_value,
    split_into_chunks,
)
from streamproc.kafka.aiokafka_internals import Message
from streamproc.model.records import BadRecord, DeadLetter, Incoming, Record
from streamproc.state.keys import number_key, text_key
from streamproc.state.store import FORMAT_VERSION, StateError
from streamproc.state.tables import State, Table

M = TypeVar("M")

_FORMAT = "sp-format"
_HEADERS = [(_FORMAT, b"%d" % FORMAT_VERSION)]
_ROOM = room_for_value(None, _HEADERS) - len(b"\xdd1234")  # less an array's header

_SLICES = Table("parcel slice", bytes, large=True, on_rebuild="clear")
"""By chunk id and index. Several lanes send at once, and a fetch may end between two slices."""

_encode = msgpack.Encoder().encode


def pack(messages: Iterable[object], chunk_id: str) -> Iterator[Message]:
    """The id need only differ between senders: each finishes a parcel before its next."""
    for group in _groups(messages):
        for value, headers in split_into_chunks(None, _encode(group), _HEADERS, chunk_id):
            yield None, value, headers, None


def _groups(messages: Iterable[object]) -> Iterator[list[Raw]]:
    group: list[Raw] = []
    size = 0
    for encoded in map(_encode, messages):
        if group and size + len(encoded) > _ROOM:
            yield group
            group, size = [], 0
        group.append(Raw(encoded))
        size += len(encoded)
    if group:
        yield group


class BatchDeserializer(Generic[M]):
    def __init__(self, message_type: Any) -> None:
        self._decode = msgpack.Decoder(list[message_type]).decode

    def unpack(self, records: Sequence[Incoming], state: State) -> tuple[list[M], list[DeadLetter]]:
        """The messages that are now whole, and whatever something else wrote to the topic."""
        messages: list[M] = []
        strays = []
        for record in records:
            try:
                if (parcel := _whole(record, state)) is not None:
                    messages += self._decode(parcel)
            except (BadRecord, DecodeError) as error:
                strays.append(DeadLetter(Record.of(record), "not an internal message", str(error)))
        return messages, strays


def _whole(record: Incoming, state: State) -> bytes | None:
    headers: HeaderMap = dict(record.headers)
    if (version := read_number(headers, _FORMAT)) > FORMAT_VERSION:
        raise StateError(
            f'the topic "{record.topic}" holds messages of format {version}, and this release '
            f"reads up to format {FORMAT_VERSION}; upgrade streamproc"
        )
    value = record.value or b""
    if (piece := read_chunk_header(headers)) is None:
        return value
    rows, parcel = state[_SLICES], text_key(piece.id)
    if piece.index + 1 < piece.count:
        rows.put(parcel + number_key(piece.index), value)
        return None
    earlier = dict(rows.scan(parcel))
    for key in earlier:
        rows.delete(key)
    return b"".join([*earlier.values(), value])
