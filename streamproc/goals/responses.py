"""Readiness as the commands print it and the HTTP API returns it."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from streamproc.goals.partitions import witness_text
from streamproc.goals.readiness import Readiness, ReadyState
from streamproc.goals.tracks import Track
from streamproc.model.times import format_time

# Limits on the tree of blockers in one response.
_MAX_BLOCKERS = 300
_MAX_BLOCKERS_PER_WITNESS = 30
_MAX_DEPTH = 30


class WitnessStatus(Struct, kw_only=True):
    """Whether a witness is ready, and which of its needs block it."""

    goal: str
    witness: str
    status: ReadyState
    cause: str
    window: list[str | None] | None
    written: str | None
    blocked_by_count: int
    blocked_by: list["WitnessStatus"]
    """The first of them. `blocked_by_count` counts them all."""


class GoalStatus(WitnessStatus):
    """The status of one witness, or of a range of them, in one version of a track."""

    track: str
    version: str


def goal_status(track: Track, roots: Sequence[Readiness], requested: str = "") -> GoalStatus:
    """`requested` is the witness or range as the user wrote it."""
    if len(roots) == 1:
        status = witness_status(roots[0])
    else:
        states = [root.state for root in roots]
        whole = Readiness(roots[0].node._replace(window=None), _worst(states), (), None, roots)
        cause = f"{states.count('ready'):,} of {len(states):,} are ready"
        status = replace(witness_status(whole), witness=requested, cause=cause)
    return GoalStatus(track.id, track.version, **asdict(status))


def witness_status(root: Readiness, max_blockers: int = _MAX_BLOCKERS) -> WitnessStatus:
    """A witness with the tree of what blocks it, cut to that many blockers in all."""
    remaining = max_blockers

    def visit(readiness: Readiness, depth: int) -> WitnessStatus:
        nonlocal remaining
        blockers = []
        if readiness.state != "ready":
            blockers = [need for need in readiness.needs if need.state != "ready"]
        shown = blockers[: min(_MAX_BLOCKERS_PER_WITNESS, remaining)] if depth < _MAX_DEPTH else []
        remaining -= len(shown)
        node, written_us = readiness.node, readiness.written_us
        return WitnessStatus(
            goal=node.goal,
            witness=witness_text(node.witness),
            status=readiness.state,
            cause=readiness.cause,
            window=[format_time(time * 1000) for time in node.window] if node.window else None,
            written=None if written_us is None else format_time(written_us // 1000),
            blocked_by_count=len(blockers),
            blocked_by=[visit(blocker, depth + 1) for blocker in shown],
        )

    return visit(root, 0)


def _worst(states: Sequence[ReadyState]) -> ReadyState:
    if "not ready" in states:
        return "not ready"
    return "stale" if "stale" in states else "ready"
