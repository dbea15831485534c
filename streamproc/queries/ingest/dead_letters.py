"""Describing dead letters, and the queries that read them from an embedded state.

All these queries are `local_only`. The read token is enough to send a server any other query,
and a raw record, which may contain secrets, needs the admin token.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from heapq import nsmallest
from itertools import islice
from operator import itemgetter
from typing import Annotated, NamedTuple, Self

from msgspec import Meta, Raw, Struct, field

from streamproc.config.settings import Config
from streamproc.model.digests import digest_of
from streamproc.model.lanes import DEAD_LETTER_LANE
from streamproc.model.records import INCOMPLETE_HEADER, SINK_HEADER, DeadLetter, Origin
from streamproc.model.times import format_time
from streamproc.queries.base import Query
from streamproc.queries.responses import PagedResponse
from streamproc.runtime.dead_letters import dead_letter_key, scan_dead_letters
from streamproc.state.keys import number_key
from streamproc.state.store import CHECKPOINT_KEY, KeyValueStore
from streamproc.state.tables import State

_ID_HEX_DIGITS = 12


class BriefDeadLetterSummary(Struct, frozen=True):
    """The fields of a summary that `dead-letters list --json` prints."""

    id: str
    """Derived from the record's origin and bytes, so it is the same in every store."""
    record: str
    """The record's origin, as `explain` takes it."""
    source: str | None
    """None if it was never read as a record of a source."""
    cause: str
    message: str
    size: int = field(name="bytes")
    """The length of the record's value."""
    time: str | None
    """When it was rejected, if that is known."""
    replayable: bool


class DeadLetterSummary(BriefDeadLetterSummary, frozen=True):
    """A dead letter without its key, headers and value, which may contain secrets."""

    topic: str
    partition: int
    offset: int
    time_ms: int | None
    why_not_replayable: str | None

    @classmethod
    def of(cls, dead_letter: DeadLetter, rejected_ms: int | None) -> Self:
        record = dead_letter.record
        why_not_replayable = _why_not_replayable(dead_letter)
        return cls(
            id=digest_of(dead_letter_key(dead_letter)).hex()[:_ID_HEX_DIGITS],
            record=str(Origin.of(record)),
            source=dead_letter.source or None,
            cause=dead_letter.cause,
            message=dead_letter.message,
            size=len(record.value or b""),
            time=format_time(rejected_ms),
            replayable=why_not_replayable is None,
            topic=record.topic,
            partition=record.partition,
            offset=record.offset,
            time_ms=rejected_ms,
            why_not_replayable=why_not_replayable,
        )

    @property
    def origin(self) -> Origin:
        return Origin(self.topic, self.partition, self.offset)

    def matches(self, cause: str | None, source: str | None) -> bool:
        """Whether it passes both filters. None passes everything, and "" means no source."""
        return cause in (None, self.cause) and source in (None, self.source or "")


def _why_not_replayable(dead_letter: DeadLetter) -> str | None:
    headers = dict(dead_letter.record.headers)
    if INCOMPLETE_HEADER in headers:
        return "it holds only a part of its record; have the whole sent again"
    if SINK_HEADER in headers:
        return "a catalog refused it; `streamproc sinks repair` sends it again"
    if not dead_letter.source:
        return "it was never read as a record of a source; mend the input, and give it again"
    return None


class RawDeadLetter(NamedTuple):
    """A dead letter with its original bytes, and its summary."""

    summary: DeadLetterSummary
    dead_letter: DeadLetter


def stored_dead_letters(
    store: KeyValueStore, start: bytes = b""
) -> Iterator[tuple[bytes, RawDeadLetter]]:
    """The contents of the dead-letter lane with their keys, in key order from `start` on."""
    for key, dead_letter, rejected_ms in scan_dead_letters(State(store), start):
        yield key, RawDeadLetter(DeadLetterSummary.of(dead_letter, rejected_ms), dead_letter)


def find_dead_letter(store: KeyValueStore, dead_letter_id: str) -> RawDeadLetter | None:
    """Scan the dead-letter lane for an id, which has no index."""
    found = (raw for _, raw in stored_dead_letters(store) if raw.summary.id == dead_letter_id)
    return next(found, None)


class DeadLetterPage(Struct):
    summaries: list[DeadLetterSummary]
    next: bytes | None
    """The key at which the following page starts. None on the last page."""
    causes: Counter[str] | None
    """Counts over all pages. That takes a full scan, so only the first page has them."""


class DeadLettersQuery(Query[DeadLetterPage], frozen=True):
    """One page of the dead letters that match the filters."""

    local_only = True

    cause: str | None
    source: str | None
    start: bytes
    limit: int
    newest_first: bool = False
    """Otherwise they are in the order of their origins, and a later page needs no full scan."""

    def wants(self, lane: str) -> bool:
        return lane == DEAD_LETTER_LANE

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> DeadLetterPage:
        rows = stored_dead_letters(store, b"" if self.newest_first else self.start)
        return self.page_of((key, raw.summary) for key, raw in rows)

    def page_of(self, rows: Iterable[tuple[bytes, DeadLetterSummary]]) -> DeadLetterPage:
        """Take the page from summaries that come in the order of their keys."""
        causes: Counter[str] = Counter()

        def matching() -> Iterator[tuple[bytes, DeadLetterSummary]]:
            for key, summary in rows:
                place = number_key(-(summary.time_ms or 0)) + key if self.newest_first else key
                if place >= self.start and summary.matches(self.cause, self.source):
                    causes[summary.cause] += 1
                    yield place, summary

        if self.start and not self.newest_first:
            first = list(islice(matching(), self.limit + 1))
        else:
            first = nsmallest(self.limit + 1, matching(), key=itemgetter(0))
        return DeadLetterPage(
            summaries=[summary for _, summary in first[: self.limit]],
            next=first[self.limit][0] if len(first) > self.limit else None,
            causes=None if self.start else causes,
        )


class RawDeadLetterQuery(Query[RawDeadLetter | None], frozen=True):
    """One dead letter with its original bytes."""

    local_only = True

    id: str

    def wants(self, lane: str) -> bool:
        return lane == DEAD_LETTER_LANE

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> RawDeadLetter | None:
        return find_dead_letter(store, self.id)


class IsReplicaQuery(Query[bool], frozen=True):
    """Whether a lane is a copy of a changelog, and so writes its dead letters to the topic."""

    follows_scope = False

    local_only = True

    def wants(self, lane: str) -> bool:
        return True

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> bool:
        return store.get(CHECKPOINT_KEY) is not None


class DeadLettersResponse(PagedResponse):
    """One page of the rejected records, without their bytes."""

    causes: Annotated[
        dict[str, int] | None, Meta(description="Counts of all pages, on the first alone.")
    ]
    letters: list[DeadLetterSummary]


# The dump is passed on as `model.dumps` wrote it, so its schema cannot be generated.
_DUMP_SCHEMA = {
    "type": "object",
    "properties": {"key": {"type": ["string", "null"]}, "value": {"type": ["string", "null"]}},
    "required": ["key", "value"],
}


class RawDeadLetterResponse(Struct):
    """One rejected record. `dump` has its key, headers and value, as a line of a record dump."""

    letter: DeadLetterSummary
    dump: Annotated[Raw, Meta(extra_json_schema=_DUMP_SCHEMA)]
