"""The columns of tables, by which `*` and unqualified columns in SQL are resolved."""

from msgspec import Struct

from streamproc.model.datasets import Dataset, Ref
from streamproc.model.plans import Statement


class Column(Struct, frozen=True, array_like=True, gc=False):
    """A top-level column of a table."""

    name: str
    type: str = ""
    """As its database writes it. Empty where that is not known."""


ColumnChange = tuple[str, str]
"""A column's name before and after. One is empty where it is added or dropped."""


class Schema(Struct, frozen=True, array_like=True):
    """What a report says that a table's columns are, at the report's time."""

    dataset: Dataset
    columns: tuple[Column, ...] = ()
    """All of them, in order. A list that may be partial is no schema."""
    changes: tuple[ColumnChange, ...] = ()
    """In place of `columns`: what an ALTER TABLE did to the schema before it."""
    maybe_stale: bool = False
    """It was copied from an earlier look at the table, so any other schema counts as newer."""


class RunStatement(Struct, frozen=True, array_like=True):
    """A statement, with its tables named as the graph stage gets them."""

    statement: Statement
    refs: tuple[tuple[Dataset, Ref], ...] = ()
    """Only for the tables to which the run's mounts, symlinks or job add something."""

    def ref(self, dataset: Dataset) -> Ref:
        return next((ref for name, ref in self.refs if name == dataset), None) or Ref(dataset)
