"""The tables in which the embedded runtime stores its dead letters until they expire.

They are in the lane `DEAD_LETTER_LANE`. A fleet writes its dead letters to a topic instead.
"""

from collections.abc import Iterator

from streamproc.model.digests import digest_of
from streamproc.model.records import DeadLetter, Origin
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

# Each dead letter has one row in all three, under its `dead_letter_key`. The time is stored
# separately because it is needed to find the timer again when the dead letter is removed.
DEAD_LETTERS = Table("dead-letter", DeadLetter, large=True, on_rebuild="keep")
_REJECTED_MS = Table("dead-letter-time", int, on_rebuild="keep")
_EXPIRY_TIMERS = TimerQueue("dead-letter-by-time", bytes, on_rebuild="keep")

_MAX_EXPIRED_PER_BATCH = 1_000


def origin_key(origin: Origin) -> bytes:
    """A key that sorts records by topic, partition and offset."""
    return text_key(origin.topic) + number_key(origin.partition) + number_key(origin.offset)


def dead_letter_key(dead_letter: DeadLetter) -> bytes:
    """The key of a dead letter's rows, which is the same whenever that record is rejected.

    It covers the record's bytes too, since different records can share an origin: every run
    that reads standard input has a first line.
    """
    record = dead_letter.record
    return origin_key(Origin.of(record)) + digest_of((record.key, record.value))


def store_dead_letter(state: State, dead_letter: DeadLetter, now_ms: int) -> None:
    """Store a dead letter. It replaces an earlier one of the same record, and expires afresh."""
    key = dead_letter_key(dead_letter)
    remove_dead_letter(state, key)
    state[DEAD_LETTERS].put(key, dead_letter)
    state[_REJECTED_MS].put(key, now_ms)
    _EXPIRY_TIMERS.add(state, now_ms, key, key)


def remove_dead_letter(state: State, key: bytes) -> None:
    """Remove a dead letter and its timer, if it is stored."""
    rejected_ms = state[_REJECTED_MS].get(key)
    if rejected_ms is not None:
        _EXPIRY_TIMERS.remove(state, rejected_ms, key)
        state[_REJECTED_MS].delete(key)
    state[DEAD_LETTERS].delete(key)


def expire_dead_letters(state: State, until_ms: int) -> bool:
    """Remove a batch of the dead letters rejected up to that time. True if more may be due."""
    due = _EXPIRY_TIMERS.take(state, until_ms, _MAX_EXPIRED_PER_BATCH)
    for key in due:
        remove_dead_letter(state, key)
    return len(due) == _MAX_EXPIRED_PER_BATCH


def scan_dead_letters(
    state: State, start: bytes = b""
) -> Iterator[tuple[bytes, DeadLetter, int | None]]:
    """Each stored dead letter in key order, between its key and the time it was rejected."""
    for key, dead_letter in state[DEAD_LETTERS].scan(start=start):
        yield key, dead_letter, state[_REJECTED_MS].get(key)
