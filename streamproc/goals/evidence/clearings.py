"""Which overwrites and removals cancel the write of a partition."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence

from streamproc.goals.periods import TimeWindow
from streamproc.model.partitions import NOMINAL, PartitionValues, canonical
from streamproc.model.times import format_time
from streamproc.stages.graph.partition_clearings import ClearingRun

_COMPARISONS = {
    "": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "!=": operator.ne,
    "<>": operator.ne,
}

_WHAT_HAPPENED = {
    "overwrite": "a wider overwrite replaced it",
    "removal": "it was truncated or dropped",
    "failed overwrite": "an overwrite failed",
    "unfinished run": "a run that has not ended was overwriting or removing it",
}


class ClearingIndex:
    """The clearings of one dataset, by the values that they give for a goal's partition keys."""

    def __init__(
        self, keys: Sequence[str], clearings: Iterable[tuple[PartitionValues, ClearingRun]]
    ) -> None:
        self._by_shared: dict[PartitionValues, list[ClearingRun]] = defaultdict(list)
        self._incomplete_windows: list[tuple[int, int, ClearingRun]] = []
        self._ranges: list[tuple[PartitionValues, ClearingRun]] = []
        scheduled = []
        for partition, clearing in clearings:
            if partition and partition[0][0] == NOMINAL:
                scheduled.append(clearing)
                if clearing.by != "overwrite":
                    (_, start), (_, end) = partition
                    window = (int(start), int(end or int(start) + 1), clearing)
                    self._incomplete_windows.append(window)
                continue
            if keys and any(key[-1:] in ("<", ">", "=") for key, _ in partition):
                self._ranges.append((partition, clearing))
                continue
            shared = tuple(pair for pair in partition if pair[0] in keys)
            # A part that was replaced leaves the rest whole, and so does the removal of a
            # partition from a dataset that is wanted for any partition.
            is_harmless = clearing.by == "overwrite" or (clearing.by == "removal" and not keys)
            if shared == partition or not is_harmless:
                self._by_shared[shared].append(clearing)
        self._key_sets = {frozenset(key for key, _ in shared) for shared in self._by_shared}
        self._latest_scheduled = sorted(scheduled)[-1:]

    def after(
        self, written_us: int, partition: PartitionValues, scheduled_for: TimeWindow | None
    ) -> list[ClearingRun]:
        """Those that cancel a write. `scheduled_for` is its window, if it named no partition.

        A scheduled overwrite that names no partition stands for its own window among writes that
        name none either. To any other write it is an overwrite of the whole dataset.
        """
        clearings = [
            clearing
            for keys in self._key_sets
            for clearing in self._by_shared.get(tuple(p for p in partition if p[0] in keys), ())
        ]
        clearings += (
            clearing
            for bounds, clearing in self._ranges
            if clearing.time_us >= written_us and _is_within(dict(partition), bounds)
        )
        if scheduled_for is None:
            clearings += self._latest_scheduled
        else:
            clearings += (
                clearing
                for start, end, clearing in self._incomplete_windows
                if start < scheduled_for.end and scheduled_for.start < end
            )
        # An overwrite has the same time as its own write.
        return [
            each
            for each in clearings
            if each.time_us > written_us or (each.time_us == written_us and each.by != "overwrite")
        ]


def _is_within(values: dict[str, str], bounds: PartitionValues) -> bool:
    """Each key of `bounds` may end in a comparison, as in `dt<`."""
    for compared, text in bounds:
        name = compared.rstrip("<>=!")
        compare = _COMPARISONS[compared.removeprefix(name)]
        for key, bound in canonical([(name, text)]):
            if key in values:
                are_numbers = bound.isdecimal() and values[key].isdecimal()
                width = max(len(bound), len(values[key])) if are_numbers else 0
                if not compare(values[key].zfill(width), bound.zfill(width)):
                    return False
    return True


def describe_clearing(dataset: str, clearing: ClearingRun) -> str:
    time = format_time(clearing.time_us // 1000)
    return f"no completed write of {dataset} since {_WHAT_HAPPENED[clearing.by]} at {time}"
