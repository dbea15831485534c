"""A SQL statement as plain types: what its text says of columns, before any schema is known.

A plan holds names and no literals. Its relations refer to earlier ones by index, so a CTE or a
temporary table is held once however often it is used. `binding` turns a plan into links.
"""

from enum import IntEnum
from typing import Literal

from msgspec import Struct

from streamproc.model.datasets import Dataset

Effect = Literal["defines", "replaces", "changes", "reads"]
"""What a statement does to its target: CREATE TABLE AS or a view, an overwrite, DML, nothing."""


class Role(IntEnum):
    """How a value reaches a result. Along a path, the greatest role holds."""

    COPIED = 0
    COMPUTED = 1
    MASKED = 2
    INDIRECT = 3
    COUNTED = 4
    """It decides the result, which holds none of it."""


class Aliases(IntEnum):
    """Whether a name may mean an output of its own SELECT."""

    NEVER = 0
    AFTER_COLUMNS = 1
    """If no table has such a column, as in a select list or WHERE."""
    EXPECTED = 2
    """As in GROUP BY or HAVING, where an ungrouped column of that name would be an error."""
    FIRST = 3
    """As in ORDER BY."""


class _Node(Struct, frozen=True, array_like=True):
    """A part of a plan."""


class Name(_Node, frozen=True, tag="n"):
    """A column with any qualifiers before it and any fields after it."""

    parts: tuple[str, ...]
    role: Role
    aliases: Aliases = Aliases.NEVER
    may_be_row: bool = False
    """The dialect lets a table's name stand for its whole row."""
    within: tuple[str, ...] = ()
    """The field that it goes into, where the expression builds a struct."""
    may_be_variable: bool = False
    """The script declares a variable of that name."""


class Row(_Node, frozen=True, tag="r"):
    """Every column of one source or of all, as in `hash(t.*)`."""

    qualifier: tuple[str, ...]
    role: Role


class Position(_Node, frozen=True, tag="p"):
    """An output by its number from 1, as in `GROUP BY 1`."""

    number: int


class Subquery(_Node, frozen=True, tag="q"):
    """A query inside an expression."""

    relation: int
    role: Role | None
    """Of its columns. None where only the presence of rows matters, as in EXISTS."""


class Unclear(_Node, frozen=True, tag="u"):
    """Something not understood, which may use any column in scope."""


Term = Name | Row | Position | Subquery | Unclear
Terms = tuple[Term, ...]
"""All that an expression depends on."""


class Output(_Node, frozen=True, tag="o"):
    """One column of a select list."""

    name: str
    """Empty where the engine makes one up."""
    terms: Terms
    is_key: bool = False
    """Rows are grouped by it, as by DISTINCT."""


class Star(_Node, frozen=True, tag="s"):
    """`*` or `t.*` in a select list."""

    qualifier: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    replaced: tuple[Output, ...] = ()
    renamed: tuple[tuple[str, str], ...] = ()
    is_key: bool = False


class Outputs(_Node, frozen=True, tag="m"):
    """Columns whose number and names the text does not give, as of a table function."""

    terms: Terms


Selected = Output | Star | Outputs


class Source(_Node, frozen=True):
    """One item of a FROM clause, and how it is joined to those before it."""

    relation: int
    name: tuple[str, ...] = ()
    """Its alias, or else the parts of the table's name."""
    lateral: bool | None = False
    """It sees the sources before it. None where it may do so with no keyword, as in DuckDB."""
    on: Terms = ()
    using: tuple[str, ...] | None = ()
    """None for a natural join."""
    side: Literal["left", "right", "full", "semi"] = "left"
    """Whose value a USING column has. A semi or anti join adds no columns."""
    using_first: bool = True
    """`*` lists the USING columns first, as the standard has it."""


class Table(_Node, frozen=True, tag="T"):
    """A stored table."""

    dataset: Dataset


class Select(_Node, frozen=True, tag="S"):
    """A SELECT. VALUES, table functions and pivots are written as one too."""

    outputs: tuple[Selected, ...]
    sources: tuple[Source, ...] = ()
    conditions: Terms = ()
    """What filters, groups or sorts its rows."""


class Limited(Select, frozen=True, tag="L"):
    """A SELECT that leaves out rows by no column, as with LIMIT, a sample or `WHERE false`."""


class Combined(_Node, frozen=True, tag="C"):
    """A set operation."""

    relations: tuple[int, ...]
    by_name: bool = False
    distinct: bool = False
    filters: bool = False
    """EXCEPT or INTERSECT: the later relations only choose among the rows of the first."""


class Recursive(_Node, frozen=True, tag="R"):
    """A recursive CTE. Within `step`, `anchor` stands for the rows so far."""

    anchor: int
    step: int
    distinct: bool = False


class Renamed(_Node, frozen=True, tag="N"):
    """A relation whose first columns get new names."""

    relation: int
    names: tuple[str, ...]


class With(_Node, frozen=True, tag="W"):
    """A relation, and the CTEs or temporary tables that are defined before it."""

    definitions: tuple[int, ...]
    relation: int


class Inserted(_Node, frozen=True, tag="I"):
    """A relation whose columns go, by position, into those of a table."""

    relation: int
    table: Dataset
    skipped: tuple[str, ...] = ()
    """The table's columns that get no value from it, such as static partitions."""
    last: tuple[str, ...] = ()
    """Those that come last wherever its schema has them, as dynamic partitions do."""


Relation = Table | Select | Limited | Combined | Recursive | Renamed | With | Inserted


class Statement(_Node, frozen=True):
    """What one statement reads, and writes to one target."""

    target: Dataset | None
    """None for a read."""
    sources: tuple[Dataset, ...]
    """Sorted. The target is among them if it is read."""
    effect: Effect
    plan: tuple[Relation, ...]
    """The last relation is the result."""
