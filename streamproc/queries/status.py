"""How a state is doing, and what an operator could mend."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import Any, Generic, TypeVar

from msgspec import Struct, field

from streamproc.embedded.dead_letters import DEAD_LETTER_LANE, DEAD_LETTERS
from streamproc.embedded.runtime import INGEST_LANES, source_id_of
from streamproc.model.datasets import Dataset
from streamproc.model.edges import dataset_as_json
from streamproc.model.records import OUTCOMES
from streamproc.model.reports import EMPTY_WRITE
from streamproc.queries.graph import GraphView
from streamproc.queries.hints import empty_writes_hint
from streamproc.queries.snippets import disregard_lines
from streamproc.queries.twins import Twin, find_twins
from streamproc.stages.chunks import unfinished
from streamproc.stages.graph_tables import GRAPH_LANE
from streamproc.stages.ingest import NOTE_COUNTS, OUTCOME_COUNTS
from streamproc.stages.stage import UNFILTERED
from streamproc.stages.watermarks import MARKS, Mark
from streamproc.state.rocks import Database
from streamproc.state.store import CHECKPOINT_KEY
from streamproc.state.tables import State

T = TypeVar("T")

LISTED = 20


class Some(Struct, Generic[T]):
    """The first few of a list, and its length."""

    first: list[T] = field(default_factory=list)
    count: int = 0

    def extend(self, items: Iterable[T]) -> "Some[T]":
        rest = iter(items)
        taken = list(islice(rest, LISTED - len(self.first)))
        self.first += taken
        self.count += len(taken) + sum(1 for _ in rest)
        return self


class SourceStatus(Struct):
    name: str
    outcomes: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    unfinished_chunks: int = 0
    alarms: Some[Mark] = field(default_factory=Some)
    """The watermarks whose upstream seems to have been recreated."""

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "outcomes": {outcome: self.outcomes[outcome] for outcome in OUTCOMES},
            "notes": self.notes,
            "unfiltered": self.notes[UNFILTERED],
            "unfinished_chunks": self.unfinished_chunks,
            "watermark_alarm_count": self.alarms.count,
            "watermark_alarms": [_alarm_as_json(mark) for mark in self.alarms.first],
        }


class AmbiguousPath(Struct):
    path: Dataset
    tables: Some[Dataset]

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


class Status(Struct):
    worker_lanes: Some[str] | None
    """Set for a worker's folder, which holds only a part of its fleet's state."""
    graph: GraphSize | None
    """None where another worker holds the graph."""
    re_resolving: bool
    sources: list[SourceStatus]
    dead_letters: Counter[str] | None
    """By cause. None for a worker, whose dead letters are on a topic."""
    ambiguous_paths: Some[AmbiguousPath]
    twins: Some[Twin]

    @property
    def hints(self) -> list[str]:
        empty_writes = sum(source.notes[EMPTY_WRITE] for source in self.sources)
        return [empty_writes_hint(empty_writes)] if empty_writes else []

    def as_json(self) -> dict[str, Any]:
        return {
            "worker_lanes": self.worker_lanes and self.worker_lanes.first,
            "worker_lane_count": self.worker_lanes and self.worker_lanes.count,
            "graph": self.graph,
            "re_resolving": self.re_resolving,
            "sources": [source.as_json() for source in self.sources],
            "dead_letters": self.dead_letters,
            "ambiguous_path_count": self.ambiguous_paths.count,
            "ambiguous_paths": [path.as_json() for path in self.ambiguous_paths.first],
            "similar_namespace_count": self.twins.count,
            "similar_namespaces": [twin.as_json() for twin in self.twins.first],
            "hints": self.hints,
        }


def read_status(database: Database) -> Status:
    """Reads the whole graph, a row at a time."""
    lanes = database.lane_names()
    graph = GraphView(database.lane(GRAPH_LANE))
    of_worker = any(database.lane(lane).get(CHECKPOINT_KEY) for lane in lanes)
    letters = State(database.lane(DEAD_LETTER_LANE))[DEAD_LETTERS].scan()
    return Status(
        worker_lanes=Some[str]().extend(lanes) if of_worker else None,
        graph=None if graph_is_elsewhere(database) else _size(graph),
        re_resolving=graph.is_re_resolving(),
        sources=_sources(database, [lane for lane in lanes if lane.startswith(INGEST_LANES)]),
        dead_letters=None if of_worker else Counter(letter.cause for _, letter in letters),
        ambiguous_paths=Some[AmbiguousPath]().extend(
            AmbiguousPath(path, Some[Dataset]().extend(tables))
            for path, tables in graph.ambiguous_paths()
        ),
        twins=Some[Twin]().extend(find_twins(graph)),
    )


def graph_is_elsewhere(database: Database) -> bool:
    """True for the folder of a worker that does not hold the graph."""
    lanes = database.lane_names()
    return GRAPH_LANE not in lanes and any(database.lane(n).get(CHECKPOINT_KEY) for n in lanes)


def _size(graph: GraphView) -> GraphSize:
    size = GraphSize(datasets=sum(1 for _ in graph.datasets()), edges=0, column_links=0)
    for edge in graph.edges():
        size.edges += 1
        size.column_links += len(edge.columns)
    return size


def _sources(database: Database, ingest_lanes: list[str]) -> list[SourceStatus]:
    sources: dict[str, SourceStatus] = {}
    for lane in ingest_lanes:
        name, state = source_id_of(lane), State(database.lane(lane))
        source = sources.setdefault(name, SourceStatus(name))
        for counts, table in ((source.outcomes, OUTCOME_COUNTS), (source.notes, NOTE_COUNTS)):
            counts.update({key.decode(): count for key, count in state[table].scan()})
        source.unfinished_chunks += sum(1 for _ in unfinished(state))
        source.alarms.extend(mark for _, mark in state[MARKS].scan() if mark.kept_after_restart)
    return list(sources.values())


def _alarm_as_json(mark: Mark) -> dict[str, Any]:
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
