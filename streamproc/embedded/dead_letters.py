"""Where the embedded runtime keeps its dead letters."""

from streamproc.model.digests import digest_of
from streamproc.model.records import DeadLetter
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import Table

DEAD_LETTER_LANE = "dead-letters"

DEAD_LETTERS = Table("dead-letter", DeadLetter, large=True)


def dead_letter_key(letter: DeadLetter) -> bytes:
    """A rerun gives the same key. Another record on the same line, as on stdin, does not."""
    record = letter.record
    place = text_key(record.topic) + number_key(record.partition) + number_key(record.offset)
    return place + digest_of((record.key, record.value))
