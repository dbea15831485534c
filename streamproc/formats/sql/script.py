"""What is given with a script, and what is found in it. None of this needs sqlglot."""

from typing import Literal

from msgspec import Struct

from streamproc.formats.sql.dialects import Dialect
from streamproc.model.datasets import Dataset
from streamproc.model.plans import Statement
from streamproc.model.reports import Partition
from streamproc.model.schemas import Column, Schema

FORMULA = "\0"
"""Begins a name that is no column's, but a digest of the operators and literals around it."""


class Session(Struct, frozen=True):
    """Where a script begins to run."""

    dialect: Dialect
    namespace: str
    database: str = ""
    schema: str = ""
    target: str | Dataset | None = None
    """The table that the script's last query defines, if that is a plain SELECT."""
    keeps_stand_ins: bool = False
    """dbt's `x__dbt_tmp` is a table of its own, as in the events of the engine that ran it."""


class Step(Struct, frozen=True):
    """What one statement of a script does to one target, or what it reads."""

    statements: tuple[Statement, ...]
    """Several where it has branches, as a MERGE does."""
    is_view: bool = False
    partitions: tuple[Partition, ...] = ()
    overwrites: bool = False
    """It replaces all the rows of its `partitions`, or else of its target."""


class Problem(Struct, frozen=True):
    """Why a statement was not read."""

    cause: str
    message: str
    line: int
    """In the script, from 1."""


class Script(Struct, frozen=True):
    """A script's net effect. Tables that it both makes and removes are traced through."""

    steps: tuple[Step, ...] = ()
    schemas: tuple[Schema, ...] = ()
    dropped: tuple[Dataset, ...] = ()
    cleared: tuple[Partition, ...] = ()
    """What it truncates. `()` is a whole table."""
    maybe_read: tuple[Dataset, ...] = ()
    """Tables that a name may have meant instead, further along the search path."""
    problems: tuple[Problem, ...] = ()

    @property
    def statements(self) -> tuple[Statement, ...]:
        return tuple(dict.fromkeys(each for step in self.steps for each in step.statements))


Verb = Literal[
    "query", "declare", "alter", "retype", "constrain", "rename", "swap", "drop", "clear", "unread"
]


class Edit(Struct, frozen=True):
    """One thing that one statement does. Its plan has digests of literals: never store it."""

    verb: Verb
    table: Dataset | None = None
    statement: Statement | None = None
    columns: tuple[Column, ...] = ()
    """Those that it declares."""
    rules: frozenset[str] = frozenset()
    """The text of the constraints and defaults that it declares."""
    column: str = ""
    """The one that it retypes or alters. Empty if it adds one."""
    new_column: str = ""
    new_table: Dataset | None = None
    is_view: bool = False
    if_absent: bool = False
    keeps_rows: bool = False
    """It sets columns of the rows that are there, as UPDATE does."""
    problem: str = ""
