"""Where the embedded runtime keeps its dead letters."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from streamproc.model.digests import digest_of
from streamproc.model.records import INCOMPLETE_HEADER, SINK_HEADER, DeadLetter, Origin
from streamproc.model.times import format_time
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

DEAD_LETTERS = Table("dead-letter", DeadLetter, large=True, on_rebuild="keep")

KEPT_SINCE = Table("dead-letter-time", int, on_rebuild="keep")

_BY_TIME = TimerQueue("dead-letter-by-time", bytes, on_rebuild="keep")

_EXPIRED_PER_BATCH = 1_000


def dead_letter_key(letter: DeadLetter) -> bytes:
    """A rerun gives the same key. Another record on the same line, as on stdin, does not."""
    record = letter.record
    place = text_key(record.topic) + number_key(record.partition) + number_key(record.offset)
    return place + digest_of((record.key, record.value))


def store_dead_letter(state: State, letter: DeadLetter, now_ms: int) -> None:
    remove_dead_letter(state, key := dead_letter_key(letter))
    state[DEAD_LETTERS].put(key, letter)
    state[KEPT_SINCE].put(key, now_ms)
    _BY_TIME.add(state, now_ms, key, key)


def remove_dead_letter(state: State, key: bytes) -> None:
    if (since := state[KEPT_SINCE].get(key)) is not None:
        _BY_TIME.remove(state, since, key)
        state[KEPT_SINCE].delete(key)
    state[DEAD_LETTERS].delete(key)


def expire_dead_letters(state: State, until_ms: int) -> bool:
    """True if more may be due."""
    due = _BY_TIME.take(state, until_ms, _EXPIRED_PER_BATCH)
    for key in due:
        remove_dead_letter(state, key)
    return len(due) == _EXPIRED_PER_BATCH


_ID_DIGITS = 12


class DeadLetterSummary(Struct, frozen=True):
    id: str
    origin: Origin
    source: str
    cause: str
    message: str
    size: int
    rejected_ms: int | None
    not_replayable: str | None

    @classmethod
    def of(cls, letter: DeadLetter, rejected_ms: int | None) -> "DeadLetterSummary":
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


def letter_as_json(letter: DeadLetterSummary) -> dict[str, object]:
    return {
        "id": letter.id,
        "record": str(letter.origin),
        "source": letter.source or None,
        "cause": letter.cause,
        "message": letter.message,
        "bytes": letter.size,
        "time": format_time(letter.rejected_ms),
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


class NoSuchDeadLetter(Exception):
    pass


class DeadLetterFilter(Struct, frozen=True):
    ids: Sequence[str] = ()
    cause: str | None = None
    source: str | None = None

    def among(self, letters: Iterable[DeadLetterSummary]) -> list[DeadLetterSummary]:
        by_id = {letter.id: letter for letter in letters}
        if missing := [each for each in self.ids if each not in by_id]:
            raise NoSuchDeadLetter(
                f'no dead letter has the id "{missing[0]}"; it may have been replayed, purged or '
                "have expired"
            )
        chosen = (
            letter
            for letter in map(by_id.__getitem__, dict.fromkeys(self.ids) or by_id)
            if self.cause in (None, letter.cause) and self.source in (None, letter.source)
        )
        return sorted(chosen, key=lambda letter: letter.origin)
