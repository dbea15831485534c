"""How runs rank, and which partitions their claims say were written."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from streamproc.model.claims import Target
from streamproc.model.datasets import Ref
from streamproc.model.messages import Admitted, RunInfo
from streamproc.model.partitions import Values, canonical, nominal
from streamproc.model.reports import Partition, Report, ScheduleWindow
from streamproc.stages.jobs.inference import Claims
from streamproc.state.keys import number_key, text_key

Written = list[tuple[Ref, tuple[Values, ...]]]

NO_TIME = -(2**63)

MAX_PARTITIONS = 1_000
_MAX_PARTITION_TEXT = 32 * 1024  # a slot holds three stamps, and must fit in one row


def run_info_of(message: Admitted) -> RunInfo:
    """Runs rank by event time, then by id. Whole ones may share both, or lack them."""
    report = message.report
    rank = number_key(NO_TIME if report.time_us is None else report.time_us)
    rank += text_key(report.run_id)
    if report.phase == "whole":
        rank += report.facts.digest
    origin, source = message.origin, message.source
    return RunInfo(
        rank,
        report.run_id,
        report.time_us,
        origin,
        source,
        ongoing=is_ongoing(report),
        run_context=report.run_context,
    )


def is_ongoing(report: Report) -> bool:
    return report.streaming and report.phase != "complete"


def with_partitions(run_info: RunInfo, target: Target, written: Iterable[Partition]) -> RunInfo:
    """The target's last partitions in sorted order, as many as there is room for."""
    kept, room = [], _MAX_PARTITION_TEXT
    own = (partition.values for partition in written if partition.dataset == target.dataset)
    for values in sorted(own, reverse=True):
        if (room := room - sum(len(key) + len(value) + 4 for key, value in values)) < 0:
            break
        kept.append(values)
    return replace(run_info, partitions=tuple(reversed(kept))) if kept else run_info


def written_by(
    claims: Claims,
    run_info: RunInfo,
    partitions: Sequence[Partition],
    slot: ScheduleWindow | None,
) -> Written:
    """A write with neither partition nor slot is told by its claim's stamp."""
    written: Written = []
    for target, claim in claims.items() if partitions or slot else ():
        own = tuple(map(canonical, with_partitions(run_info, target, partitions).partitions))
        if not claim.dropped and (values := own or (slot and (nominal(*slot),))):
            written.append((claim.target, values))
    return written
