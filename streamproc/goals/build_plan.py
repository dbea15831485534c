"""Which witnesses a build would work on, and in which order."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import asdict

from streamproc.goals.partitions import GoalNode
from streamproc.goals.readiness import Readiness
from streamproc.goals.responses import WitnessStatus, witness_status
from streamproc.goals.tracks import Track


class BuildStep(WitnessStatus):
    """One line of `goals satisfy --dry-run`."""

    step: int
    action: Literal["build", "blocked"]


def witnesses_to_build(
    verdicts: dict[GoalNode, Readiness], roots: list[GoalNode]
) -> list[GoalNode]:
    """Those that are not ready, each after its needs. Nothing below a ready witness is built."""
    wanted = set(roots)
    for node, readiness in reversed(verdicts.items()):
        if node in wanted and readiness.state != "ready":
            wanted.update(need.node for need in readiness.needs)
    return [node for node, each in verdicts.items() if node in wanted and each.state != "ready"]


def preview_build(
    track: Track, verdicts: dict[GoalNode, Readiness], roots: list[GoalNode]
) -> Iterator[BuildStep]:
    """What a build would do. A goal without evidence has nothing to build, and gets no step."""
    blocked: set[GoalNode] = set()
    step = 0
    for node in witnesses_to_build(verdicts, roots):
        goal = track.goal(node.goal)
        readiness = verdicts[node]
        is_built_elsewhere = bool(goal.all_evidence) and not goal.satisfier
        has_blocked_need = any(need.node in blocked for need in readiness.needs)
        if is_built_elsewhere or readiness.is_open or has_blocked_need:
            blocked.add(node)
        if goal.all_evidence:
            step += 1
            status = witness_status(readiness, max_blockers=0)
            if is_built_elsewhere:
                status.cause += "; it has no satisfier"
            yield BuildStep(step, "blocked" if node in blocked else "build", **asdict(status))
