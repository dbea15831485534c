"""The status of a whole deployment: the query that every lane answers, and the join of those."""

from collections import Counter

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.model.lanes import DEAD_LETTER_LANE, GRAPH_LANE, is_ingest
from streamproc.model.reports import EMPTY_WRITE
from streamproc.queries.base import Answers, Query
from streamproc.queries.status.graph import GraphStatus, graph_status
from streamproc.queries.status.hints import empty_writes_hint
from streamproc.queries.status.sources import SourceStatus, ingest_lane_status, join_sources
from streamproc.queries.status.truncated import Truncated, truncate
from streamproc.queries.status.workers import Workers
from streamproc.runtime.dead_letters import DEAD_LETTERS
from streamproc.stages.ingest.last_seen import LastSeen, across_lanes
from streamproc.state.store import CHECKPOINT_KEY, KeyValueStore
from streamproc.state.tables import State


class LaneSummary(Struct):
    """One lane's part of the status. Which field is set depends on the kind of lane."""

    is_replica: bool
    """Whether the lane is a worker's copy of a changelog."""
    source: SourceStatus | None = None
    graph: GraphStatus | None = None
    dead_letters: dict[str, int] = field(default_factory=dict)
    """By cause."""


class StatusQuery(Query[LaneSummary], frozen=True):
    """Every lane's part of the status."""

    follows_scope = False

    check_names: bool = True
    """Whether to look for names that need a correction, which costs more as the graph grows."""

    def wants(self, lane: str) -> bool:
        return True

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> LaneSummary:
        summary = LaneSummary(is_replica=store.get(CHECKPOINT_KEY) is not None)
        if is_ingest(lane):
            summary.source = ingest_lane_status(lane, store)
        elif lane == GRAPH_LANE:
            summary.graph = graph_status(store, config, check_names=self.check_names)
        elif lane == DEAD_LETTER_LANE:
            rows = State(store)[DEAD_LETTERS].scan()
            summary.dead_letters = dict(Counter(dead_letter.cause for _, dead_letter in rows))
        return summary


class DeploymentStatus(Struct):
    """All that `streamproc status` shows, at the time `now_ms`."""

    now_ms: int
    unavailable: dict[str, str]
    """The workers and lanes that could not be asked, and why."""
    fleet: Workers | None
    """None if the status was read from a state directory."""
    worker_lanes: Truncated[str] | None
    """Set for a worker's state directory, which has only these lanes of its fleet."""
    graph: GraphStatus
    sources: list[SourceStatus]
    dead_letters: Counter[str] | None
    """By cause. None in a fleet, whose dead letters are on a topic."""

    @property
    def silent_producers(self) -> Truncated[LastSeen]:
        """The producers that have been quiet for unusually long, the last seen first."""
        producers = across_lanes(row for source in self.sources for row in source.producers)
        producers.sort(key=lambda producer: -producer.last_ms)
        return truncate(producer for producer in producers if producer.is_silent(self.now_ms))

    @property
    def hints(self) -> list[str]:
        empty_writes = sum(source.notes.get(EMPTY_WRITE, 0) for source in self.sources)
        hints = [empty_writes_hint(empty_writes)] if empty_writes else []
        return hints + self.graph.server_hints


def join_status(
    answers: Answers[LaneSummary], fleet: Workers | None, now_ms: int
) -> DeploymentStatus:
    """Join the lanes' answers, and what the running processes report if they were asked."""
    lanes = dict(sorted(answers.by_lane.items()))
    # Only in a fleet can a lane be unavailable.
    in_fleet = bool(answers.unavailable) or any(lane.is_replica for lane in lanes.values())
    dead_letters = sum((Counter(lane.dead_letters) for lane in lanes.values()), Counter[str]())
    return DeploymentStatus(
        now_ms=now_ms,
        unavailable=(fleet.unavailable if fleet else {}) | answers.unavailable,
        fleet=fleet,
        worker_lanes=truncate(lanes) if in_fleet and not fleet else None,
        graph=next((lane.graph for lane in lanes.values() if lane.graph), GraphStatus()),
        sources=join_sources(lane.source for lane in lanes.values() if lane.source),
        dead_letters=None if in_fleet else dead_letters,
    )
