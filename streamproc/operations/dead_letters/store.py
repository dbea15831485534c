"""What every store of dead letters offers, and how an operator selects some of its contents."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, Self

from msgspec import Struct

from streamproc.embedded.results import Totals
from streamproc.model.records import Origin
from streamproc.queries.ingest.dead_letters import DeadLetterSummary, RawDeadLetter


class NoSuchDeadLetter(Exception):
    """The store has no dead letter with a requested id."""

    @classmethod
    def with_id(cls, dead_letter_id: str) -> Self:
        return cls(
            f'no dead letter has the id "{dead_letter_id}"; it may have been replayed, purged or '
            "have expired"
        )


class PurgeResult(Struct, frozen=True):
    """What a purge could not erase."""

    bytes_remain: int = 0
    """How many of the dead letters keep their bytes, as this client may not delete in Kafka."""


class Processed(Struct, frozen=True):
    """The result of a replay that this process carried out itself."""

    totals: Totals

    @property
    def any_rejected(self) -> bool:
        return bool(self.totals.dead_letters)


class SentToIntake(Struct, frozen=True):
    """The result of a replay that was handed to a fleet, so its outcome is not known yet."""

    count: int

    @property
    def any_rejected(self) -> bool:
        return False


ReplayResult = Processed | SentToIntake


class DeadLetterStore(Protocol):
    """Read access to a deployment's dead letters: in a state directory, a topic or a server."""

    @property
    def unavailable(self) -> Mapping[str, str]:
        """The parts of the store that the calls so far could not read, each with the reason."""
        ...

    async def summaries(self) -> list[DeadLetterSummary]:
        """One for each dead letter, in no particular order."""
        ...

    async def get(self, dead_letter_id: str) -> RawDeadLetter:
        """One dead letter with its original bytes. Raises if there is none with that id."""
        ...


class WritableDeadLetterStore(DeadLetterStore, Protocol):
    """A store that can also be changed. Its methods take summaries that it returned itself."""

    async def purge(self, selected: Sequence[DeadLetterSummary]) -> PurgeResult:
        """Remove the dead letters without processing them."""
        ...

    async def replay(self, selected: Sequence[DeadLetterSummary]) -> ReplayResult:
        """Process the dead letters again, and remove them. One that fails again comes back."""
        ...

    async def superseded(self, selected: Sequence[DeadLetterSummary]) -> Mapping[Origin, Origin]:
        """Those that would be forwarded after a newer value of their key, each with that record."""
        ...


class DeadLetterFilter(Struct, frozen=True):
    """An operator's selection of dead letters. With no field set, it selects all."""

    ids: Sequence[str] = ()
    cause: str | None = None
    source: str | None = None

    def select(self, summaries: Iterable[DeadLetterSummary]) -> list[DeadLetterSummary]:
        """The matching summaries, by origin. Raises `NoSuchDeadLetter` for an unknown id."""
        by_id = {summary.id: summary for summary in summaries}
        for dead_letter_id in self.ids:
            if dead_letter_id not in by_id:
                raise NoSuchDeadLetter.with_id(dead_letter_id)
        distinct_ids = dict.fromkeys(self.ids or by_id)
        candidates = (by_id[dead_letter_id] for dead_letter_id in distinct_ids)
        selected = (each for each in candidates if each.matches(self.cause, self.source))
        return sorted(selected, key=lambda summary: summary.origin)
