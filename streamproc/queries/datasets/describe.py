"""All that is known of one dataset: owners, tags, columns, jobs, runs and schema history."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, Job
from streamproc.model.schemas import Column
from streamproc.model.times import format_time
from streamproc.naming.jobs import DBT_NAMESPACE
from streamproc.queries.datasets.health_responses import HealthResponse
from streamproc.queries.datasets.runs import RunJson, RunsQuery
from streamproc.queries.endpoint import (
    Deployment,
)
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.lookup import (
    Lookup,
    NotFound,
    find_node,
)
from streamproc.queries.graph.view import GraphView, KnownView, Unsettled
from streamproc.queries.responses import DatasetJson, JobJson, PartialResponse
from streamproc.stages.graph.claim_reader import ClaimReader
from streamproc.stages.graph.columns import SchemaChange, columns_of, schema_history
from streamproc.stages.graph.descriptions import descriptions_of
from streamproc.stages.graph.labels import first_hand, job_owners_of, owners_of, tags_of
from streamproc.stages.graph.raw_names import RAW_NAMES, name_keys_of
from streamproc.stages.jobs.run_history import PastRun, merge_runs, runs_of
from streamproc.state.tables import State

_MAX_JOBS = 100
_MAX_EDGES = 1_000
_MAX_CHANGES = 50
_SAME_RUN_US = 1_000_000
"""How far the clock of a database may be ahead of that of dbt."""

_JobRun = tuple[PastRun, tuple[str, str]]


class TypedColumnJson(Struct):
    """A column, and its type if that is known."""

    name: str
    type: str | None

    @staticmethod
    def of(column: Column) -> "TypedColumnJson":
        return TypedColumnJson(column.name, column.type or None)


class DescribedColumnJson(TypedColumnJson):
    """A column with its own tags. `audit` follows them downstream."""

    description: str | None
    tags: list[str]


class RetypedColumnJson(Struct):
    """A column whose type changed."""

    name: str
    before: str
    after: str


class SchemaChangeJson(Struct):
    """How a schema differed from the one before. The first that was seen adds every column."""

    time: str | None
    added: list[TypedColumnJson]
    removed: list[TypedColumnJson]
    retyped: list[RetypedColumnJson]


class DatasetJobJson(JobJson):
    """A job or a user that writes or reads the dataset."""

    last_run: str | None
    owners: list[str]


class DescribeResponse(PartialResponse):
    """The newest come first in each list of jobs, runs and changes. `truncated` names those cut.

    Without `has_schema`, `columns` are all that lineage has ever named, and may not be all.
    """

    dataset: DatasetJson
    dropped: bool
    owners: list[str]
    description: str | None
    tags: list[str]
    columns: list[DescribedColumnJson]
    has_schema: bool
    writers: list[DatasetJobJson]
    readers: list[DatasetJobJson]
    runs: list[RunJson]
    schema_history: list[SchemaChangeJson]
    truncated: list[str]
    health: HealthResponse | None = None
    unsettled: Unsettled | UnsetType = UNSET


class DatasetDetails(Struct):
    """What the graph lane knows, and the names by which its writers' runs know the dataset."""

    response: DescribeResponse
    names: list[Dataset]


class DescribeQuery(GraphQuery[Lookup[DatasetDetails]], frozen=True):
    view_type = KnownView

    dataset: str
    namespace: str | None = None

    def read(self, graph: GraphView, config: Config) -> Lookup[DatasetDetails]:
        node = find_node(graph, self.dataset, self.namespace)
        if isinstance(node, NotFound):
            return Lookup(not_found=node, unsettled=graph.unsettled())
        state = graph.state()
        raw = filter(None, (state[RAW_NAMES].get(k) for k in name_keys_of(state, node.dataset)))
        names = sorted({node.dataset, *(name.ref.dataset for name in raw)})
        details = DatasetDetails(_describe(graph, config, node.dataset), names)
        return Lookup(found=details, unsettled=graph.unsettled())


def _describe(graph: GraphView, config: Config, node: Dataset) -> DescribeResponse:
    state = graph.state()
    rows = descriptions_of(state, node)
    texts = (row.description.text for row in first_hand(rows, "text"))
    column_texts = {
        name.casefold(): text
        for row in first_hand(rows, "column_texts")
        for name, text in row.description.column_texts or ()
    }
    tags: dict[str, set[str]] = {}
    columns, has_schema = columns_of(state, node)
    listed = {column.name.casefold(): column for column in columns}
    for tag in tags_of(state, config, node):
        tags.setdefault(tag.column.casefold(), set()).add(tag.name)
        if "." in tag.column or (tag.column and not has_schema):
            listed.setdefault(tag.column.casefold(), Column(tag.column))
    writers, readers = (
        _jobs(state, node, (row for row in _writes(state, node) if graph.counts_job(row[0]))),
        _jobs(state, node, _reads(graph, node)),
    )
    history = schema_history(state, node)[::-1]
    is_cut = {
        "writers": len(writers) > _MAX_JOBS,
        "readers": len(readers) > _MAX_JOBS or graph.degrees(node, _MAX_EDGES + 1)[1] > _MAX_EDGES,
        "schema_history": len(history) > _MAX_CHANGES,
    }
    return DescribeResponse(
        dataset=DatasetJson.of(node),
        dropped=graph.is_dropped(node),
        owners=owners_of(state, config, node),
        description=next(filter(None, texts), None),
        tags=sorted(tags.get("", ())),
        columns=[
            DescribedColumnJson(
                c.name, c.type or None, column_texts.get(key), sorted(tags.get(key, ()))
            )
            for key, c in listed.items()
        ],
        has_schema=has_schema,
        writers=writers[:_MAX_JOBS],
        readers=readers[:_MAX_JOBS],
        runs=[],
        schema_history=[_change_json(change) for change in history[:_MAX_CHANGES]],
        truncated=[name for name in is_cut if is_cut[name]],
        complete=not graph.unsettled(),
        unavailable={},
    )


def _writes(state: State, node: Dataset) -> Iterator[tuple[Job, int | None]]:
    claims = ClaimReader(state)
    slots = sorted(claims.slots_on(node), key=lambda row: -(row[1].run_info.time_us or 0))
    latest = {each.claimant: (slot, each) for slot, each in reversed(slots) if not each.dropped}
    newest = sorted(latest.values(), key=lambda row: (-(row[1].run_info.time_us or 0), row[0]))
    for slot, indexed in newest[: 10 * _MAX_JOBS]:
        time_us = indexed.run_info.time_us
        yield claims.claim_in(slot).job, time_us and time_us // 1000


def _reads(graph: GraphView, node: Dataset) -> Iterator[tuple[Job, int | None]]:
    for edge in islice(graph.edges_out_of(node), _MAX_EDGES):
        yield from ((share.job, share.last_run_ms) for share in graph.edge_jobs(edge))
    yield from ((read.reader, read.last_ms) for read in graph.reads(node))


def _jobs(
    state: State, node: Dataset, runs: Iterator[tuple[Job, int | None]]
) -> list[DatasetJobJson]:
    """Each job once, and one more than is shown."""
    latest: dict[tuple[str, str], tuple[Job, int | None]] = {}
    for job, time_ms in sorted(runs, key=lambda each: (-(each[1] or 0), each[0])):
        latest.setdefault((job.namespace, job.name), (job, time_ms))
    return [
        DatasetJobJson(
            j.namespace, j.name, j.engine, format_time(ms), job_owners_of(state, j, node)
        )
        for j, ms in islice(latest.values(), _MAX_JOBS + 1)
    ]


def _change_json(change: SchemaChange) -> SchemaChangeJson:
    return SchemaChangeJson(
        time=format_time(change.time_us // 1000 or None),
        added=[TypedColumnJson.of(column) for column in change.added],
        removed=[TypedColumnJson.of(column) for column in change.removed],
        retyped=[RetypedColumnJson(new.name, old.type, new.type) for old, new in change.retyped],
    )


async def with_run_history(
    deployment: Deployment, details: DatasetDetails, limit: int, health: HealthResponse
) -> DescribeResponse:
    """Add its health, and its writers' runs but for those that wrote only other datasets."""
    response, names = details.response, set(details.names)
    response.health = health
    # A job that has only ever failed has made no claim, and so is not among the writers.
    failing = (c.job for c in health.causes if c.kind == "failed" and c.dataset == response.dataset)
    jobs = tuple(dict.fromkeys((job.namespace, job.name) for job in (*response.writers, *failing)))
    response.writers, response.readers = _each_once(response.writers), _each_once(response.readers)
    answers = await deployment.ask(RunsQuery(jobs, limit + 1, frozenset(names)))
    found = list(chain.from_iterable(answers.by_lane.values()))
    runs = [
        (run, job)
        for job in jobs
        for run in runs_of(r for f in found if (f.namespace, f.name) == job for r in f.runs)
    ]
    runs = _merge_dbt_runs(runs)
    runs.sort(key=lambda each: (-each[0].time_us, each[1], each[0].run_id))
    response.runs = [RunJson.of(*job, run) for run, job in runs[:limit]]
    for run in response.runs:
        outputs = run.outputs
        run.outputs = [o for o in outputs if o.dataset.as_dataset() in names]
    if len(runs) > limit or any(each.total > len(each.runs) for each in found):
        response.truncated.append("runs")
    response.unavailable = dict(sorted((answers.unavailable | health.unavailable).items()))
    response.complete &= not response.unavailable
    return response


def _each_once(jobs: list[DatasetJobJson]) -> list[DatasetJobJson]:
    """dbt's artifacts and a query log tell of the same jobs as its events, in another namespace."""
    of_events = {
        j.name: j for j in reversed(jobs) if j.engine == "dbt" and j.namespace != DBT_NAMESPACE
    }
    kept = []
    for job in jobs:
        if job.namespace == DBT_NAMESPACE and (same := of_events.get(job.name)):
            same.last_run = max(same.last_run or "", job.last_run or "") or None
            same.owners = same.owners or job.owners
        else:
            kept.append(job)
    return sorted(kept, key=lambda job: job.last_run or "", reverse=True)


def _merge_dbt_runs(runs: list[_JobRun]) -> list[_JobRun]:
    """Each run of a dbt model once, with what its events, its artifacts and a query log say."""
    kept: list[_JobRun] = []
    by_name: dict[str, list[int]] = defaultdict(list)
    for run, job in sorted(
        runs, key=lambda each: (each[1][0] == DBT_NAMESPACE, not _invocation(each[0]))
    ):
        same = (n for n in by_name[job[1]] if _is_same_run(kept[n][0], run))
        if job[0] == DBT_NAMESPACE and (index := next(same, None)) is not None:
            first, first_job = kept[index]
            kept[index] = replace(merge_runs(first, run), run_id=first.run_id), first_job
            continue
        if run.engine == "dbt":
            by_name[job[1]].append(len(kept))
        kept.append((run, job))
    return kept


def _is_same_run(run: PastRun, other: PastRun) -> bool:
    if _invocation(run) and _invocation(other):
        return _invocation(run) == _invocation(other)
    if run.started_us is None:
        return False
    return run.started_us <= other.time_us <= run.time_us + _SAME_RUN_US


def _invocation(run: PastRun) -> str:
    return run.outcome.invocation if run.outcome else ""
