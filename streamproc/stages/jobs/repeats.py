"""Groups a batch's events with their reruns, so that what they share is worked out once."""

from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

from streamproc.model.messages import Admitted, RunInfo
from streamproc.model.reports import Report
from streamproc.stages.parsed_events import ParsedEvent

_OWN_FIELDS = (
    "run_id",
    "time_us",
    "started_us",
    "parent",
    "run_context",
    "schedule_window",
    "partitions",
    "removed",
    "outcome",
)
"""Those of `Report` that may differ within a group. Any other, a new one too, is equal."""

_shared_fields = attrgetter(*(set(Report.__struct_fields__) - {*_OWN_FIELDS, "facts"}))


class Repeats(Struct, gc=False):
    """Events of one claimant that say the same of different runs, in their order of arrival."""

    claimant: bytes
    first: Report
    """It stands for them all, except in `_OWN_FIELDS`. Either all have a run id, or none has."""
    messages: list[ParsedEvent]
    reports: list[Report]
    run_infos: list[RunInfo]

    @classmethod
    def of(cls, message: ParsedEvent, report: Report, run_info: RunInfo) -> "Repeats":
        return cls(message.claimant, report, [message], [report], [run_info])


def repeats_in(messages: Iterable[Admitted], run_infos: Iterable[RunInfo]) -> list[Repeats]:
    """The groups, in the order of their first events."""
    groups: list[Repeats] = []
    latest: dict[tuple[bytes, bytes, str, bool], tuple[object, Repeats]] = {}
    for message, run_info in zip(messages, run_infos, strict=True):
        report = message.report
        # Comparing the other fields is quicker than hashing them, as reruns share their objects.
        key = (message.claimant, report.facts.digest, report.phase, not report.run_id)
        shared = _shared_fields(report)
        known = latest.get(key)
        if known and known[0] == shared:
            group = known[1]
            group.messages.append(message)
            group.reports.append(report)
            group.run_infos.append(run_info)
        else:
            groups.append(Repeats.of(message, report, run_info))
            latest[key] = (shared, groups[-1])
    return groups
