"""The limits on what a run adds up to. A parser checks them too, but sees only one event."""

from collections.abc import Iterable

from streamproc.config.settings import Limits
from streamproc.model.claims import ClaimedInput
from streamproc.model.messages import RunInfo
from streamproc.model.records import INCOMPLETE_HEADER, BadRecord, DeadLetter, Record


class RunSize:
    """Counts a run's lineage before it is built, and raises `BadRecord` at a limit."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._pairs = 0
        self._links = 0
        self._name_length = 0
        self._column_length = 0

    def add(self, inputs: Iterable[ClaimedInput], targets: int) -> None:
        """Count inputs that each feed this many targets."""
        limits = self._limits
        for each in inputs:
            # Every target's claim repeats the source's name, and the tables of its symlinks.
            names = (each.source.dataset, *each.source.tables)
            self._pairs += targets
            self._links += targets * len(each.links)
            self._name_length += targets * sum(len(n.namespace) + len(n.name) for n in names)
            self._column_length += targets * sum(len(link.target) for link in each.links)
            if self._pairs > limits.column_links:
                raise _over("its inputs x outputs", "column_links", limits.column_links)
            if self._links > limits.column_links:
                raise _over("its column links", "column_links", limits.column_links)
            if self._name_length > limits.event_bytes:
                what = "the names and symlinks of its inputs, once for each output,"
                raise _over(what, "event_bytes", limits.event_bytes)
            if self._column_length > limits.event_bytes:
                raise _over("its links' column names", "event_bytes", limits.event_bytes)


def _over(what: str, setting: str, limit: int) -> BadRecord:
    return BadRecord("too many links", f"{what} are over limits.{setting} ({limit:,})")


def refusal(job_namespace: str, job_name: str, run_info: RunInfo, error: BadRecord) -> DeadLetter:
    """The dead letter of a run that is over a limit. It is at the run's latest event."""
    origin = run_info.origin
    headers = ((INCOMPLETE_HEADER, b"1"),)
    record = Record(origin.topic, origin.partition, origin.offset, None, None, None, headers)
    run = f'the run "{run_info.run_id}"' if run_info.run_id else "a run"
    message = (
        f"{run} of the job {job_namespace} {job_name} makes no lineage: {error}. "
        "Raise the limit, and send its events again"
    )
    return DeadLetter(record, error.cause, message, run_info.source)
