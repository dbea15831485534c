"""The graph that a contender has published, and the one that it should have."""

import time
from collections.abc import Iterable

from aiokafka import ConsumerRecord
from msgspec import json

from streamproc.config.settings import Config
from streamproc.embedded import Runtime, open_database
from streamproc.embedded.results import Result
from streamproc.model.records import FILE_PARTITION, Record


class Edges:
    """Builds a graph from edge changes, and records when each target's first one arrived."""

    def __init__(self) -> None:
        self.graph: dict[bytes, object] = {}
        self.arrivals: dict[str, float] = {}
        """By target's name."""

    def take(self, record: ConsumerRecord) -> None:
        self.add(record.key, record.value)

    def add(self, key: bytes, value: bytes) -> None:
        """Apply one change. Its version is left out, since that depends on the batching."""
        change = json.decode(value)
        self.arrivals.setdefault(change["target"]["name"], time.monotonic())
        if change["op"] == "remove":
            del self.graph[key]
        else:
            self.graph[key] = change["columns"], change["jobs"]


def embedded_edges(events: Iterable[bytes]) -> dict[bytes, object]:
    """The graph that the embedded runtime makes of these events, as the one to expect."""
    edges = Edges()

    def deliver(result: Result) -> None:
        for change in result.changes:
            edges.add(change.key(), change.value())

    records = (Record("", FILE_PARTITION, n, None, None, event) for n, event in enumerate(events))
    with open_database() as database:
        Runtime(database, Config(), deliver).run(records)
    return edges.graph
