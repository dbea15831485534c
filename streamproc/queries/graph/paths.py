"""Every path through a trace, one by one."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from streamproc.model.edges import job_as_json
from streamproc.queries.graph.trace import Hop, Node, Trace, node_as_json

MAX_PATHS = 20_000
MAX_STEPS = 200_000
"""Over all paths. Forty diamonds in a row have a trillion paths, and a chain has long ones."""
_MAX_HOPS_TRIED = 2_000_000
"""In a dense cycle, most hops lead back into the path and add nothing to the answer."""

Ending = Literal["end", "cycle", "depth", "masking", "column lineage ends"]


class Path(Struct, frozen=True):
    """From the root as far as it goes without meeting a node twice."""

    hops: tuple[Hop, ...]
    ending: Ending

    @property
    def masked(self) -> bool:
        return any(hop.masked for hop in self.hops)

    @property
    def indirect(self) -> bool:
        return any(hop.indirect for hop in self.hops)

    def as_json(self) -> dict[str, Any]:
        return {
            "steps": [_step_as_json(hop) for hop in self.hops],
            "masked": self.masked,
            "indirect": self.indirect,
            "ending": self.ending,
        }


class Paths(Struct):
    trace: Trace
    found: list[Path]
    truncated: bool = False
    """The trace holds more paths than these."""

    def as_json(self) -> dict[str, Any]:
        return self.trace.as_json() | {
            "paths": [path.as_json() for path in self.found],
            "truncated": self.truncated or self.trace.truncated,
        }


def paths_of(trace: Trace, stop_at_masking: bool = False, depth: int | None = None) -> Paths:
    """Give the options that the trace was made with.

    The trace alone cannot tell: it goes on from a node if any one path may, and others may not.
    """
    hops_from = trace.hops_by_start()

    def stop_after(hop: Hop, length: int) -> Ending | None:
        if hop.loses_column:
            return "column lineage ends"
        if stop_at_masking and hop.masked:
            return "masking"
        if length == depth and (hops_from[hop.end] or trace.deeper):
            return "depth"
        return None if hops_from[hop.end] else "end"

    paths, steps = Paths(trace, []), 0
    taken: list[Hop] = []
    # The nodes from the root to here, each with the hops that are still to be tried.
    waiting: dict[Node, Iterator[Hop]] = {trace.root: iter(hops_from[trace.root])}
    unlisted = False
    for _ in range(_MAX_HOPS_TRIED):
        hop = next(waiting[taken[-1].end if taken else trace.root], None)
        if hop is None:
            if not taken:
                return paths
            path = Path(tuple(taken), "cycle") if unlisted else None
            del waiting[taken.pop().end]
        elif hop.end in waiting:
            continue
        elif ending := stop_after(hop, len(taken) + 1):
            path = Path((*taken, hop), ending)
        else:
            taken.append(hop)
            waiting[hop.end] = iter(hops_from[hop.end])
            unlisted = True
            continue
        if path:
            if len(paths.found) >= MAX_PATHS or steps >= MAX_STEPS:
                break
            paths.found.append(path)
            steps, unlisted = steps + len(path.hops), False
    paths.truncated = True
    return paths


def _step_as_json(hop: Hop) -> dict[str, Any]:
    marks = {
        "inferred": hop.inferred,
        "indirect": hop.indirect,
        "masked": hop.masked,
        "column_lineage_ends": hop.loses_column,
    }
    return {
        **node_as_json(hop.end),
        "jobs": [job_as_json(job) for job in hop.jobs],
        **{mark: True for mark, holds in marks.items() if holds},
    }
