"""What statements do, in a few kinds. Names are as they were typed, and queries still trees."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from sqlglot import exp

from streamproc.model.partitions import PartitionValues
from streamproc.model.plans import Effect


class Write(Struct, frozen=True):
    """Puts a query's result in a table or a file. With no target, it is a read."""

    target: exp.Table | None
    query: exp.Expr
    effect: Effect = "changes"
    columns: Sequence[exp.Expr] = ()
    """Those that take the result's columns, in order."""
    by_position: bool = False
    """With no `columns`, the result fills the target's in order, and not those of its own names."""
    partition: PartitionValues = ()
    overwrites: bool = False
    dynamic_keys: Sequence[exp.Expr] = ()
    """The partition columns that take the result's last columns."""


class Create(Struct, frozen=True):
    """Makes a new table or view."""

    table: exp.Table
    query: exp.Expr | None = None
    columns: Sequence[exp.Expr] = ()
    """All of them, or with a query, the names of its first ones."""
    like: Sequence[exp.Table] = ()
    """The tables whose columns it takes, without their rows."""
    is_temporary: bool = False
    is_view: bool = False
    if_absent: bool = False


class Drop(Struct, frozen=True):
    """Removes a table or a view."""

    table: exp.Table


class Clear(Struct, frozen=True):
    """Removes a partition's rows, or with `()`, all rows."""

    table: exp.Table
    partition: PartitionValues = ()


class Rename(Struct, frozen=True):
    """Gives a table another name, or makes two exchange theirs."""

    old: exp.Table
    new: exp.Table
    swaps: bool = False


class Alter(Struct, frozen=True):
    """Adds, drops and renames columns."""

    table: exp.Table
    changes: Sequence[tuple[exp.Expr | None, exp.Expr | None]]
    """Each column's name before and after."""


class Use(Struct, frozen=True):
    """Changes where unqualified names are looked for. None leaves a level as it is."""

    database: str | None = None
    schemas: tuple[str, ...] | None = None
    """Empty for those that the script began with."""


class Transaction(Struct, frozen=True):
    """Begins or ends a transaction, or a part of one."""

    verb: Literal["begin", "commit", "rollback", "savepoint"]
    savepoint: str = ""


Action = Write | Create | Drop | Clear | Rename | Alter | Use | Transaction
