"""A page of dead letters, and one letter's bytes.

These questions are put only to the server's own lanes. They must stay out of `questions.py`:
whoever may read can ask those.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.lanes import DEAD_LETTER_LANE
from streamproc.model.records import DeadLetter
from streamproc.queries.base import Query
from streamproc.runtime.dead_letters import DEAD_LETTERS, KEPT_SINCE, DeadLetterSummary
from streamproc.state.store import CHECKPOINT_KEY, Store
from streamproc.state.tables import State


class LetterPage(Struct):
    letters: list[DeadLetterSummary]
    next: bytes | None
    causes: Counter[str] | None
    """Of all that the filters choose. It takes reading them all, so only a first page has it."""


class DeadLettersQuery(Query[LetterPage], frozen=True):
    cause: str | None
    source: str | None
    start: bytes
    limit: int

    def wants(self, lane: str) -> bool:
        return lane == DEAD_LETTER_LANE

    def answer(self, lane: str, store: Store, config: Config) -> LetterPage:
        return self.page((key, listed) for key, listed, _ in _kept(store, self.start))

    def page(self, in_order: Iterable[tuple[bytes, DeadLetterSummary]]) -> LetterPage:
        page = LetterPage([], None, None if self.start else Counter())
        for key, letter in in_order:
            chosen = self.cause in (None, letter.cause) and self.source in (None, letter.source)
            if key < self.start or not chosen:
                continue
            if len(page.letters) < self.limit:
                page.letters.append(letter)
            else:
                page.next = page.next or key
            if page.causes is not None:
                page.causes[letter.cause] += 1
            elif page.next:
                break
        return page


class RawDeadLetterQuery(Query[tuple[DeadLetterSummary, DeadLetter] | None], frozen=True):
    id: str

    def wants(self, lane: str) -> bool:
        return lane == DEAD_LETTER_LANE

    def answer(
        self, lane: str, store: Store, config: Config
    ) -> tuple[DeadLetterSummary, DeadLetter] | None:
        return next(((each, raw) for _, each, raw in _kept(store) if each.id == self.id), None)


class IsReplicaQuery(Query[bool], frozen=True):
    """Whether a lane follows a changelog, and so sends its dead letters to the topic."""

    def wants(self, lane: str) -> bool:
        return True

    def answer(self, lane: str, store: Store, config: Config) -> bool:
        return store.get(CHECKPOINT_KEY) is not None


def _kept(
    store: Store, start: bytes = b""
) -> Iterator[tuple[bytes, DeadLetterSummary, DeadLetter]]:
    for key, letter in State(store)[DEAD_LETTERS].scan(start=start):
        yield key, DeadLetterSummary.of(letter, State(store)[KEPT_SINCE].get(key)), letter
