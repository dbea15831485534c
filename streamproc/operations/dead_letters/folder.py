"""The dead letters of an embedded state."""

from collections.abc import Iterator, Sequence

from streamproc.embedded.runtime import Runtime
from streamproc.model.lanes import DEAD_LETTER_LANE
from streamproc.model.records import DeadLetter
from streamproc.runtime.dead_letters import (
    DEAD_LETTERS,
    KEPT_SINCE,
    DeadLetterSummary,
    remove_dead_letter,
)
from streamproc.state.rocks import Database
from streamproc.state.tables import State

_BATCH_BYTES = 4 * 1024 * 1024
_BATCH_LETTERS = 1_000


class Folder:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._keys: dict[str, bytes] = {}
        self.letters: list[DeadLetterSummary] = []
        for key, letter in self._state()[DEAD_LETTERS].scan():
            self.letters.append(
                listed := DeadLetterSummary.of(letter, self._state()[KEPT_SINCE].get(key))
            )
            self._keys[listed.id] = key

    def content(self, listed: DeadLetterSummary) -> DeadLetter | None:
        """None if it has expired since it was listed."""
        return self._state()[DEAD_LETTERS].get(self._keys[listed.id])

    def purge(self, chosen: Sequence[DeadLetterSummary]) -> None:
        state = self._state()
        for listed in chosen:
            remove_dead_letter(state, self._keys[listed.id])
        self._database.write({DEAD_LETTER_LANE: state.changes()}, sync=True)

    def replay(self, chosen: Sequence[DeadLetterSummary], runtime: Runtime) -> None:
        for batch in _batches(chosen):
            runtime.replay([letter for listed in batch if (letter := self.content(listed))])

    def _state(self) -> State:
        return State(self._database.lane(DEAD_LETTER_LANE))


def _batches(letters: Sequence[DeadLetterSummary]) -> Iterator[Sequence[DeadLetterSummary]]:
    start = size = 0
    for stop, letter in enumerate(letters, 1):
        size += letter.size
        if size >= _BATCH_BYTES or stop - start == _BATCH_LETTERS or stop == len(letters):
            yield letters[start:stop]
            start, size = stop, 0
