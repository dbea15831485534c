"""How a state is doing, and what an operator could mend."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.edges import dataset_as_json
from streamproc.model.lanes import (
    DEAD_LETTER_LANE,
    GRAPH_LANE,
    is_ingest,
    source_id_of,
)
from streamproc.model.records import OUTCOMES
from streamproc.model.reports import EMPTY_WRITE
from streamproc.queries.base import Answers, Query
from streamproc.queries.graph.view import GraphView
from streamproc.queries.status.hints import disregard_lines, empty_writes_hint
from streamproc.queries.status.similar_namespaces import SimilarNamespace, find_twins
from streamproc.queries.status.workers import Workers
from streamproc.runtime.dead_letters import DEAD_LETTERS
from streamproc.sinks.delivery.status import SinkStatus, sink_statuses
from streamproc.stages.contract import UNFILTERED
from streamproc.stages.graph.rebuild import is_held
from streamproc.stages.ingest.chunks import unfinished
from streamproc.stages.ingest.last_seen import PRODUCERS, SOURCE, LastSeen, across_lanes
from streamproc.stages.ingest.stage import NOTE_COUNTS, OUTCOME_COUNTS
from streamproc.stages.ingest.watermarks import WATERMARKS, StoredWatermark
from streamproc.state.rocks import Database
from streamproc.state.store import CHECKPOINT_KEY, Store
from streamproc.state.tables import State

T = TypeVar("T")

LISTED = 20


class Truncated(Struct, Generic[T]):
    """The first few of a list, and its length."""

    first: list[T] = field(default_factory=list)
    count: int = 0

    def extend(self, items: Iterable[T]) -> "Truncated[T]":
        rest = iter(items)
        taken = list(islice(rest, LISTED - len(self.first)))
        self.first += taken
        self.count += len(taken) + sum(1 for _ in rest)
        return self


class SourceStatus(Struct):
    name: str
    outcomes: dict[str, int] = field(default_factory=dict)
    notes: dict[str, int] = field(default_factory=dict)
    unfinished_chunks: int = 0
    alarms: Truncated[StoredWatermark] = field(default_factory=Truncated)
    """The watermarks whose upstream seems to have been recreated."""
    heard: LastSeen | None = None
    producers: list[LastSeen] = field(default_factory=list)

    def as_json(self, now_ms: int) -> dict[str, Any]:
        return {
            "name": self.name,
            "outcomes": {outcome: self.outcomes.get(outcome, 0) for outcome in OUTCOMES},
            "notes": self.notes,
            "unfiltered": self.notes.get(UNFILTERED, 0),
            "unfinished_chunks": self.unfinished_chunks,
            "watermark_alarm_count": self.alarms.count,
            "watermark_alarms": [_alarm_as_json(mark) for mark in self.alarms.first],
            "heard": self.heard and _heard_as_json(self.heard, now_ms),
        }


class AmbiguousPath(Struct):
    path: Dataset
    tables: Truncated[Dataset]

    @property
    def kept(self) -> Dataset:
        """A guess at the right table: the one that is named like the folder, or the first."""
        folder = self.path.name.rpartition("/")[2].casefold()
        return min(self.tables.first, key=lambda t: t.name.rpartition(".")[2].casefold() != folder)

    @property
    def symlinks_to_disregard(self) -> list[tuple[Dataset, Dataset]]:
        return [(self.path, table) for table in self.tables.first if table != self.kept]

    def as_json(self) -> dict[str, Any]:
        return {
            "path": dataset_as_json(self.path),
            "table_count": self.tables.count,
            "tables": [dataset_as_json(table) for table in self.tables.first],
            "keeps": dataset_as_json(self.kept),
            "fix": "\n".join(disregard_lines(self.symlinks_to_disregard)),
        }


class GraphSize(Struct):
    datasets: int
    edges: int
    column_links: int


class GraphStatus(Struct):
    size: GraphSize | None = None
    """None where another worker holds the graph."""
    re_resolving: bool = False
    rebuild_held: bool = False
    ambiguous_paths: Truncated[AmbiguousPath] = field(default_factory=Truncated)
    twins: Truncated[SimilarNamespace] = field(default_factory=Truncated)
    sinks: list[SinkStatus] = field(default_factory=list)


class LaneFacts(Struct):
    of_worker: bool
    source: SourceStatus | None = None
    graph: GraphStatus | None = None
    dead_letters: dict[str, int] = field(default_factory=dict)


class SourcesQuery(Query[SourceStatus], frozen=True):
    answer_type: ClassVar[Any] = SourceStatus

    def wants(self, lane: str) -> bool:
        return is_ingest(lane)

    def answer(self, lane: str, store: Store, config: Config) -> SourceStatus:
        state = State(store)
        alarms = (mark for _, mark in state[WATERMARKS].scan() if mark.kept_after_restart)
        return SourceStatus(
            source_id_of(lane),
            outcomes={key.decode(): count for key, count in state[OUTCOME_COUNTS].scan()},
            notes={key.decode(): count for key, count in state[NOTE_COUNTS].scan()},
            unfinished_chunks=sum(1 for _ in unfinished(state)),
            alarms=Truncated[StoredWatermark]().extend(alarms),
            heard=next((heard for _, heard in state[SOURCE].scan()), None),
            producers=[heard for _, heard in state[PRODUCERS].scan()],
        )


class StatusQuery(Query[LaneFacts], frozen=True):
    """It reads the whole graph, a row at a time."""

    answer_type: ClassVar[Any] = LaneFacts

    def wants(self, lane: str) -> bool:
        return True

    def answer(self, lane: str, store: Store, config: Config) -> LaneFacts:
        facts = LaneFacts(of_worker=store.get(CHECKPOINT_KEY) is not None)
        if SourcesQuery().wants(lane):
            facts.source = SourcesQuery().answer(lane, store, config)
        elif lane == GRAPH_LANE:
            facts.graph = _graph_status(store, config)
        elif lane == DEAD_LETTER_LANE:
            letters = State(store)[DEAD_LETTERS].scan()
            facts.dead_letters = dict(Counter(letter.cause for _, letter in letters))
        return facts


class Status(Struct):
    now_ms: int
    unavailable: dict[str, str]
    fleet: Workers | None
    """None for a folder."""
    worker_lanes: Truncated[str] | None
    """Set for a worker's folder, which holds only a part of its fleet's state."""
    graph: GraphStatus
    sources: list[SourceStatus]
    dead_letters: Counter[str] | None
    """By cause. None for a worker, whose dead letters are on a topic."""

    @property
    def silent_producers(self) -> Truncated[LastSeen]:
        """The latest to fall silent come first."""
        producers = across_lanes(heard for source in self.sources for heard in source.producers)
        producers.sort(key=lambda heard: -heard.last_ms)
        return Truncated[LastSeen]().extend(
            heard for heard in producers if heard.is_silent(self.now_ms)
        )

    @property
    def hints(self) -> list[str]:
        empty_writes = sum(source.notes.get(EMPTY_WRITE, 0) for source in self.sources)
        return [empty_writes_hint(empty_writes)] if empty_writes else []

    def as_json(self) -> dict[str, Any]:
        graph, silent = self.graph, self.silent_producers
        return {
            "complete": not (self.unavailable or self.worker_lanes),
            "unavailable": self.unavailable,
            "lag_seconds": self.fleet and self.fleet.lag_seconds,
            "workers": self.fleet and self.fleet.workers,
            "worker_lanes": self.worker_lanes and self.worker_lanes.first,
            "worker_lane_count": self.worker_lanes and self.worker_lanes.count,
            "graph": graph.size,
            "re_resolving": graph.re_resolving,
            "rebuild_held": graph.rebuild_held,
            "sources": [source.as_json(self.now_ms) for source in self.sources],
            "sinks": [sink.as_json() for sink in graph.sinks],
            "silent_producer_count": silent.count,
            "silent_producers": [
                {"engine": p.engine, "namespace": p.namespace, **_heard_as_json(p, self.now_ms)}
                for p in silent.first
            ],
            "dead_letters": self.dead_letters,
            "ambiguous_path_count": graph.ambiguous_paths.count,
            "ambiguous_paths": [path.as_json() for path in graph.ambiguous_paths.first],
            "similar_namespace_count": graph.twins.count,
            "similar_namespaces": [twin.as_json() for twin in graph.twins.first],
            "hints": self.hints,
        }


def join_status(answers: Answers[LaneFacts], fleet: Workers | None, now_ms: int) -> Status:
    lanes = dict(sorted(answers.by_lane.items()))
    of_worker = bool(answers.unavailable) or any(facts.of_worker for facts in lanes.values())
    letters = sum((Counter(facts.dead_letters) for facts in lanes.values()), Counter[str]())
    return Status(
        now_ms,
        unavailable=(fleet.unavailable if fleet else {}) | answers.unavailable,
        fleet=fleet,
        worker_lanes=Truncated[str]().extend(lanes) if of_worker and not fleet else None,
        graph=next((facts.graph for facts in lanes.values() if facts.graph), GraphStatus()),
        sources=join_sources(facts.source for facts in lanes.values() if facts.source),
        dead_letters=None if of_worker else letters,
    )


def join_sources(of_lanes: Iterable[SourceStatus]) -> list[SourceStatus]:
    sources: dict[str, SourceStatus] = {}
    for part in of_lanes:
        source = sources.setdefault(part.name, SourceStatus(part.name))
        source.outcomes = dict(Counter(source.outcomes) + Counter(part.outcomes))
        source.notes = dict(Counter(source.notes) + Counter(part.notes))
        source.unfinished_chunks += part.unfinished_chunks
        source.alarms.extend(part.alarms.first)
        source.alarms.count += part.alarms.count - len(part.alarms.first)
        source.heard = next(iter(across_lanes(filter(None, (source.heard, part.heard)))), None)
        source.producers += part.producers
    return list(sources.values())


def graph_is_elsewhere(database: Database) -> bool:
    """True for the folder of a worker that does not hold the graph."""
    lanes = database.lane_names()
    return GRAPH_LANE not in lanes and database.is_replica()


def _size(graph: GraphView) -> GraphSize:
    size = GraphSize(datasets=sum(1 for _ in graph.datasets()), edges=0, column_links=0)
    for edge in graph.edges():
        size.edges += 1
        size.column_links += len(edge.columns)
    return size


def _graph_status(store: Store, config: Config) -> GraphStatus:
    graph = GraphView(store)
    return GraphStatus(
        _size(graph),
        re_resolving=graph.is_re_resolving(),
        rebuild_held=is_held(State(store)),
        ambiguous_paths=Truncated[AmbiguousPath]().extend(
            AmbiguousPath(path, Truncated[Dataset]().extend(tables))
            for path, tables in graph.ambiguous_paths()
        ),
        twins=Truncated[SimilarNamespace]().extend(find_twins(graph)),
        sinks=sink_statuses(State(store), config),
    )


def _heard_as_json(heard: LastSeen, now_ms: int) -> dict[str, Any]:
    return {
        "last_heard_ms": heard.last_ms,
        "usual_gap_seconds": heard.usual_gap_ms / 1000,
        "silent": heard.is_silent(now_ms),
    }


def _alarm_as_json(mark: StoredWatermark) -> dict[str, Any]:
    return {
        "topic": mark.set_by.topic,
        "partition": mark.set_by.partition,
        "upstream": {
            "topic": mark.upstream.topic,
            "cluster": mark.upstream.cluster,
            "epoch": mark.upstream.epoch,
            "partition": mark.upstream.partition,
        },
        "watermark": mark.high[0],
        "kept": mark.kept_after_restart,
    }
