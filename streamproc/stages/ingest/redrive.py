"""A record that an operator sends again, wrapped so that it can travel in the intake topic."""

from collections.abc import Sequence

from msgspec import DecodeError, Struct, msgpack
from msgspec.structs import replace

from streamproc.config.settings import Config, Source
from streamproc.model.digests import digest_of
from streamproc.model.records import DEAD_LETTER_HEADER, FILE_PARTITION, BadRecord, Record
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

RESENT_HEADER = "sp-resent"

_FORWARDED = Table("resent-forwarded", bool, on_rebuild="clear")
_BY_TIME = TimerQueue("resent-forwarded-by-time", bytes, on_rebuild="clear")
_FORGOTTEN_PER_BATCH = 1_000


class Redrive(Struct, frozen=True, array_like=True):
    source: str
    record: Record
    before: Sequence[Record] = ()
    """What must be read first: a Venice record's StartOfPush, and its chunks."""

    def wrapped(self) -> Record:
        """Like an event from a file, it has no partition yet, and belongs to the intake."""
        headers = [(RESENT_HEADER, b"1")]
        return Record("", FILE_PARTITION, 0, None, None, msgpack.encode(self), headers)

    @classmethod
    def unwrap(cls, value: bytes | None) -> "Redrive":
        try:
            return msgpack.decode(value or b"", type=cls)
        except (DecodeError, UnicodeDecodeError, RecursionError):
            message = f"it has {RESENT_HEADER}, but is not a record that streamproc sent again"
            raise BadRecord("invalid header", message) from None

    def source_in(self, config: Config) -> Source:
        """By name first, since a named source may have gone on to another topic."""
        named = (source for source in config.all_sources if source.id == self.source)
        return next(named, None) or config.source_of(self.record.topic)

    @property
    def unfiltered(self) -> Record:
        """The record, marked so that no watermark drops it."""
        others = [header for header in self.record.headers if header[0] != DEAD_LETTER_HEADER]
        return replace(self.record, headers=[*others, (DEAD_LETTER_HEADER, b"1")])

    @property
    def identity(self) -> bytes:
        """The same for a record and for its dead letter, which may be partly unwrapped."""
        record = self.record
        return digest_of((record.topic, record.partition, record.offset, record.timestamp))


def was_forwarded(state: State, resent: Redrive) -> bool:
    return bool(state[_FORWARDED].get(resent.identity))


def note_forwarded(state: State, resent: Redrive, now_ms: int) -> None:
    state[_FORWARDED].put(identity := resent.identity, True)
    _BY_TIME.add(state, now_ms, identity, identity)


def forget_forwarded(state: State, until_ms: int) -> None:
    for identity in _BY_TIME.take(state, until_ms, _FORGOTTEN_PER_BATCH):
        state[_FORWARDED].delete(identity)
