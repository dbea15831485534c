"""The newest run of each of some jobs."""

from itertools import islice
from typing import NamedTuple

from streamproc.config.settings import Config
from streamproc.model.lanes import is_jobs
from streamproc.model.reports import JobName
from streamproc.queries.base import Query
from streamproc.queries.endpoint import Lanes
from streamproc.queries.jobs.listing import KnownJob
from streamproc.queries.scope import scope_of
from streamproc.stages.jobs.run_history import PastRun, claimants_with_history, history_of, runs_of
from streamproc.stages.jobs.runs import unended_runs
from streamproc.state.keys import text_key
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

_ROWS = 3
"""One run may have several rows: see `runs_of`."""


class LastRun(NamedTuple):
    """A run, and whether it is in the scope only because it names no dataset."""

    run: PastRun
    in_any_scope: bool


class LastRunsQuery(Query[list[tuple[JobName, LastRun]]], frozen=True):
    """Unlike `RunsQuery`, it reads only the end of each history."""

    jobs: tuple[JobName, ...]

    def wants(self, lane: str) -> bool:
        return is_jobs(lane)

    def answer(
        self, lane: str, store: KeyValueStore, config: Config
    ) -> list[tuple[JobName, LastRun]]:
        found = []
        has_run = scope_of(store).has_run
        for name in self.jobs:
            state, job = State(store), text_key("job", *name)
            rows = list(filter(has_run, unended_runs(state, job)))
            for claimant in claimants_with_history(state, job):
                history = history_of(state, claimant, config.limits.history.ms)
                rows += islice(
                    filter(has_run, (run for _, run in history if run.status != "declared")), _ROWS
                )
            for run in runs_of(rows)[:1]:
                found.append((name, LastRun(run, scope_of(store).place_of(run) is None)))
        return found


async def read_last_runs(
    lanes: Lanes, jobs: list[KnownJob], unavailable: dict[str, str]
) -> list[LastRun | None]:
    """One for each job. The lanes that could not be asked are added to `unavailable`."""
    answers = await lanes.ask(LastRunsQuery(tuple(name for job in jobs for name in job.names)))
    unavailable |= answers.unavailable
    runs = dict(pair for each in answers.by_lane.values() for pair in each)
    return [_newest([runs[name] for name in job.names if name in runs]) for job in jobs]


def _newest(found: list[LastRun]) -> LastRun | None:
    for run in runs_of(each.run for each in found):
        return LastRun(run, all(e.in_any_scope for e in found if e.run.run_id == run.run_id))
    return None
