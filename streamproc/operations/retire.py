"""A request to retire jobs, and the events that it becomes."""

from typing import Annotated

from msgspec import Meta, Struct

from streamproc.formats.retirement import Reason, RetiredJob, retirement_event
from streamproc.model.times import format_time
from streamproc.naming.credentials import without_credentials

RETIRE_PATH = "/api/v1/jobs/retire"
MAX_JOBS_PER_REQUEST = 1_000


class RetireResponse(Struct):
    """The jobs that were retired. Their runs up to `time` no longer count."""

    jobs: list[RetiredJob]
    reason: str
    time: str | None


class RetireRequest(Struct, forbid_unknown_fields=True):
    """Each job is named exactly, and a parent does not stand for its children."""

    jobs: Annotated[list[RetiredJob], Meta(min_length=1, max_length=MAX_JOBS_PER_REQUEST)]
    reason: Reason

    def events(self, now_ms: int) -> list[bytes]:
        return [retirement_event(job, self.reason, now_ms) for job in self.jobs]

    def response(self, now_ms: int) -> RetireResponse:
        return RetireResponse(self.jobs, without_credentials(self.reason), format_time(now_ms))
