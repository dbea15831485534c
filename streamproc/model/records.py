"""Records as they come from Kafka or a file, and what can become of one."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

Headers = Sequence[tuple[str, bytes | None]]

MAX_MESSAGE_BYTES = 900_000
"""No Kafka message that we write is larger, so a broker's defaults serve."""

FILE_PARTITION = -1
"""The partition of an event read from a file. Its topic is the path, and its offset the line."""

HTTP_TOPIC = "http"
"""In place of a path, for an event that one process took by HTTP."""

DEAD_LETTER_HEADER = "sp-dead-letter"
"""On a dead letter that is read again. Its watermark has passed it, and must not drop it."""

INCOMPLETE_HEADER = "sp-incomplete"
"""On a dead letter that has only some of its record's chunks, and so cannot be processed."""

PARSED_HEADER = "sp-parsed"
"""On a dead letter made after ingest. It has events as they were parsed, and not as they came."""

SINK_HEADER = "sp-sink"
"""On a dead letter that contains what a catalog refused, and no input. It names the sink."""

STAGE_FAILED = "stage failed"
"""The cause of a dead letter whose record makes a stage raise an error, or kills the process."""

PROCESSED = "processed"
NO_LINEAGE = "no lineage"
REPLAY = "replay"
CONTROL = "control"
BUFFERED = "buffered"
DEAD_LETTER = "dead letter"
OUTCOMES = (PROCESSED, NO_LINEAGE, REPLAY, CONTROL, BUFFERED, DEAD_LETTER)
"""Every record is counted under exactly one of these."""


class EscapedName(str):
    """The name of a header that was not UTF-8. Stock aiokafka never gets past such a record."""

    seen = False
    """Whether this process has read one. Until it has, no batch needs searching for them."""

    def __init__(self, name: str) -> None:
        EscapedName.seen = True


class Incoming(Protocol):
    """What the stages need of a record. aiokafka's records fit without being copied."""

    @property
    def topic(self) -> str: ...
    @property
    def partition(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int | None: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Headers: ...


class Record(Struct, frozen=True, array_like=True, gc=False):
    """An `Incoming` of our own, which can be stored."""

    topic: str
    partition: int
    offset: int
    timestamp: int | None
    key: bytes | None
    value: bytes | None
    headers: Headers = ()

    @classmethod
    def of(cls, record: Incoming) -> "Record":
        return cls(
            topic=record.topic,
            partition=record.partition,
            offset=record.offset,
            timestamp=record.timestamp,
            key=record.key,
            value=record.value,
            headers=tuple(record.headers),
        )


class Origin(Struct, frozen=True, order=True, array_like=True, gc=False):
    """Where a record was read."""

    topic: str
    partition: int
    offset: int

    @classmethod
    def of(cls, record: Incoming) -> "Origin":
        return cls(record.topic, record.partition, record.offset)

    def __str__(self) -> str:
        if self.partition == FILE_PARTITION:
            return f"{self.topic}:{self.offset}"
        return f"{self.topic}:{self.partition}:{self.offset}"


class BadRecord(ValueError):
    """A record that can never be processed as it is. It becomes a dead letter.

    The message names the field and the cause, and never quotes a value that may be secret.
    """

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause
        """A short fixed phrase to group dead letters by: "invalid JSON"."""
        self.record: Record | None = None
        """The dead letter's record, where that is more than the one message being read."""


class DeadLetter(Struct, frozen=True, array_like=True):
    """A record that was rejected, and why."""

    record: Record
    """With the assembled, decompressed value where there is one."""
    cause: str
    """As in `BadRecord`."""
    message: str
    source: str = ""
    """The name of the source whose settings apply when it is processed again."""

    @property
    def error(self) -> str:
        return f"{Origin.of(self.record)}: {self.cause}: {self.message}"
