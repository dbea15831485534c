"""A change to SQL, and the judgement of it."""

from typing import Literal

from msgspec import Struct, field

from streamproc.checks.findings import Verdict
from streamproc.config.settings import Sql
from streamproc.formats.dbt import DbtNode
from streamproc.model.datasets import Dataset, Job

Outcome = Literal["will fail", "values will change", "unknown"]

ChangeKind = Literal[
    "table dropped",
    "table renamed",
    "column dropped",
    "column renamed",
    "column added",
    "column retyped",
    "columns reordered",
    "column computed differently",
    "rows changed",
    "constraint added",
    "model removed",
    "missing column",
    "missing table",
    "not understood",
]


class ChangedFile(Struct, frozen=True):
    """One file of SQL, as the change leaves it."""

    path: str
    text: str
    """Empty for a file that is deleted."""
    old_text: str | None = None
    """None where it is not known, and empty for a new file."""


class Change(Struct, frozen=True):
    """All that one pull request does to SQL."""

    files: tuple[ChangedFile, ...] = ()
    sql: Sql = Sql()
    """Where it will run. What this leaves open is as in the configuration."""
    nodes: tuple[DbtNode, ...] = ()
    """Every node of a dbt project's new manifest."""
    old_nodes: tuple[DbtNode, ...] = ()
    """Those of the manifest before the change, if it is at hand."""


class Consequence(Struct, frozen=True):
    """What one statement of a change does to one job or reader."""

    outcome: Outcome
    kind: ChangeKind
    file: str
    line: int
    """From 1."""
    reason: str
    changed: Dataset | None = None
    """With `changed_column`, what the statement changes."""
    changed_column: str | None = None
    job: Job | None = None
    dataset: Dataset | None = None
    """What the job writes or, if it writes nothing, what it reads."""
    column: str | None = None
    """Of `dataset`. None for all of it."""
    path: tuple[Dataset, ...] = ()
    """From `changed` to `dataset`."""
    last_run_ms: int | None = None
    owners: tuple[str, ...] = ()
    """Those of what the job writes or, if it writes nothing, the job's."""


class Judgement(Struct):
    """The consequences of a change, the worst first."""

    consequences: list[Consequence] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    """The doubts that are of no one statement."""
    datasets: list[Dataset] = field(default_factory=list)
    """The datasets whose columns or values may differ afterwards."""
    watching_since_ms: int | None = None
    outside_scope: int | None = None
    """How many jobs and readers outside the scope it affects. None with no scope."""
    tests: list[Consequence] = field(default_factory=list)
    """Those for the own tests of what a statement drops. They do not change the verdict."""
    truncated: bool = False
    """Whether a limit ended the search for consequences."""

    @property
    def verdict(self) -> Verdict:
        """A change of values that another job or reader uses breaks, as a failure does."""
        if any(each.outcome != "unknown" for each in self.consequences):
            return "breaks"
        return "unknown" if self.consequences or self.reasons else "safe"
