"""The event by which `jobs retire` ends a job."""

from datetime import UTC, datetime
from functools import partial
from typing import Annotated

from msgspec import Meta, Struct, json

from streamproc.formats.format import Context, Format
from streamproc.model.reports import Facts, Parsed, Report
from streamproc.naming.credentials import without_credentials

MAX_REASON = 500

Reason = Annotated[str, Meta(pattern=r"\S", max_length=MAX_REASON)]


class RetiredJob(Struct, frozen=True):
    """A job, named as the graph names it."""

    namespace: str
    name: Annotated[str, Meta(min_length=1)]


class _Event(Struct, rename="camel"):
    retired_job: RetiredJob
    reason: Reason
    time: Annotated[datetime, Meta(tz=True)]


def retirement_event(job: RetiredJob, reason: str, time_ms: int) -> bytes:
    time = datetime.fromtimestamp(time_ms / 1000, UTC)
    return json.encode(_Event(job, without_credentials(reason), time))


def _read(context: Context, value: bytes) -> Parsed:
    event = json.decode(value, type=_Event)
    report = Report(
        job_namespace=context.address(event.retired_job.namespace, "the job's namespace"),
        job_name=context.job_name(event.retired_job.name),
        run_id="",
        time_us=round(event.time.timestamp() * 1_000_000),
        phase="whole",
        facts=Facts(),
        retires=without_credentials(event.reason),
    )
    return Parsed((report,))


FORMAT = Format(
    name="retirement",
    markers=("retiredJob",),
    claims=lambda keys: "retiredJob" in keys,
    reader=lambda context: partial(_read, context),
)
