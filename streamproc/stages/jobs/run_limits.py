"""The limits on what a run adds up to. A parser checks them too, but sees only one event."""

from collections.abc import Iterable, Sequence

from streamproc.config.settings import Limits
from streamproc.model.claims import ClaimedInput
from streamproc.model.records import BadRecord, DeadLetter
from streamproc.model.reports import Report
from streamproc.stages.parsed_events import ParsedEvent, dead_letter_of_events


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


def refusal(events: Sequence[ParsedEvent], report: Report, error: BadRecord) -> DeadLetter:
    """The dead letter of a run that is over a limit. `report` is any one of the run's."""
    run = f'the run "{report.run_id}"' if report.run_id else "a run"
    message = (
        f"{run} of the job {report.job_namespace} {report.job_name} makes no lineage: {error}. "
        "Raise the limit, and replay this"
    )
    return dead_letter_of_events(events, error.cause, message)
