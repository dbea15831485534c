"""Which partitions a run overwrites or removes, so that what was written there before is gone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from streamproc.model.dataset_facts import ClearedBy
from streamproc.model.datasets import Dataset, Job, Ref
from streamproc.model.partitions import PartitionValues, canonical, nominal
from streamproc.model.reports import Partition, Report, ScheduleWindow
from streamproc.stages.jobs.inference import RunNames

ClearedPartitions = list[tuple[Ref, ClearedBy, tuple[PartitionValues, ...]]]
"""Datasets, each with its cleared partitions in canonical form. `()` is the whole dataset."""

_CLEARING_CHANGES = ("OVERWRITE", "TRUNCATE", "DROP")


class Clearing(Struct, frozen=True, array_like=True):
    """One event's statement that its run overwrites or removes data of a dataset."""

    dataset: Dataset
    """As the event names it, which is also how it names the dataset's partitions."""
    ref: Ref
    overwrites: bool
    """The run puts other data in its place."""
    partition: PartitionValues | None = None
    """None means those that any event of the run names, or with none, the whole dataset."""


def clearings_in(report: Report) -> list[Clearing]:
    facts = report.facts
    changed = [(each.dataset, each.lifecycle) for each in facts.mentions if each.lifecycle]
    if not (changed or report.overwritten or report.removed):
        return []
    names = RunNames(Job(report.job_namespace, report.job_name, facts.engine), facts)
    has_input = any(mention.read and not mention.written for mention in facts.mentions)
    clearings = [Clearing(each, names.ref(each), overwrites=True) for each in report.overwritten]
    for each in report.removed:
        clearings.append(Clearing(each.dataset, names.ref(each.dataset), has_input, each.values))
    in_statement = {each.dataset for each in report.removed}
    for dataset, lifecycle in changed:
        change = lifecycle.change
        if change in _CLEARING_CHANGES and dataset not in in_statement:
            overwrites = change == "OVERWRITE" or (change == "TRUNCATE" and has_input)
            clearings.append(Clearing(dataset, names.ref(dataset), overwrites))
        elif change == "RENAME" and lifecycle.previous:
            # Spark gives the new name the old path, and the rename's own write must outlast this.
            old = Ref(names.located(lifecycle.previous))
            clearings.append(Clearing(lifecycle.previous, old, overwrites=True, partition=()))
    return clearings


def merged_clearings(old: Iterable[Clearing], new: Iterable[Clearing]) -> list[Clearing]:
    return sorted({*old, *new}, key=lambda c: (c.dataset, c.ref, c.overwrites, repr(c.partition)))


def cleared_by(
    clearings: Sequence[Clearing],
    partitions: Sequence[Partition],
    schedule_window: ScheduleWindow | None,
    *,
    completed: bool = True,
    failed: bool = False,
) -> ClearedPartitions:
    """An overwrite that names no partition gets the run's schedule window as one."""
    if len(clearings) == 1 and completed and not (failed or partitions or schedule_window):
        (only,) = clearings
        if only.overwrites and only.partition is None:  # the usual overwrite of a whole table
            return [(only.ref, "overwrite", ((),))]
    named: dict[Dataset, list[PartitionValues]] = defaultdict(list)
    for partition in partitions:
        named[partition.dataset].append(partition.values)
    # One event of a run may say more than another: that it has inputs, or what its statement is.
    overwritten = {each.dataset for each in clearings if each.overwrites}
    in_statement = {each.dataset for each in clearings if each.partition is not None}

    cleared: dict[tuple[Ref, ClearedBy], set[PartitionValues]] = defaultdict(set)
    for each in clearings:
        overwrites = each.dataset in overwritten
        by: ClearedBy
        if failed:
            if not overwrites:  # a removal that fails has removed nothing
                continue
            by = "failed overwrite"
        elif completed:
            by = "overwrite" if overwrites else "removal"
        else:
            by = "unfinished run"
        own = cleared[each.ref, by]
        if each.partition is not None:
            own.add(canonical(each.partition))
        elif each.dataset in named:
            own.update(map(canonical, named[each.dataset]))
        elif each.dataset not in in_statement:
            own.add(nominal(*schedule_window) if schedule_window and overwrites else ())
    return [(ref, by, tuple(sorted(own))) for (ref, by), own in cleared.items() if own]


def only_removed(clearings: Sequence[Clearing]) -> set[Dataset]:
    """The datasets that a run lists as outputs, though it only takes data from them."""
    return {c.dataset for c in clearings} - {c.dataset for c in clearings if c.overwrites}


def no_longer_cleared(before: ClearedPartitions, now: ClearedPartitions) -> ClearedPartitions:
    """What a later event of the run has taken back, as by naming the partition that it meant."""
    still = {ref: set(partitions) for ref, _, partitions in now}
    return [
        (ref, by, gone)
        for ref, by, partitions in before
        if (gone := tuple(each for each in partitions if each not in still.get(ref, ())))
    ]
