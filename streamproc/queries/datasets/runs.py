"""A job's recent runs."""

from functools import partial
from itertools import chain
from typing import Annotated, Literal

from msgspec import Meta, Struct

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, Job
from streamproc.model.lanes import is_jobs
from streamproc.model.outcomes import NO_OUTCOME, RunStatus
from streamproc.model.times import format_time
from streamproc.queries.base import Query
from streamproc.queries.endpoint import Deployment, Name, Parameters, endpoint
from streamproc.queries.responses import DatasetJson, JobJson, PartialResponse, coverage
from streamproc.queries.scope import ScopeFilter, scope_of
from streamproc.stages.jobs.run_history import (
    MAX_RUNS,
    PastRun,
    claimants_with_history,
    history_of,
    runs_of,
)
from streamproc.stages.jobs.runs import unended_runs
from streamproc.state.keys import text_key
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State


class AssertionJson(Struct):
    """A data-quality assertion or a dbt test. One of a lower severity than error only warns."""

    dataset: DatasetJson
    name: str
    column: str | None
    result: Literal["failed", "warned", "passed"]


class RunOutputJson(Struct):
    """What a run wrote or was to write, as the run named it, and how many rows if it said."""

    dataset: DatasetJson
    rows: int | None


class RunJson(Struct):
    """One run. `time` is that of its latest event, and `running` means that no end has come."""

    job: JobJson
    run: str
    status: RunStatus
    time: str | None
    started: str | None
    duration_seconds: float | None
    error: str | None
    outputs: list[RunOutputJson]
    assertions: list[AssertionJson]

    @staticmethod
    def of(namespace: str, name: str, run: PastRun) -> "RunJson":
        outcome = run.outcome or NO_OUTCOME
        rows = {} if run.has_failed else dict(outcome.row_counts)
        started_us = run.started_us
        has_ended = run.status != "running"
        return RunJson(
            job=JobJson(namespace, name, run.engine),
            run=run.run_id,
            status=run.status,
            time=format_time(run.time_us // 1000),
            started=format_time(started_us // 1000) if started_us else None,
            duration_seconds=(run.time_us - started_us) / 1e6 if started_us and has_ended else None,
            error=outcome.error or None,
            outputs=[
                RunOutputJson(DatasetJson.of(each.ref.dataset), rows.get(each.target.dataset))
                for each in run.targets
            ],
            assertions=[
                AssertionJson(DatasetJson.of(a.dataset), a.name, a.column or None, a.result)
                for a in outcome.assertions
            ],
        )


class JobRuns(Struct):
    """The newest runs of one job that one lane has, and how many it has in all."""

    namespace: str
    name: str
    runs: list[PastRun]
    total: int


class RunsQuery(Query[list[JobRuns]], frozen=True):
    """The newest runs of some jobs, each given by its namespace and name."""

    jobs: tuple[tuple[str, str], ...]
    limit: int = 20
    writing: frozenset[Dataset] = frozenset()
    """If any are given, runs that have only other targets are left out."""

    def wants(self, lane: str) -> bool:
        return is_jobs(lane)

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> list[JobRuns]:
        found = []
        scope = scope_of(store)
        wants = partial(self._wants, scope)
        for namespace, name in self.jobs:
            if not scope.has_job(Job(namespace, name, "")):
                continue
            state, job = State(store), text_key("job", namespace, name)
            stored = (
                run
                for claimant in claimants_with_history(state, job)
                for _, run in history_of(state, claimant, config.limits.history.ms)
            )
            if runs := runs_of(filter(wants, chain(stored, unended_runs(state, job)))):
                found.append(JobRuns(namespace, name, runs[: self.limit], len(runs)))
        return found

    def _wants(self, scope: ScopeFilter, run: PastRun) -> bool:
        names = {each.ref.dataset for each in run.targets}
        if self.writing and names:
            return not self.writing.isdisjoint(names)
        return scope.has_run(run)


class RunsParameters(Parameters, kw_only=True):
    namespace: Name
    job: Name
    limit: Annotated[int, Meta(ge=1, le=MAX_RUNS)] = 20


class RunsResponse(PartialResponse):
    """The newest runs first. `total` counts all that are kept."""

    runs: list[RunJson]
    total: int


@endpoint("runs", "A job's recent runs")
async def get_runs(deployment: Deployment, parameters: RunsParameters) -> RunsResponse:
    """Each has its status, times and error. `namespace` and `job` must be exact."""
    job = (parameters.namespace, parameters.job)
    answers = await deployment.ask(RunsQuery((job,), parameters.limit))
    found = list(chain.from_iterable(answers.by_lane.values()))
    runs = runs_of(run for each in found for run in each.runs)[: parameters.limit]
    return RunsResponse(
        [RunJson.of(*job, run) for run in runs],
        sum(each.total for each in found),
        **coverage(answers.unavailable),
    )
