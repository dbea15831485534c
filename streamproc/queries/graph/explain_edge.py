"""Why an edge exists, or what became of it: the query, its JSON and its endpoint."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import asdict

from streamproc.config.settings import Config
from streamproc.model.claims import LinkOrigin
from streamproc.model.datasets import Dataset, Job
from streamproc.model.edges import Edge
from streamproc.model.times import format_time
from streamproc.naming.staging import is_staging, may_be_staging
from streamproc.queries.endpoint import (
    NO_GRAPH,
    Deployment,
    Name,
    Parameters,
    Text,
    ask_graph,
    endpoint,
)
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.edge_jobs import EdgeJob, edge_jobs_into
from streamproc.queries.graph.lookup import (
    NO_MATCH,
    Lookup,
    NotFound,
    find_node,
    found_or_api_error,
)
from streamproc.queries.graph.view import GraphView, KnownView, Unsettled
from streamproc.queries.responses import DatasetJson, JobJson, LinkJson, ScopedResponse
from streamproc.stages.graph.claim_reader import ClaimReader
from streamproc.stages.graph.edges import REMOVED, Removal
from streamproc.stages.graph.removal_reasons import RemovalReason
from streamproc.stages.graph.shares import is_crowded, last_jobs
from streamproc.stages.graph.tables import ADDED, EDGES
from streamproc.state.keys import dataset_key

_MAX_JOBS = 1_000

EdgeStatus = Literal["present", "removed", "suppressed", "expired", "never"]


class EdgeExplanation(Struct):
    """The jobs that make an edge, or else the reason why there is no such edge."""

    source: Dataset
    target: Dataset
    status: EdgeStatus
    reason: str | None = None
    version: int | None = None
    added_ms: int | None = None
    removed_ms: int | None = None
    jobs: list[EdgeJob] = field(default_factory=list)
    """The latest run first, up to a limit."""
    job_count: int = 0
    """Of all its jobs, also those beyond the limit."""
    has_unread_jobs: bool = False
    """`jobs` are those whose names sort last, and another may have run since."""

    @property
    def last_seen_ms(self) -> int | None:
        if self.has_unread_jobs:
            return None
        return max((job.last_seen_ms or job.first_seen_ms for job in self.jobs), default=None)


class ExplainEdgeQuery(GraphQuery[Lookup[EdgeExplanation]], frozen=True):
    """Explains the edge, or its absence, between two datasets that a user named."""

    view_type = KnownView

    source: str
    target: str
    source_namespace: str | None = None
    target_namespace: str | None = None

    def read(self, graph: GraphView, config: Config) -> Lookup[EdgeExplanation]:
        unsettled = graph.unsettled()
        source = find_node(graph, self.source, self.source_namespace)
        if isinstance(source, NotFound):
            return Lookup(not_found=source, unsettled=unsettled)
        target = find_node(graph, self.target, self.target_namespace)
        if isinstance(target, NotFound):
            return Lookup(not_found=target, unsettled=unsettled)
        return Lookup(found=_explain(graph, source.dataset, target.dataset), unsettled=unsettled)


def _explain(graph: GraphView, source: Dataset, target: Dataset) -> EdgeExplanation:
    key = dataset_key(target) + dataset_key(source)
    if edge := graph.state()[EDGES].get(key):
        jobs, unread = _jobs_of(graph, edge)
        jobs.sort(key=lambda job: job.run_info.rank, reverse=True)
        first_claimed_ms = min((job.first_seen_ms for job in jobs), default=None)
        return EdgeExplanation(
            source,
            target,
            "present",
            version=edge.version,
            added_ms=graph.state()[ADDED].get(key) or first_claimed_ms,
            jobs=jobs[:_MAX_JOBS],
            job_count=len(jobs) + unread,
            has_unread_jobs=unread > 0,
        )

    removal = graph.state()[REMOVED].get(key)
    status, reason = _why_absent(graph, source, target, removal)
    explanation = EdgeExplanation(source, target, status, reason)
    if removal:
        explanation.version = removal.version
        explanation.removed_ms = removal.time_ms
    return explanation


def _jobs_of(graph: GraphView, edge: Edge) -> tuple[list[EdgeJob], int]:
    """The edge's jobs, and how many more were not read. Of dated names, the newest sort last."""
    state = graph.state()
    if not (is_crowded(state, edge.target) and ClaimReader(state).has_only_jobs(edge.target)):
        return list(graph.edge_jobs(edge)), 0
    jobs = last_jobs(state, edge, _MAX_JOBS)
    shares = edge_jobs_into(state, edge.target, jobs).get(edge.source, [])
    return shares, len(edge.jobs) + edge.more_jobs - len(jobs)


def _why_absent(
    graph: GraphView, source: Dataset, target: Dataset, removal: Removal | None
) -> tuple[EdgeStatus, str]:
    if suppressed := _suppressed_claim(graph, source, target):
        job, setting = suppressed
        return "suppressed", f"{job.name} reports it, and {setting} leaves it out"
    if retired := _retired_claim(graph, source, target):
        return _why_removed(retired)
    if removal and removal.removal_reason:
        return _why_removed(removal.removal_reason)
    if removal:
        return (
            "removed",
            "no job reports it under these names; a rule or a symlink may have moved it",
        )
    if graph.edge(target, source):
        return "never", "there is an edge the other way"
    return "never", "it has not been in the graph"


def _suppressed_claim(graph: GraphView, source: Dataset, target: Dataset) -> tuple[Job, str] | None:
    """Return a job that claims the edge, with the setting that keeps the edge out."""
    rules = graph.rules()
    has_folder = is_staging(source) or is_staging(target) or may_be_staging(target)
    if not (rules.ignore or rules.ignore_jobs or rules.suppress or has_folder):
        return None
    claims = ClaimReader(graph.state())
    resolver = claims.resolver
    for claim in claims.live_claims(target):
        for claimed in claim.inputs:
            resolved = resolver.resolve(claimed.source)
            if resolved.node != source:
                continue
            if rules.ignores_job(claim.job.namespace, claim.job.name):
                return claim.job, "naming.ignore_jobs"
            if resolved.ignored or resolver.resolve(claim.target).ignored:
                return claim.job, resolver.corrections.why_ignored(source, target)
            if resolver.corrections.unsuppressed(source, target, ()) is None:
                return claim.job, "naming.suppress"
    return None


def _retired_claim(graph: GraphView, source: Dataset, target: Dataset) -> RemovalReason | None:
    """There was no edge to remove if the retirement arrived before the run."""
    claims = ClaimReader(graph.state())
    found = []
    for slot, indexed in claims.slots_on(target):
        if retired := claims.retirement_over(indexed):
            claim = claims.claim_in(slot)
            if any(each.source == source for each in claims.inputs(claim)):
                found.append(
                    RemovalReason("retired", claim.job, "", retired.time_us, retired.reason)
                )
    return max(found, key=lambda each: each.time_us or 0, default=None)


def _why_removed(reason: RemovalReason) -> tuple[EdgeStatus, str]:
    job = reason.job.name
    if reason.cause == "retired":
        time = format_time((reason.time_us or 0) // 1000)
        return "removed", f'{job} was retired at {time}, with the reason "{reason.note}"'
    run = f"run {reason.run_id}" if reason.run_id else "run"
    if reason.time_us is not None:
        run += f" of {format_time(reason.time_us // 1000)}"
    if reason.cause == "expired":
        return "expired", f"{job} did not run again within expire_after, after its {run}"
    if reason.cause == "redefined":
        return "removed", f"{job} defined the target anew in its {run}, without the source"
    if reason.cause == "replaced":
        return "removed", f"{job} now stands by its {run}, which does not read the source"
    return "removed", f"{job} took back its {run}: it failed, was deleted or was replaced whole"


class LastRunJson(Struct):
    """The run that a job's claim comes from."""

    id: str | None
    time: str | None


class ClaimedNamesJson(Struct):
    """The ends of an edge as a run named them, before they were resolved."""

    sources: list[DatasetJson]
    target: DatasetJson


class ClaimedLinkJson(LinkJson, omit_defaults=True, gc=False):
    """A link. If its job's SQL is known, `origins` says whether the event, the SQL alone, or the
    SQL with a schema gave it."""

    origins: tuple[LinkOrigin, ...] = ()


class EdgeJobJson(JobJson):
    """What one job claims of an edge, and the event that says so."""

    columns: list[ClaimedLinkJson]
    last_run: LastRunJson
    streaming: bool
    first_seen: str | None
    last_seen: str | None
    spelled: ClaimedNamesJson
    event: str
    sql: Literal["resolved", "unresolved"] | UnsetType = UNSET


class EdgeExplanationJson(ScopedResponse):
    """Why an edge exists, or what became of it."""

    source: DatasetJson
    target: DatasetJson
    status: EdgeStatus
    reason: str | None
    version: int | None
    first_seen: str | None
    last_seen: str | None
    removed: str | None
    job_count: int
    jobs: list[EdgeJobJson]


def explanation_json(explanation: EdgeExplanation) -> EdgeExplanationJson:
    return EdgeExplanationJson(
        source=DatasetJson.of(explanation.source),
        target=DatasetJson.of(explanation.target),
        status=explanation.status,
        reason=explanation.reason,
        version=explanation.version,
        first_seen=format_time(explanation.added_ms),
        last_seen=format_time(explanation.last_seen_ms),
        removed=format_time(explanation.removed_ms),
        job_count=explanation.job_count,
        jobs=[_job_json(share) for share in explanation.jobs],
    )


def _job_json(share: EdgeJob) -> EdgeJobJson:
    sources = [DatasetJson.of(source) for source in share.sources]
    origins = share.origins()
    return EdgeJobJson(
        namespace=share.job.namespace,
        name=share.job.name,
        engine=share.job.engine,
        columns=[
            ClaimedLinkJson(**asdict(LinkJson.of(link)), origins=origins.get(link, ()))
            for link in share.links
        ],
        last_run=LastRunJson(share.run_info.run_id or None, format_time(share.last_run_ms)),
        streaming=share.run_info.ongoing,
        first_seen=format_time(share.first_seen_ms),
        last_seen=format_time(share.last_seen_ms),
        spelled=ClaimedNamesJson(sources, DatasetJson.of(share.target)),
        event=str(share.run_info.origin),
        sql=("unresolved" if share.unresolved else "resolved") if share.from_sql else UNSET,
    )


class EdgeParameters(Parameters, kw_only=True):
    source: Name
    target: Name
    source_namespace: Text = ""
    target_namespace: Text = ""


class EdgeResponse(EdgeExplanationJson):
    """Why an edge exists, or what became of it."""

    unsettled: Unsettled | None


@endpoint("edge", "Why an edge exists, or what became of it", NO_MATCH | NO_GRAPH)
async def get_edge(deployment: Deployment, parameters: EdgeParameters) -> EdgeResponse:
    """It gives the jobs and runs that made `target` from `source`."""
    query = ExplainEdgeQuery(
        parameters.source,
        parameters.target,
        source_namespace=parameters.source_namespace or None,
        target_namespace=parameters.target_namespace or None,
    )
    lookup = await ask_graph(deployment, query)
    explanation = explanation_json(found_or_api_error(lookup))
    return EdgeResponse(**asdict(explanation), unsettled=lookup.unsettled)
