"""Which partitions of its targets a run wrote."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from streamproc.model.claims import Target
from streamproc.model.datasets import Dataset, Ref
from streamproc.model.messages import RunInfo
from streamproc.model.partitions import DYNAMIC, PartitionValues, canonical, nominal
from streamproc.model.reports import Partition, ScheduleWindow
from streamproc.stages.jobs.cleared_partitions import Clearing, only_removed
from streamproc.stages.jobs.inference import Claims

Written = list[tuple[Ref, tuple[PartitionValues, ...]]]
"""Targets, each with its written partitions in canonical form."""

_MAX_PARTITION_TEXT = 32 * 1024  # a slot has three of `RunInfo`, and must fit in one row


def with_partitions(run_info: RunInfo, target: Target, written: Sequence[Partition]) -> RunInfo:
    """Add the target's partitions. If there is no room for all, those that sort last are kept."""
    if not written:
        return run_info
    own = (partition.values for partition in written if partition.dataset == target.dataset)
    kept = []
    room = _MAX_PARTITION_TEXT
    for values in sorted(own, reverse=True):
        if (DYNAMIC, "") in values:
            continue
        room -= sum(len(key) + len(value) + 4 for key, value in values)
        if room < 0:
            break
        kept.append(values)
    return replace(run_info, partitions=tuple(reversed(kept))) if kept else run_info


def written_by(
    claims: Claims,
    partitions: Sequence[Partition],
    schedule_window: ScheduleWindow | None,
    clearings: Sequence[Clearing],
) -> Written:
    """A target with no partitions gets the run's schedule window as one.

    With neither it is left out, since the time of its claim already says when it was written.
    """
    if not partitions and not schedule_window:
        return []
    named: dict[Dataset, set[PartitionValues]] = defaultdict(set)
    for partition in partitions:
        named[partition.dataset].add(canonical(partition.values))
    removed = only_removed(clearings)
    written: Written = []
    for target, claim in claims.items():
        if claim.dropped or target.dataset in removed:
            continue
        if own := named.get(target.dataset):
            written.append((claim.target, tuple(sorted(own))))
        elif schedule_window:
            written.append((claim.target, (nominal(*schedule_window),)))
    return written
