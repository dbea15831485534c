"""The wrapper in which a record travels through the intake, to be processed again."""

from collections.abc import Sequence

from msgspec import DecodeError, Struct, msgpack
from msgspec.structs import replace

from streamproc.config.settings import Config, Source
from streamproc.model.digests import digest_of
from streamproc.model.records import (
    DEAD_LETTER_HEADER,
    FILE_PARTITION,
    PARSED_HEADER,
    BadRecord,
    Record,
)

REDRIVE_HEADER = "sp-resent"
"""Marks an intake record whose value is an encoded `Redrive`."""


class Redrive(Struct, frozen=True, array_like=True):
    """A record that an operator sends again, with the source whose settings apply to it.

    It goes through the intake because its own topic belongs to its producer.
    """

    source: str
    record: Record
    before: Sequence[Record] = ()
    """What must be read first: a Venice record's StartOfPush, and its chunks."""

    def wrapped(self) -> Record:
        """Encode this as an intake record. Like an event from a file, it has no partition yet."""
        return Record(
            topic="",
            partition=FILE_PARTITION,
            offset=0,
            timestamp=None,
            key=None,
            value=msgpack.encode(self),
            headers=[(REDRIVE_HEADER, b"1")],
        )

    @classmethod
    def unwrap(cls, value: bytes | None) -> "Redrive":
        try:
            return msgpack.decode(value or b"", type=cls)
        except (DecodeError, UnicodeDecodeError, RecursionError):
            message = f"it has {REDRIVE_HEADER}, but is not a record that streamproc sent again"
            raise BadRecord("invalid header", message) from None

    def source_in(self, config: Config) -> Source:
        """Find its source by name first, since a named source may have moved to another topic."""
        if self.is_parsed:
            return config.intake  # its own source's envelope has been taken off
        named = (source for source in config.all_sources if source.id == self.source)
        return next(named, None) or config.source_of(self.record.topic)

    @property
    def is_parsed(self) -> bool:
        return PARSED_HEADER in dict(self.record.headers)

    @property
    def unfiltered(self) -> Record:
        """The record, with the header that stops a watermark from dropping it."""
        others = [header for header in self.record.headers if header[0] != DEAD_LETTER_HEADER]
        return replace(self.record, headers=[*others, (DEAD_LETTER_HEADER, b"1")])

    @property
    def identity(self) -> bytes:
        """A digest that a record shares with its dead letter, whose value may be partly decoded."""
        record = self.record
        return digest_of((record.topic, record.partition, record.offset, record.timestamp))
