"""Words for the counts of records and edge changes, as `run` and `status` show them."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from click import style

from streamproc.cli.output.text import counted, faint
from streamproc.embedded.results import Totals
from streamproc.model.edges import Op
from streamproc.model.records import NO_LINEAGE, OUTCOMES
from streamproc.stages.contract import (
    NO_RT_PARTITION,
    RESYNC_WITHDRAWAL,
    SKIPPED_BATCH,
    UNFILTERED,
    UNFINISHED_CHUNKS,
)

_REMARKS = {
    UNFILTERED: "unfiltered: kept, for want of an upstream position",
    NO_RT_PARTITION: "with an offset but no RT partition: set upstream_partitions or router_url",
    SKIPPED_BATCH: 'skipped in a Venice batch: read before, or passed by on_swap = "continue"',
    RESYNC_WITHDRAWAL: "withdrawn: no such key in the new Venice version",
}
"""The notes that get a line of their own, with its words.

Every other note is a reason for "no lineage", except `UNFINISHED_CHUNKS`, which is shown as the
cause of its dead letters.
"""


def totals_lines(totals: Totals) -> Iterator[str]:
    yield from outcome_lines(totals.outcomes, totals.notes)
    yield style(changes_line(totals.changes), bold=True)


def outcome_lines(outcomes: Counter[str], notes: Counter[str]) -> Iterator[str]:
    """The number of records, a line for each outcome, and one for each remark that applies."""
    others = {*_REMARKS, UNFINISHED_CHUNKS}
    reasons = Counter({note: n for note, n in notes.items() if note not in others})
    records = outcomes.total()
    width = len(f"{records:,}")
    yield style(counted(records, "record"), bold=True)
    for outcome in OUTCOMES:
        if count := outcomes[outcome]:
            line = f"  {count:>{width},} {outcome}"
            yield line + (breakdown(reasons) if outcome == NO_LINEAGE else "")
    for note, remark in _REMARKS.items():
        if count := notes[note]:
            yield f"{count:,} {remark}"


def breakdown(counts: Counter[str]) -> str:
    """A suffix such as " (3 this, 1 that)", most common first. It is empty if the counts are."""
    parts = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    return faint(f" ({parts})") if parts else ""


def changes_line(by_op: Counter[str]) -> str:
    """For example, "3 edge changes: 2 add, 1 remove"."""
    ops = ", ".join(f"{by_op[op]:,} {op}" for op in get_args(Op) if by_op[op])
    return counted(by_op.total(), "edge change") + (f": {ops}" if ops else "")
