"""Why a witness has its status. `readiness` decides the causes, and only this module words them."""

from typing import NamedTuple

from streamproc.goals.partitions import GoalNode, witness_text
from streamproc.model.times import format_time

_MAX_WITNESSES_NAMED = 5


class NeedsBehind(NamedTuple):
    """Some of the witnesses that it needs of one goal are missing or stale."""

    goal: str
    are_stale: bool
    behind: list[GoalNode]
    needed: int
    """How many witnesses of that goal it needs in all."""
    unit: str
    """What to call them, such as "hours"."""
    is_only_goal: bool
    """It needs no other goal, so the text can leave this one's name out."""


class NoEvidence(NamedTuple):
    """Its own evidence does not show that it exists."""

    detail: str


class WindowOpen(NamedTuple):
    """More data may still arrive for its time window."""

    closes: int
    """In epoch seconds."""


class NeedRewritten(NamedTuple):
    """A witness that it was built from has been written again since."""

    need: GoalNode
    time_us: int
    during_run: bool = False


class NeedMaybeRewritten(NamedTuple):
    """A need's dataset has been written since, by a run that did not say in which partitions."""

    need: GoalNode
    time_us: int


class NeedCleared(NamedTuple):
    """It was built from a witness that a run had begun to overwrite or remove."""

    need: GoalNode
    time_us: int


class MarkedReady(NamedTuple):
    """An operator has overridden its evidence."""


Cause = (
    NeedsBehind
    | NoEvidence
    | WindowOpen
    | NeedRewritten
    | NeedMaybeRewritten
    | NeedCleared
    | MarkedReady
)


def describe(cause: Cause, node: GoalNode) -> str:
    """One cause of the status of `node`, as a phrase."""
    match cause:
        case NeedsBehind():
            return _describe_needs(cause, node)
        case NoEvidence(detail):
            return detail
        case WindowOpen(closes):
            return f"its window is open until {format_time(closes * 1000)}"
        case NeedRewritten(need, time_us, during_run):
            when = "while it was built" if during_run else "after it"
            return f"{need} was rewritten {when}, at {format_time(time_us // 1000)}"
        case NeedMaybeRewritten(need, time_us):
            time = format_time(time_us // 1000)
            return f"it is unknown whether {need} was rewritten: a write at {time} did not say"
        case NeedCleared(need, time_us):
            return f"it was built from {need}, incomplete since {format_time(time_us // 1000)}"
        case MarkedReady():
            return "it is marked ready"


def _describe_needs(cause: NeedsBehind, node: GoalNode) -> str:
    """Such as "23 of 24 hours; missing hour=07"."""
    adjective = "stale" if cause.are_stale else "missing"
    if cause.needed == 1:
        return f"{adjective} {cause.behind[0]}"
    names = ", ".join(_short_name(need, node) for need in cause.behind[:_MAX_WITNESSES_NAMED])
    unnamed = len(cause.behind) - _MAX_WITNESSES_NAMED
    if unnamed > 0:
        names += f" and {unnamed:,} more"
    count = f"{cause.needed - len(cause.behind):,} of {cause.needed:,} {cause.unit}"
    prefix = "" if cause.is_only_goal else f"{cause.goal}: "
    return f"{prefix}{count}; {adjective} {names}"


def _short_name(need: GoalNode, node: GoalNode) -> str:
    """The need's witness without the values that it shares with the node, if any others remain."""
    different = tuple(pair for pair in need.witness if pair not in node.witness)
    return witness_text(different or need.witness)
