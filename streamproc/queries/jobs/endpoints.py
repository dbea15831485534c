"""The list of jobs, and what one job touches."""

from typing import Annotated

from msgspec import Meta

from streamproc.model.datasets import Dataset, Job
from streamproc.model.outcomes import NO_OUTCOME
from streamproc.model.times import format_time
from streamproc.naming.jobs import DBT_NAMESPACE
from streamproc.queries.base import MAX_PER_PAGE
from streamproc.queries.datasets.runs import RunJson, RunsQuery
from streamproc.queries.endpoint import (
    Deployment,
    Name,
    Paged,
    Parameters,
    Text,
    ask_graph,
    endpoint,
)
from streamproc.queries.jobs.datasets import MAX_DOWNSTREAM, JobDatasets, JobDatasetsQuery
from streamproc.queries.jobs.family import MAX_DESCENDANTS, read_family
from streamproc.queries.jobs.finding import NO_JOB, find_job
from streamproc.queries.jobs.last_runs import LastRun, read_last_runs
from streamproc.queries.jobs.listing import JobsQuery, KnownJob, read_jobs
from streamproc.queries.jobs.responses import (
    JobNameJson,
    JobResponse,
    JobsResponse,
    JobSummary,
    JobTotals,
    LastRunJson,
    ReachedJson,
    TouchedJson,
)
from streamproc.queries.jobs.retirement import add_retirements
from streamproc.queries.responses import JobJson, coverage, paging
from streamproc.stages.jobs.run_history import MAX_RUNS, runs_of

_RECENT_RUNS = 20

_Namespace = Annotated[Name, Meta(description="A job's namespace, such as its scheduler's.")]


class JobsParameters(Paged, kw_only=True):
    text: Annotated[Text, Meta(description="Part of a job's name, in any case.")] = ""
    namespace: _Namespace | None = None


@endpoint("jobs", "List or search the jobs")
async def get_jobs(deployment: Deployment, parameters: JobsParameters) -> JobsResponse:
    """Each DAG, task, dbt model or other job, with its parents, its owners and its last run."""
    start = parameters.start(tuple[str, str], ("", ""))
    backlog = await deployment.await_backlog()
    limit, namespace = parameters.limit, parameters.namespace
    names = MAX_PER_PAGE + 2 if namespace else limit + 2
    jobs: list[KnownJob] = []
    unavailable = {"input": "; ".join(backlog)} if backlog else {}
    while len(jobs) <= limit:
        query = JobsQuery(names, parameters.text, start=start[0])
        found, missing = await read_jobs(deployment, query)
        unavailable |= missing
        jobs += [
            each
            for each in found
            if _order(each) >= start and (not namespace or namespace in dict(each.names))
        ]
        if len({each.job.name for each in found}) < names:
            break
        start = (found[-1].job.name + "\0", "")
    runs = await read_last_runs(deployment, jobs[:limit], unavailable)
    next_start = _order(jobs[limit]) if len(jobs) > limit else None
    summaries = list(map(_summary, jobs, runs))
    await add_retirements(deployment, summaries)
    return JobsResponse(summaries, **paging(next_start, unavailable))


class JobParameters(Parameters, kw_only=True):
    name: Annotated[Name, Meta(description="A job's name, or an end of it that no other has.")]
    namespace: _Namespace | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_DESCENDANTS, description="Of each list.")] = 1_000


@endpoint("job", "What a job reads and writes, its children, and what lies downstream", NO_JOB)
async def get_job(deployment: Deployment, parameters: JobParameters) -> JobResponse:
    """What a job touches. A parent, such as a DAG or a dbt invocation, sums up all its tasks."""
    backlog = await deployment.await_backlog()
    top = await find_job(deployment, parameters.name, parameters.namespace)
    family = await read_family(deployment, top)
    members, unavailable = [top, *family.descendants], family.unavailable
    runs = await read_last_runs(deployment, members, unavailable)
    summaries = {m.job: _summary(m, run) for m, run in zip(members, runs, strict=True)}
    await add_retirements(deployment, list(summaries.values()))
    # A job that is retired itself shows what it did, with all its tasks.
    counted = [m for m in members if summaries[top.job].retired or not summaries[m.job].retired]
    names = frozenset(name for member in counted for name in member.names)
    unfinished = tuple(
        (name, last.run.targets)
        for member, last in zip(members, runs, strict=True)
        for name in member.names
        if last and last.run.status != "succeeded" and name in names
    )
    found = await ask_graph(deployment, JobDatasetsQuery(names, unfinished))
    unavailable |= await _doubts(deployment, found, backlog)
    histories = await deployment.ask(RunsQuery(tuple(top.names), MAX_RUNS))
    unavailable |= histories.unavailable
    own_runs = runs_of(run for lane in histories.by_lane.values() for j in lane for run in j.runs)

    readers = _once_each(found.readers)
    lists = {
        "reads": len(found.reads),
        "writes": len(found.writes),
        "drops": len(found.drops),
        "children": len(family.children),
        "downstream": len(found.downstream),
        "readers": len(readers),
    }
    limit = parameters.limit
    for title, total in lists.items():
        if total > limit:
            unavailable[title] = f"only {limit:,} of {total:,} are listed; raise the limit"
    return JobResponse(
        summaries[top.job],
        found.reads[:limit],
        found.writes[:limit],
        found.drops[:limit],
        [summaries[each.job] for each in family.children[:limit]],
        found.downstream[:limit],
        [JobJson.of(each) for each in readers[:limit]],
        [RunJson.of(top.job.namespace, top.job.name, run) for run in own_runs[:_RECENT_RUNS]],
        JobTotals(descendants=len(family.descendants), runs=len(own_runs), **lists),
        **coverage(unavailable),
    )


async def _doubts(deployment: Deployment, found: JobDatasets, backlog: list[str]) -> dict[str, str]:
    listed: list[TouchedJson | ReachedJson] = [*found.reads, *found.writes, *found.downstream]
    listed += found.drops
    datasets = [] if backlog else sorted({Dataset(each.namespace, each.name) for each in listed})
    naming = await deployment.dead_letters_naming(datasets)
    doubts = {
        "input": "; ".join([*backlog, *naming.unread, *naming.reasons(datasets).values()][:5]),
        "graph": found.unsettled and f"it is {found.unsettled}, so some edges may be out of date",
        "trace": found.truncated and f"downstream stops at about {MAX_DOWNSTREAM:,} datasets",
        "names": found.has_unnamed_readers and "a dataset has too many readers to name them all",
    }
    return {part: why for part, why in doubts.items() if why}


def _once_each(jobs: list[Job]) -> list[Job]:
    """Without the dbt nodes of artifacts that are also there under their events' namespace."""
    named = {job.name for job in jobs if job.engine == "dbt" and job.namespace != DBT_NAMESPACE}
    return [job for job in jobs if job.namespace != DBT_NAMESPACE or job.name not in named]


def _order(known: KnownJob) -> tuple[str, str]:
    return known.job.name, known.job.namespace


def _summary(known: KnownJob, last: LastRun | None) -> JobSummary:
    job, last_run = known.job, None
    if last:
        run, time = last.run, format_time(last.run.time_us // 1000)
        error = (run.outcome or NO_OUTCOME).error or None
        last_run = LastRunJson(run.run_id, run.status, time, error, last.in_any_scope)
    parents = None if known.parents is None else [JobNameJson(*each) for each in known.parents]
    return JobSummary(job.namespace, job.name, job.engine, parents, list(known.owners), last_run)
