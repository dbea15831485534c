"""The relations of a script, from which each statement takes those that it needs."""

from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.datasets import Dataset
from streamproc.model.plans import (
    Combined,
    Effect,
    Inserted,
    Name,
    Relation,
    Renamed,
    Statement,
    Table,
    With,
)

_Part = TypeVar("_Part")

_INDEX_FIELDS = frozenset({"relation", "relations", "definitions", "anchor", "step"})
_WITHOUT_INDEXES = (Name, str, bool, Table)


class PlanBuilder:
    """Collects relations, each known by its index."""

    def __init__(self) -> None:
        self._relations: list[Relation] = []
        self._temporary: set[int] = set()

    def add(self, relation: Relation) -> int:
        self._relations.append(relation)
        return len(self._relations) - 1

    def temporary(self, relation: int) -> int:
        """Note that a relation is a temporary table, which sees no query that uses it."""
        self._temporary.add(relation)
        return relation

    def renamed(self, relation: int, names: Sequence[str]) -> int:
        """Give names to a relation's first columns, as a column list does."""
        return self.add(Renamed(relation, tuple(names))) if names else relation

    def inserted(self, relation: int, table: Dataset, skipped: Sequence[str] = ()) -> int:
        """Give a relation the names of a table's columns, as an INSERT with no list does."""
        return self.add(Inserted(relation, table, tuple(skipped)))

    def combined(self, relations: Sequence[int], by_name: bool = False) -> int:
        """The rows of all the relations, as of a MERGE's branches or of several INSERTs."""
        if len(relations) == 1:
            return relations[0]
        return self.add(Combined(tuple(relations), by_name))

    def statement(self, relation: int, target: Dataset | None, effect: Effect) -> Statement:
        """The statement whose result is the relation."""
        needed: set[int] = set()
        pending = [relation]

        def need(index: int) -> int:
            pending.append(index)
            return index

        while pending:
            if (index := pending.pop()) not in needed:
                needed.add(index)
                _renumbered(self._relations[index], need)
        numbers = {old: new for new, old in enumerate(sorted(needed))}
        plan = [self._relations[old] for old in numbers]
        if max(needed) >= len(needed):  # else each keeps its index, as in a script of one statement
            plan = [_renumbered(each, numbers.__getitem__) for each in plan]
        if temporary := sorted(needed & self._temporary):
            plan.append(With(tuple(numbers[old] for old in temporary), numbers[relation]))
        sources = {part.dataset for part in plan if isinstance(part, Table)}
        return Statement(target, tuple(sorted(sources)), effect, tuple(plan))


def _renumbered(part: _Part, number: Callable[[int], int], is_index: bool = False) -> _Part:
    """A part of a plan with each index of a relation changed."""
    if isinstance(part, _WITHOUT_INDEXES):
        return part
    changed: object = part
    if isinstance(part, tuple):
        changed = tuple(_renumbered(item, number, is_index) for item in part)
    elif isinstance(part, Struct):
        fields = {
            field: _renumbered(getattr(part, field), number, field in _INDEX_FIELDS)
            for field in part.__struct_fields__
        }
        changed = replace(part, **fields)
    elif is_index and isinstance(part, int):
        changed = number(part)
    return cast(_Part, changed)
