"""Finds the job that a user named."""

from difflib import get_close_matches

from streamproc.queries.base import MAX_PER_PAGE
from streamproc.queries.endpoint import ApiError, Lanes
from streamproc.queries.jobs.family import PARENTS_UNKNOWN, ChildrenQuery, read_family
from streamproc.queries.jobs.listing import JobsQuery, KnownJob, read_jobs
from streamproc.queries.responses import JobJson, coverage

NO_JOB = {
    404: "No such job. See `near`.",
    409: "Ambiguous. See `choices`.",
    503: "A worker that may have the job does not answer.",
}
"""The `errors` of an endpoint that calls `find_job`."""

_MAX_NEAR = 10


class NoJob(ApiError):
    """It keeps the jobs that may be meant, from which a command words its own suggestions."""

    def __init__(self, status: int, message: str, jobs: list[KnownJob]) -> None:
        self.jobs = [JobJson.of(each.job) for each in jobs]
        super().__init__(status, message, **{"choices" if status == 409 else "near": self.jobs})


async def find_job(lanes: Lanes, name: str, namespace: str | None = None) -> KnownJob:
    """By its exact name, or else in any case, or else by what follows a dot, slash or colon."""

    def within(jobs: list[KnownJob]) -> list[KnownJob]:
        return [each for each in jobs if not namespace or namespace in dict(each.names)]

    jobs, unavailable = await read_jobs(lanes, JobsQuery(1, names=frozenset([name])))
    if not (found := within(jobs)):
        jobs, unavailable = await read_jobs(lanes, JobsQuery(MAX_PER_PAGE, name, "suffix"))
        whole = [each for each in within(jobs) if each.job.name.casefold() == name.casefold()]
        # A lane that is missing may have the very name, or another with that suffix.
        found = [] if unavailable else whole or within(jobs)
    if 1 < len(found) <= _MAX_NEAR:
        found = [each for each in found if await _works_in_scope(lanes, each)] or found
    if len(found) == 1:
        return found[0]
    if found:
        raise NoJob(409, f'"{name}" names several jobs', found)
    if unavailable:
        lanes_text = "; ".join(f"{lane}: {why}" for lane, why in sorted(unavailable.items()))
        raise ApiError(503, f"cannot tell which job that is: {lanes_text}", **coverage(unavailable))

    near, _ = await read_jobs(lanes, JobsQuery(MAX_PER_PAGE, name, "near"))
    best = get_close_matches(name, {each.job.name for each in near}, _MAX_NEAR, cutoff=0)
    near = [each for wanted in best for each in near if each.job.name == wanted]
    message = f'no job is named "{name}"' + (f" in {namespace}" if namespace else "")
    children = await lanes.ask(ChildrenQuery(frozenset(), 0, checks_entries=True))
    if any(each.lacks_entries for each in children.by_lane.values()):
        message += f" ({PARENTS_UNKNOWN})"
    raise NoJob(404, message, near[:_MAX_NEAR])


async def _works_in_scope(lanes: Lanes, job: KnownJob) -> bool:
    """A DAG has no datasets of its own, so only its tasks' tell production's from staging's."""
    if job.has_scoped_datasets:
        return True
    return any(each.has_scoped_datasets for each in (await read_family(lanes, job)).descendants)
