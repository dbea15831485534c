"""Cutting a lane's batch into parts, down to one message, after a stage has failed on it."""

from collections.abc import Sequence

from msgspec import Struct, json
from msgspec.structs import replace

from streamproc.fleet.serde import split_messages
from streamproc.model.messages import Admitted, Claimed, Replaced, Touched
from streamproc.model.records import (
    INCOMPLETE_HEADER,
    STAGE_FAILED,
    DeadLetter,
    Incoming,
    Origin,
    Record,
)
from streamproc.runtime.poison import Part
from streamproc.stages.parsed_events import dead_letter_of_events
from streamproc.state.offsets import LanePosition


class PartialBatch(Struct, frozen=True):
    """Some of a batch, as the input of a step."""

    records: Sequence[Incoming]
    stop: int | None = None
    """How many of the last record's messages to take, if not all."""
    error: str | None = None
    """Why its one message is to become a dead letter unread."""


class BatchCutter:
    """Numbers the messages of a batch. A record of an internal topic has many, and others one."""

    def __init__(self, records: Sequence[Incoming], end: LanePosition, *, internal: bool) -> None:
        self._records = records
        self._end = end
        split = [split_messages(record) if internal else [record] for record in records]
        self._messages = [(n, index) for n, own in enumerate(split) for index in range(len(own))]
        self.places = [(records[number].offset, index) for number, index in self._messages]
        self.singles = [single for own in split for single in own]
        """Each message as a record of its own."""
        self.size = len(self._messages)

    def cut(self, part: Part) -> tuple[PartialBatch, LanePosition]:
        """The part as a step's input, and the position to commit with it."""
        if part.stop == self.size:
            number, index, position = len(self._records), 0, self._end
        else:
            number, index = self._messages[part.stop]
            position = replace(self._end, offset=self._records[number].offset)
        if part.start == part.stop:
            return PartialBatch(()), position
        first, last = self._messages[part.start][0], self._messages[part.stop - 1][0]
        return PartialBatch(self._records[first : last + 1], index or None, part.error), position


def dead_letter_of(message: object, record: Incoming, error: str) -> DeadLetter:
    """For a message between two stages. It has the origin of its event, but not the bytes."""
    if isinstance(message, Admitted | Replaced):
        return dead_letter_of_events([message], STAGE_FAILED, error)
    origin, source = Origin.of(record), ""
    if isinstance(message, Claimed | Touched):
        origin, source = message.run_info.origin, message.run_info.source
    value = json.encode(message, enc_hook=repr)
    headers = ((INCOMPLETE_HEADER, b"1"),)
    kept = Record(origin.topic, origin.partition, origin.offset, None, None, value, headers)
    return DeadLetter(kept, STAGE_FAILED, error, source)
