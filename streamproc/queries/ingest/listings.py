"""The ingest lanes' watermarks and unfinished chunks, a page at a time."""

from collections.abc import Iterator
from heapq import nsmallest
from itertools import islice
from operator import itemgetter
from typing import Any, ClassVar, TypeVar

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.digests import digest_of
from streamproc.model.lanes import (
    is_ingest,
)
from streamproc.model.records import Origin
from streamproc.queries.base import MOST_PER_PAGE, Query
from streamproc.stages.ingest.chunks import UNKNOWN_COUNT, unfinished
from streamproc.stages.ingest.watermarks import WATERMARKS, StoredWatermark
from streamproc.state.keys import number_key, text_key
from streamproc.state.store import Store
from streamproc.state.tables import State

R = TypeVar("R")


class Listing(Query[list[tuple[bytes, R]]], frozen=True):
    """Rows in the order of lane and key. Each lane gives one more than a page, if it has it."""

    lane: str = ""
    start: bytes = b""
    limit: int = MOST_PER_PAGE

    def wants(self, lane: str) -> bool:
        return is_ingest(lane) and lane >= self.lane

    def answer(self, lane: str, store: Store, config: Config) -> list[tuple[bytes, R]]:
        rows = self.rows(State(store), self.start if lane == self.lane else b"")
        return list(islice(rows, max(0, min(self.limit, MOST_PER_PAGE)) + 1))

    def rows(self, state: State, start: bytes) -> Iterator[tuple[bytes, R]]:
        raise NotImplementedError


class WatermarksQuery(Listing[StoredWatermark], frozen=True):
    answer_type: ClassVar[Any] = list[tuple[bytes, StoredWatermark]]

    def rows(self, state: State, start: bytes) -> Iterator[tuple[bytes, StoredWatermark]]:
        for key, mark in state[WATERMARKS].scan(start=start):
            mark.keys_at_high = []  # records' keys are not for every reader
            yield key, mark


class Waiting(Struct):
    """An unfinished record, without its key, headers or bytes."""

    first: Origin
    arrived_ms: int
    have: int
    count: int | None
    size: int


class ChunksQuery(Listing[Waiting], frozen=True):
    """An attempt's key may hold its record's key, so these go by where they were read."""

    answer_type: ClassVar[Any] = list[tuple[bytes, Waiting]]

    def rows(self, state: State, start: bytes) -> Iterator[tuple[bytes, Waiting]]:
        rows = (
            (origin_key(each.origin) + digest_of(each.first), each) for each in unfinished(state)
        )
        later = ((key, each) for key, each in rows if key >= start)
        for key, each in nsmallest(MOST_PER_PAGE + 1, later, key=itemgetter(0)):
            count = None if each.count == UNKNOWN_COUNT else each.count
            yield key, Waiting(each.origin, each.arrived_ms, each.have, count, each.size)


def origin_key(origin: Origin) -> bytes:
    return text_key(origin.topic) + number_key(origin.partition) + number_key(origin.offset)
