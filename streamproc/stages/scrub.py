"""A pass over a lane that takes credentials out of the names that formats 1 and 2 stored.

A lane that has rows and no `Progress` is of such a format, whether it is in a state directory or
came from a changelog or a backup. `jobs.scrub` and `graph.scrub` say what the pass does to a row.
In a jobs lane it also corrects the times that those formats believed.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from msgspec import Struct, msgpack
from msgspec.structs import replace

from streamproc.state.erasure import request_erasure
from streamproc.state.tables import State, Table

FIRST_SCRUBBED_FORMAT = 3
ROWS_PER_BATCH = 500

Step = tuple[Table[Any], Callable[[bytes, Any], bool]]
"""A table, and what to do with each key and value of it. That returns whether it changed any."""


class Progress(Struct, frozen=True, array_like=True):
    """How far a lane's pass has come."""

    is_old: bool
    """The lane has had rows or messages of format 1 or 2."""
    step: int | None = 0
    """An index into the lane's steps. None once the pass has ended."""
    start: bytes = b""
    """The first row of that step's table that has not been visited."""
    awaits_jobs: bool = False
    """The graph's pass has met a claim with credentials, which only its jobs lane can replace."""


PROGRESS = Table("scrub", Progress, on_rebuild="keep", partition_by="copy")
"""One row in a jobs lane or the graph lane. A rebuild keeps it with the history."""


def progress_of(state: State, tables: Sequence[Table[Any]], *, has_input: bool) -> Progress:
    """Call it before a batch stores anything. A lane with no row in `tables` is new."""
    progress = state[PROGRESS].get(b"")
    if progress is None:
        is_old = any(next(state.keys(table), None) is not None for table in tables)
        progress = Progress(is_old, step=0 if is_old else None)
        if is_old or has_input:
            state[PROGRESS].put(b"", progress)
    return progress


def start_pass(state: State) -> None:
    """Start from the first step, also if a pass is under way."""
    state[PROGRESS].put(b"", Progress(is_old=True))


def is_old(state: State) -> bool:
    """Whether a batch has found rows or messages of format 1 or 2 in the lane."""
    progress = state[PROGRESS].get(b"")
    return progress is not None and progress.is_old


def is_scrubbing(state: State) -> bool:
    progress = state[PROGRESS].get(b"")
    return progress is not None and progress.step is not None


def await_jobs(state: State) -> None:
    """Call it during a pass. It holds until the next one starts."""
    progress = state[PROGRESS].get(b"")
    assert progress is not None
    state[PROGRESS].put(b"", replace(progress, awaits_jobs=True))


def storing_again(state: State, table: Table[Any]) -> Step:
    """The step for a table whose values drop their credentials as they are decoded."""

    def store_again(key: bytes, value: Any) -> bool:
        state[table].put(key, value)
        return state.store.get(table.prefix + key) != msgpack.encode(value)

    return table, store_again


def continue_pass(state: State, steps: Sequence[Step], *, until: int | None = None) -> bool:
    """Visit a batch's worth of rows, stopping before the step `until`. True if the pass ends."""
    progress = state[PROGRESS].get(b"")
    if progress is None or progress.step is None:
        return False
    step, start, budget = progress.step, progress.start, ROWS_PER_BATCH
    while step < len(steps[:until]):
        table, visit = steps[step]
        rows = list(islice(state[table].scan(start=start), budget + 1))
        for key, value in rows[:budget]:
            if visit(key, value):
                request_erasure(state)
        if len(rows) > budget:
            start, _ = rows[budget]
            break
        step, start, budget = step + 1, b"", budget - len(rows)
    has_ended = step == len(steps)
    progress = state[PROGRESS].get(b"") or progress  # a visit may have changed it
    state[PROGRESS].put(b"", replace(progress, step=None if has_ended else step, start=start))
    return has_ended
