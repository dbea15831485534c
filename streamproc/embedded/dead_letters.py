"""Where the embedded runtime keeps its dead letters."""

from streamproc.model.digests import digest_of
from streamproc.model.records import DeadLetter
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import Agenda

DEAD_LETTERS = Table("dead-letter", DeadLetter, large=True)
KEPT_SINCE = Table("dead-letter-time", int)
_BY_TIME = Agenda("dead-letter-by-time", bytes)
_EXPIRED_PER_BATCH = 1_000


def dead_letter_key(letter: DeadLetter) -> bytes:
    """A rerun gives the same key. Another record on the same line, as on stdin, does not."""
    record = letter.record
    place = text_key(record.topic) + number_key(record.partition) + number_key(record.offset)
    return place + digest_of((record.key, record.value))


def keep_letter(state: State, letter: DeadLetter, now_ms: int) -> None:
    remove_letter(state, key := dead_letter_key(letter))
    state[DEAD_LETTERS].put(key, letter)
    state[KEPT_SINCE].put(key, now_ms)
    _BY_TIME.add(state, now_ms, key, key)


def remove_letter(state: State, key: bytes) -> None:
    if (since := state[KEPT_SINCE].get(key)) is not None:
        _BY_TIME.remove(state, since, key)
        state[KEPT_SINCE].delete(key)
    state[DEAD_LETTERS].delete(key)


def expire_letters(state: State, until_ms: int) -> bool:
    """True if more may be due."""
    due = _BY_TIME.take(state, until_ms, _EXPIRED_PER_BATCH)
    for key in due:
        remove_letter(state, key)
    return len(due) == _EXPIRED_PER_BATCH
