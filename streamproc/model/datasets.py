"""Datasets, jobs and the column links between datasets."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

LinkKind = Literal["direct", "indirect"]

WHOLE_TABLE = ""
"""The target of a link that bears on no one column, such as a filter. It is null in JSON."""


class Dataset(Struct, frozen=True, order=True, array_like=True, gc=False):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace} {self.name}"


class Ref(Struct, frozen=True, order=True, array_like=True):
    """A dataset as a run named it. The graph stage decides which node that is."""

    dataset: Dataset
    tables: tuple[Dataset, ...] = ()
    """The tables that the same run said this path holds."""
    renamed_to: tuple[Dataset, ...] = ()
    """Tables that it is not, though they may have its path: it is their name before a rename."""


class Job(Struct, frozen=True, order=True, array_like=True, gc=False):
    namespace: str
    name: str
    engine: str


class Link(Struct, frozen=True, order=True, array_like=True, gc=False):
    source: str
    target: str
    kind: LinkKind
    masking: bool = False


def merge_links(links: Iterable[Link]) -> tuple[Link, ...]:
    """Sort links, one per pair of columns and kind.

    A link stays masking only if every copy is: one clear path is enough to leak a value.
    """
    distinct = sorted(set(links))
    return tuple(
        link
        for before, link in zip([None, *distinct], distinct, strict=False)
        if not (link.masking and before == Link(link.source, link.target, link.kind))
    )


def columns_overlap(one: str, other: str) -> bool:
    """Whether they are one column, or a struct and a field of it."""
    return column_holds(one, other) or column_holds(other, one)


def column_holds(outer: str, inner: str) -> bool:
    return f"{_plain(inner)}.".startswith(f"{_plain(outer)}.")


def outermost(column: str) -> str:
    return _plain(column).partition(".")[0]


def _plain(column: str) -> str:
    """Engines differ in case, and some keep the quotes."""
    return column.casefold().replace('"', "").replace("`", "")
