"""Listing the rows of many lanes, a page at a time."""

from collections.abc import Iterator
from itertools import islice
from typing import ClassVar, TypeVar

from streamproc.config.settings import Config
from streamproc.model.lanes import stage_of
from streamproc.queries.base import MAX_PER_PAGE, Query
from streamproc.queries.endpoint import Deployment, Paged
from streamproc.queries.responses import PagingFields, paging
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

R = TypeVar("R")


class ListingQuery(Query[list[tuple[bytes, R]]], frozen=True):
    """The base of a query for one page of rows from one stage's lanes, ordered by lane and key.

    The page starts at the key `start` of `lane`. Each lane returns one row more than `limit`, if
    it has it, so that the caller knows where the following page starts.
    """

    stage: ClassVar[str]
    """Either "ingest" or "jobs"."""

    lane: str = ""
    start: bytes = b""
    limit: int = MAX_PER_PAGE

    def wants(self, lane: str) -> bool:
        return stage_of(lane) == self.stage and lane >= self.lane

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> list[tuple[bytes, R]]:
        rows = self.rows(State(store), self.start if lane == self.lane else b"")
        limit = max(0, min(self.limit, MAX_PER_PAGE))
        return list(islice(rows, limit + 1))

    def rows(self, state: State, start: bytes) -> Iterator[tuple[bytes, R]]:
        """One lane's rows with their keys, in key order from `start` on."""
        raise NotImplementedError


async def read_page(
    deployment: Deployment, query_type: type[ListingQuery[R]], parameters: Paged
) -> tuple[list[tuple[str, R]], PagingFields]:
    """Return the rows of the requested page, each after its lane, and the paging fields."""
    limit = parameters.limit
    first_lane, start = parameters.start(tuple[str, bytes], ("", b""))
    answers = await deployment.ask(query_type(first_lane, start, limit))
    rows = [
        (lane, key, row) for lane in sorted(answers.by_lane) for key, row in answers.by_lane[lane]
    ]
    next_start = rows[limit][:2] if len(rows) > limit else None
    return [(lane, row) for lane, _, row in rows[:limit]], paging(next_start, answers.unavailable)
