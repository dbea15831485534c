"""Lists every path through a trace, one by one."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from streamproc.queries.graph.trace import Hop, Node, Trace

MAX_PATHS = 20_000
MAX_STEPS = 200_000
"""Over all paths. Forty diamonds in a row have a trillion paths, and a chain has long ones."""
_MAX_HOPS_TRIED = 2_000_000
"""In a dense cycle, most hops lead back into the path and add nothing to the answer."""

PathEnding = Literal["end", "cycle", "depth", "masking", "column lineage ends"]


class TracePath(Struct, frozen=True):
    """The hops from the root for as far as they go without visiting a node twice."""

    hops: tuple[Hop, ...]
    ending: PathEnding

    @property
    def root(self) -> Node:
        return self.hops[0].start

    @property
    def masked(self) -> bool:
        return any(hop.masked for hop in self.hops)

    @property
    def indirect(self) -> bool:
        return any(hop.indirect for hop in self.hops)


class PathListing(Struct):
    """The paths of a trace."""

    trace: Trace
    found: list[TracePath]
    truncated: bool = False
    """Whether the trace has more paths than these."""


def paths_of(trace: Trace, stop_at_masking: bool = False, depth: int | None = None) -> PathListing:
    """List a trace's paths, depth first. Give the options that the trace was made with.

    The trace alone cannot tell where a path stops: it goes on from a node if any one path may.
    """
    hops_from = trace.hops_by_start()

    def ending_after(hop: Hop, length: int) -> PathEnding | None:
        if hop.loses_column:
            return "column lineage ends"
        if stop_at_masking and hop.masked:
            return "masking"
        if length == depth and (hops_from[hop.end] or trace.deeper):
            return "depth"
        return None if hops_from[hop.end] else "end"

    listing = PathListing(trace, [])
    steps = 0
    taken: list[Hop] = []
    # The nodes from the root to here, each with the hops that are still to be tried.
    root, *later_roots = trace.roots
    untried: dict[Node, Iterator[Hop]] = {root: iter(hops_from[root])}
    # Whether no listed path has the last hop taken. If so when that node's hops run out, they all
    # led back into the path, which therefore ends in a cycle.
    unlisted = False
    for _ in range(_MAX_HOPS_TRIED):
        hop = next(untried[taken[-1].end if taken else root], None)
        if hop is None:
            if not taken:
                if not later_roots:
                    return listing
                root = later_roots.pop(0)
                untried = {root: iter(hops_from[root])}
                continue
            path = TracePath(tuple(taken), "cycle") if unlisted else None
            del untried[taken.pop().end]
        elif hop.end in untried:
            continue
        elif ending := ending_after(hop, len(taken) + 1):
            path = TracePath((*taken, hop), ending)
        else:
            taken.append(hop)
            untried[hop.end] = iter(hops_from[hop.end])
            unlisted = True
            continue
        if path:
            if len(listing.found) >= MAX_PATHS or steps >= MAX_STEPS:
                break
            listing.found.append(path)
            steps += len(path.hops)
            unlisted = False
    listing.truncated = True
    return listing
