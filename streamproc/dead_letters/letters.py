"""A dead letter as a list shows it, without its bytes."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from streamproc.embedded.dead_letters import dead_letter_key
from streamproc.model.digests import digest_of
from streamproc.model.records import INCOMPLETE_HEADER, SINK_HEADER, DeadLetter, Origin
from streamproc.model.times import moment

_ID_DIGITS = 12


class Listed(Struct, frozen=True):
    id: str
    origin: Origin
    source: str
    cause: str
    message: str
    size: int
    rejected_ms: int | None
    not_replayable: str | None

    @classmethod
    def of(cls, letter: DeadLetter, rejected_ms: int | None) -> "Listed":
        record = letter.record
        return cls(
            letter_id(letter),
            Origin.of(record),
            letter.source,
            letter.cause,
            letter.message,
            len(record.value or b""),
            rejected_ms,
            _why_not_replayable(letter),
        )


def letter_as_json(letter: Listed) -> dict[str, object]:
    return {
        "id": letter.id,
        "record": str(letter.origin),
        "source": letter.source or None,
        "cause": letter.cause,
        "message": letter.message,
        "bytes": letter.size,
        "time": moment(letter.rejected_ms),
        "replayable": letter.not_replayable is None,
    }


def letter_id(letter: DeadLetter) -> str:
    """From the record's place and bytes, so it is the same in every list and in both runtimes."""
    return digest_of(dead_letter_key(letter)).hex()[:_ID_DIGITS]


def _why_not_replayable(letter: DeadLetter) -> str | None:
    if INCOMPLETE_HEADER in dict(letter.record.headers):
        return "it holds only a part of its record; have the whole sent again"
    if SINK_HEADER in dict(letter.record.headers):
        return "a catalog refused it; `streamproc sinks repair` sends it again"
    if not letter.source:
        return "it was never read as a record of a source; mend the input, and give it again"
    return None


class NoSuchLetter(Exception):
    pass


class Choice(Struct, frozen=True):
    ids: Sequence[str] = ()
    cause: str | None = None
    source: str | None = None

    def among(self, letters: Iterable[Listed]) -> list[Listed]:
        by_id = {letter.id: letter for letter in letters}
        if missing := [each for each in self.ids if each not in by_id]:
            raise NoSuchLetter(
                f'no dead letter has the id "{missing[0]}"; it may have been replayed, purged or '
                "have expired"
            )
        chosen = (
            letter
            for letter in map(by_id.__getitem__, dict.fromkeys(self.ids) or by_id)
            if self.cause in (None, letter.cause) and self.source in (None, letter.source)
        )
        return sorted(chosen, key=lambda letter: letter.origin)
