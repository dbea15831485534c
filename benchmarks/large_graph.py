"""A graph of 100,000 tables, each made of ten others, with ten column links an edge."""

import random
from collections.abc import Iterator

from msgspec.json import encode

from benchmarks.lineage_workload import COLUMNS, START_S, Job, hive

SOURCES = 10
_LAYERS = 5
_BLOCK = 2_000  # of the tables of a layer, which read only the same block of the layer before
_EVENTS_A_SECOND = 4
"""So that all is of one day. A job's second day costs more, and only the larger graph would pay."""


class LargeGraph:
    """Makes the events of a growing graph, whose tables each read the layer before their own."""

    def __init__(self) -> None:
        self.tables = 0
        self._rng = random.Random(1)
        self._events = 0

    def grow(self, tables: int) -> Iterator[bytes]:
        """An event for each new table, until the graph has this many."""
        while self.tables < tables:
            self.tables += 1
            yield self._event(self.tables - 1)

    def reruns(self, count: int, share: float = 1) -> Iterator[bytes]:
        """Events of which about `share` rerun a random table's job, and the rest add a table."""
        for _ in range(count):
            if self._rng.random() < share:
                yield self._event(self._rng.randrange(self.tables))
            else:
                yield from self.grow(self.tables + 1)

    def _event(self, number: int) -> bytes:
        place, layer = divmod(number, _LAYERS)
        block = range(place - place % _BLOCK, place - place % _BLOCK + _BLOCK)
        sources = [table_name(layer, n) for n in random.Random(number).sample(block, SOURCES)]
        self._events += 1
        job = Job("", sources, table_name(layer + 1, place), COLUMNS[:10])
        return encode(hive(self._rng, job, START_S + self._events // _EVENTS_A_SECOND)[0])


def table_name(layer: int, place: int) -> str:
    return f"layer_{layer}.table_{place}"
