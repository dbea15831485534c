"""The tables that are written, and that nothing reads."""

from typing import Any, ClassVar

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.edges import dataset_as_json
from streamproc.model.times import format_time
from streamproc.queries.graph.queries import GraphQuery, Unsettled, unsettled
from streamproc.queries.graph.view import KnownView
from streamproc.stages.graph.corrections import Corrections
from streamproc.stages.graph.observed_span import ObservedSpan
from streamproc.stages.graph.tables import node_key
from streamproc.state.store import Store

_SEARCHED_PER_PAGE = 5_000


class Unused(Struct):
    dataset: Dataset
    written_ms: int | None
    read_ms: int | None

    def as_json(self) -> dict[str, Any]:
        times = {
            "last_written": format_time(self.written_ms),
            "last_read": format_time(self.read_ms),
        }
        return dataset_as_json(self.dataset) | times


class UnusedPage(Struct):
    datasets: list[Unused]
    next: bytes | None
    watch: ObservedSpan | None
    unsettled: Unsettled | None


class UnusedQuery(GraphQuery[UnusedPage], frozen=True):
    answer_type: ClassVar[Any] = UnusedPage
    since_ms: int | None = None
    start: bytes = b""
    limit: int = 1_000

    def answer(self, lane: str, store: Store, config: Config) -> UnusedPage:
        graph = KnownView(store)
        page = UnusedPage([], None, graph.watch(), unsettled(store))
        rules = Corrections(graph.rules())
        for searched, dataset in enumerate(graph.datasets(self.start)):
            if searched >= _SEARCHED_PER_PAGE or len(page.datasets) >= self.limit:
                page.next = node_key(dataset)
                break
            if not rules.ignores(dataset) and (unused := self._unused(graph, dataset)):
                page.datasets.append(unused)
        return page

    def _unused(self, graph: KnownView, dataset: Dataset) -> Unused | None:
        write = graph.last_word(dataset)
        if write is None or write.dropped or graph.patterns_of(dataset) or graph.is_view(dataset):
            return None
        readings = graph.readings(dataset)
        if any(reading.is_since(self.since_ms) for reading in readings):
            return None
        reads = [reading.last_ms for reading in readings]
        # A job that only merges a table into itself is no reason to keep it.
        for edge in (each for each in graph.edges_out_of(dataset) if each.target != dataset):
            parts = graph.parts(edge)
            if not parts or any(p.ran_since(self.since_ms) or p.run_info.ongoing for p in parts):
                return None
            reads += [part.last_run_ms or 0 for part in parts]
        time_us = write.run_info.time_us
        return Unused(
            dataset, None if time_us is None else time_us // 1000, max(reads, default=None)
        )


def watch_as_json(since_ms: int | None, watch: ObservedSpan | None) -> dict[str, Any]:
    covered = watch is not None and (
        since_ms is None or watch.first_ms <= since_ms <= watch.last_ms
    )
    return {
        "since": format_time(since_ms),
        "watching_since": format_time(watch.first_ms if watch else None),
        "latest_run": format_time(watch.last_ms if watch else None),
        "watched_throughout": covered,
    }
