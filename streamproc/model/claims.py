"""A claim is one job's lineage of one target: the inputs that a run wrote the target from."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from streamproc.model.datasets import Dataset, Job, Link, Ref
from streamproc.model.digests import digest_of
from streamproc.model.reports import TablePattern
from streamproc.model.schemas import RunStatement

LinkOrigin = Literal["event", "sql", "schema"]
"""What gave a link: the event's own lineage, the text of its SQL, or its SQL with a schema."""


_REPORT_ROW_COLUMNS = ("spark", "hive", "impala")


def omits_row_columns(job: Job, links: Iterable[Link], *, selected_only: bool) -> bool:
    """Whether an event's links may leave out the columns that filter, join, group or sort.

    Most producers list only the selected columns. One indirect link shows that this one does more,
    unless it is a count, which may have come from the SQL.
    """
    may_omit = job.engine not in _REPORT_ROW_COLUMNS
    return selected_only or (may_omit and all(n.kind == "direct" or n.is_count for n in links))


IN_ENVIRONMENT = "\x1fin "
"""In `Target.part`, it comes before the environment that a claim's inputs are in, if another."""


class Target(Struct, frozen=True, array_like=True, gc=False):
    """What a claim is about, as its run named it. With a claimant, it identifies a slot."""

    dataset: Dataset
    is_note: bool = False
    """The claim is a note: it says only that the dataset was written or dropped.

    A note has a slot of its own, so that it never replaces the same job's lineage.
    """
    part: str = ""
    """A digest of `RunInfo.part`, so that each notebook or pipeline of one job name has a slot."""


def in_part(target: Target, part: str) -> Target:
    if not part or target.is_note:
        return target
    return Target(target.dataset, part=digest_of(part).hex() + target.part)


class ClaimedInput(Struct, frozen=True, order=True, array_like=True, gc=False):
    """One source of a claim's target, as the run named it, with its column links."""

    source: Ref
    links: tuple[Link, ...] = ()


class ClaimedSql(Struct, frozen=True, array_like=True):
    """The statements that write a claim's target. `stages.sql_claims` makes its inputs of them."""

    statements: tuple[RunStatement, ...]
    reported: tuple[ClaimedInput, ...] = ()
    """The inputs that the run would have without its SQL."""
    completes: bool = False
    """The SQL only adds to `reported`. Otherwise it replaces them, as far as it is resolved."""
    origins: tuple[LinkOrigin, ...] = ()
    """That of each of the claim's inputs, in their order."""
    unresolved: tuple[Ref, ...] = ()
    """The sources of which it may use more than the links say."""


class Claim(Struct, frozen=True, array_like=True, dict=True):
    """One job's lineage of one target. It has no run id or time, so a rerun makes an equal one."""

    job: Job
    target: Ref
    inputs: tuple[ClaimedInput, ...] = ()
    dropped: bool = False
    pattern: TablePattern | None = None
    """Set where the target, such as `ods.*`, is a pattern for tables."""
    unexplained: tuple[str, ...] = ()
    """The columns of the target's schema that its column lineage leaves out."""
    sql: ClaimedSql | None = None
    selected_only: bool = False
    """As in `Facts`."""

    @property
    def omits_row_columns(self) -> bool:
        """Of the sources that its SQL does not name."""
        links = (link for each in self.inputs for link in each.links)
        return omits_row_columns(self.job, links, selected_only=self.selected_only)

    @cached_property
    def is_defined(self) -> bool:
        """Whether its SQL gives the target's whole definition."""
        statements = self.sql.statements if self.sql else ()
        return any(each.statement.effect == "defines" for each in statements)

    @cached_property
    def reads_target(self) -> bool:
        names = {self.target.dataset, *self.target.tables}
        sources = (each.source for each in self.inputs)
        return not all(names.isdisjoint((each.dataset, *each.tables)) for each in sources)

    @cached_property
    def digest(self) -> bytes:
        # With no SQL, it is the digest that formats 1 and 2 stored.
        return digest_of(self if self.selected_only else astuple(self)[: 7 if self.sql else 6])
