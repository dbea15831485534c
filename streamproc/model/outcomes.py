"""What an event says of how its run went. It differs between reruns, so it is never in `Facts`."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from streamproc.model.datasets import Dataset

RunStatus = Literal["succeeded", "failed", "aborted", "skipped", "running", "declared"]
"""A "skipped" run did not start, as something before it failed. A "running" one has sent no end.

"declared" is no run at all: the lineage was stated, as by a job event or by compiled code.
"""

STATUS_ORDER = ("", "declared", "running", "skipped", "succeeded", "aborted", "failed")
"""Where two records of one run differ, the later of these wins."""

MAX_ASSERTIONS = 200
MAX_LABEL_LENGTH = 300
"""Of an assertion's name or column, and of an invocation's id."""


class Assertion(Struct, frozen=True, order=True, array_like=True, gc=False):
    """The result of one data-quality assertion or dbt test."""

    result: Literal["failed", "warned", "passed"]
    """It "warned" if it did not hold, and its severity is less than an error."""
    dataset: Dataset
    """The table that it tests, as the event names it."""
    name: str
    column: str = ""


class Outcome(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """All of it is optional, and has no secrets."""

    row_counts: tuple[tuple[Dataset, int], ...] = ()
    error: str = ""
    assertions: tuple[Assertion, ...] = ()
    status: Literal["", "failed", "aborted", "skipped", "declared"] = ""
    """Where the report's phase does not tell it."""
    invocation: str = ""
    """The id of a dbt command, whose events and artifacts tell of the same runs."""
    intended: tuple[Dataset, ...] = ()
    """What it was to write, in place of what its facts say."""
    started_us: int | None = None
    ended_us: int | None = None
    """These two are for a record whose report has other times, or none."""


NO_OUTCOME = Outcome()
DECLARED = Outcome(status="declared")


def merge_outcomes(one: Outcome | None, other: Outcome | None) -> Outcome | None:
    """What two events of a run say together, whichever came first."""
    if one is None or other is None or one == other:
        return one or other
    return Outcome(
        # Counts grow as a run goes on, and sorting puts the greatest last.
        row_counts=tuple(dict(sorted(one.row_counts + other.row_counts)).items()),
        error=max(one.error, other.error, key=lambda error: (len(error), error)),
        assertions=worst_assertions(one.assertions + other.assertions),
        status=max(one.status, other.status, key=STATUS_ORDER.index),
        invocation=max(one.invocation, other.invocation),
        intended=tuple(sorted({*one.intended, *other.intended})),
        started_us=min(filter(None, (one.started_us, other.started_us)), default=None),
        ended_us=max(filter(None, (one.ended_us, other.ended_us)), default=None),
    )


def worst_assertions(assertions: Iterable[Assertion]) -> tuple[Assertion, ...]:
    """The worst result of each assertion, the worst first, up to `MAX_ASSERTIONS`."""
    worst: dict[tuple[Dataset, str, str], Assertion] = {}
    for each in sorted(assertions, key=lambda each: (each.result == "passed", each)):
        worst.setdefault((each.dataset, each.name, each.column), each)
    return tuple(worst.values())[:MAX_ASSERTIONS]
