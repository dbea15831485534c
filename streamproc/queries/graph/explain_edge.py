"""Why an edge exists, or what became of it."""

from typing import Any, Literal

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, Job
from streamproc.model.edges import dataset_as_json, job_as_json, link_as_json
from streamproc.model.times import format_time
from streamproc.queries.graph.edge_jobs import EdgeJob
from streamproc.queries.graph.queries import GraphQuery, NotFound, Unsettled, find_node, unsettled
from streamproc.queries.graph.view import KnownView
from streamproc.stages.graph.claim_index import ClaimIndex
from streamproc.stages.graph.edges import REMOVED, Removal
from streamproc.stages.graph.removal_reasons import RemovalReason
from streamproc.stages.graph.resolver import Resolver
from streamproc.stages.graph.tables import ADDED
from streamproc.state.keys import dataset_key
from streamproc.state.store import Store
from streamproc.state.tables import State

MOST_PARTS = 1_000

Standing = Literal["present", "removed", "suppressed", "expired", "never"]


class EdgeExplanation(Struct):
    source: Dataset
    target: Dataset
    status: Standing
    reason: str | None = None
    version: int | None = None
    added_ms: int | None = None
    removed_ms: int | None = None
    parts: list[EdgeJob] = field(default_factory=list)
    """The latest run first."""
    part_count: int = 0

    @property
    def last_seen_ms(self) -> int | None:
        return max((part.last_seen_ms or part.first_seen_ms for part in self.parts), default=None)

    def as_json(self) -> dict[str, Any]:
        return {
            "source": dataset_as_json(self.source),
            "target": dataset_as_json(self.target),
            "status": self.status,
            "reason": self.reason,
            "version": self.version,
            "first_seen": format_time(self.added_ms),
            "last_seen": format_time(self.last_seen_ms),
            "removed": format_time(self.removed_ms),
            "job_count": self.part_count,
            "jobs": [_part_as_json(part) for part in self.parts],
        }


class Why(Struct):
    """One of the first two is set."""

    story: EdgeExplanation | None
    not_found: NotFound | None
    unsettled: Unsettled | None


class ExplainEdgeQuery(GraphQuery[Why], frozen=True):
    source: str
    target: str
    source_namespace: str | None = None
    target_namespace: str | None = None

    def answer(self, lane: str, store: Store, config: Config) -> Why:
        graph, ends = KnownView(store), []
        for typed in (self.source, self.source_namespace), (self.target, self.target_namespace):
            if isinstance(found := find_node(graph, *typed), NotFound):
                return Why(None, found, unsettled(store))
            ends.append(found.dataset)
        return Why(_story(graph, State(store), *ends), None, unsettled(store))


def _story(graph: KnownView, state: State, source: Dataset, target: Dataset) -> EdgeExplanation:
    key = dataset_key(target) + dataset_key(source)
    if edge := graph.edge(source, target):
        parts = sorted(graph.parts(edge), key=lambda part: part.run_info.rank, reverse=True)
        added = state[ADDED].get(key) or min((p.first_seen_ms for p in parts), default=None)
        shown = parts[:MOST_PARTS]
        return EdgeExplanation(
            source, target, "present", None, edge.version, added, None, shown, len(parts)
        )

    removal = state[REMOVED].get(key)
    story = EdgeExplanation(source, target, *_fate(graph, state, source, target, removal))
    if removal:
        story.version, story.removed_ms = removal.version, removal.time_ms
    return story


def _fate(
    graph: KnownView, state: State, source: Dataset, target: Dataset, removal: Removal | None
) -> tuple[Standing, str]:
    if overruled := _overruled(state, source, target):
        return "suppressed", f"{overruled[0].name} reports it, and {overruled[1]} leaves it out"
    if removal and removal.departure:
        return _departed(removal.departure)
    if removal:
        return (
            "removed",
            "no job reports it under these names; a rule or a symlink may have moved it",
        )
    if graph.edge(target, source):
        return "never", "there is an edge the other way"
    return "never", "it has not been in the graph"


def _overruled(state: State, source: Dataset, target: Dataset) -> tuple[Job, str] | None:
    """A job that claims the edge, and the setting that keeps it out."""
    resolver = Resolver(state)
    placement = ClaimIndex(state, resolver)
    for claim in placement.live_claims(target):
        for feed in claim.inputs:
            if (resolved := resolver.resolve(feed.source)).node != source:
                continue
            if resolved.ignored or resolver.resolve(claim.target).ignored:
                return claim.job, "naming.ignore"
            if resolver.corrections.unsuppressed(source, target, ()) is None:
                return claim.job, "naming.suppress"
    return None


def _departed(departure: RemovalReason) -> tuple[Standing, str]:
    job, time_us = departure.job.name, departure.time_us
    when = "" if time_us is None else f"of {format_time(time_us // 1000)}"
    run = " ".join(filter(None, ["run", departure.run_id, when]))
    if departure.cause == "expired":
        return "expired", f"{job} did not run again within expire_after, after its {run}"
    if departure.cause == "replaced":
        return "removed", f"{job} now stands by its {run}, which does not read the source"
    return "removed", f"{job} took back its {run}: it failed, was deleted or was replaced whole"


def _part_as_json(part: EdgeJob) -> dict[str, Any]:
    run_info = part.run_info
    return {
        **job_as_json(part.job),
        "columns": [link_as_json(link) for link in part.links],
        "last_run": {"id": run_info.run_id or None, "time": format_time(part.last_run_ms)},
        "streaming": run_info.ongoing,
        "first_seen": format_time(part.first_seen_ms),
        "last_seen": format_time(part.last_seen_ms),
        "spelled": {
            "sources": [dataset_as_json(source) for source in part.sources],
            "target": dataset_as_json(part.target),
        },
        "event": str(run_info.origin),
    }
