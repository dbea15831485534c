"""The jobs that an operator has retired, and when.

Nothing is deleted. A claim, read or use is passed over if it is no newer than a retirement of its
job, so the order of arrival does not matter, and an earlier time still shows the job.
"""

from msgspec.structs import replace

from streamproc.model.datasets import Job
from streamproc.model.messages import Retired
from streamproc.state.keys import text_key, text_parts
from streamproc.state.tables import State, Table

_KEPT = 20

RETIREMENTS = Table("retirement", list[Retired], on_rebuild="keep")
"""By `job_key`: its latest retirements, the oldest first.

Even a forced rebuild keeps them, since one that was made on a state directory is in no file.
"""


def job_key(job: Job) -> bytes:
    """It is the job's claimant, and begins those of its parts."""
    return text_key("job", job.namespace, job.name)


def job_key_of(claimant: bytes) -> bytes:
    return claimant if claimant.count(0) <= 3 else text_key(*text_parts(claimant)[:3])


def add_retirement(state: State, new: Retired) -> None:
    by_time = {each.time_us: each for each in state[RETIREMENTS].get(new.claimant) or ()}
    old = by_time.get(new.time_us, new)
    by_time[new.time_us] = replace(
        max(old, new), has_run_since=old.has_run_since or new.has_run_since
    )
    state[RETIREMENTS].put(new.claimant, sorted(by_time.values())[-_KEPT:])


def last_retirement(state: State, claimant: bytes, until_us: int | None = None) -> Retired | None:
    """The job's latest one up to a time, even if it has run since."""
    newest_first = reversed(state[RETIREMENTS].get(job_key_of(claimant)) or ())
    return next((r for r in newest_first if until_us is None or r.time_us <= until_us), None)


def retirement_of(state: State, job: Job, until_us: int | None = None) -> Retired | None:
    """None also if a later run has brought the job back."""
    retired = last_retirement(state, job_key(job), until_us)
    return None if retired is None or retired.has_run_since else retired
