"""Datasets, jobs and the column links between datasets."""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import Literal

from msgspec import Struct

LinkKind = Literal["direct", "indirect"]
"""Whether the source's values go into the target, or only influence it, as in a filter or join."""

WHOLE_TABLE = ""
"""The target of a link that affects no one column, such as a filter's. It is null in JSON."""


class Dataset(Struct, frozen=True, order=True, array_like=True, gc=False):
    """A table, path or topic, named as in OpenLineage. `naming` makes the name canonical."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace} {self.name}"


class Ref(Struct, frozen=True, order=True, array_like=True, gc=False):
    """A dataset as a run named it. The graph stage decides which node that is."""

    dataset: Dataset
    tables: tuple[Dataset, ...] = ()
    """The tables that the same run's symlinks put at this path."""
    renamed_to: tuple[Dataset, ...] = ()
    """The tables that it was renamed to. It never resolves to them, even if they keep its path."""


class Job(Struct, frozen=True, order=True, array_like=True, gc=False):
    """What runs and makes lineage."""

    namespace: str
    name: str
    engine: str
    """Such as "spark". Empty where the event does not say."""


class Link(Struct, frozen=True, order=True, array_like=True, gc=False):
    """Column lineage: from a column of an edge's source to a column of its target."""

    source: str
    target: str
    kind: LinkKind
    masking: bool = False
    """The value is hidden on the way, as by a hash."""

    @property
    def is_count(self) -> bool:
        """The target hides the source's values and holds none of them."""
        return self.kind == "indirect" and self.masking and self.target != WHOLE_TABLE


_is_masking = attrgetter("masking")


def merge_links(links: Iterable[Link]) -> tuple[Link, ...]:
    """Sort links, one per pair of columns and kind.

    A link stays masking only if every copy is: one clear path is enough to leak a value.
    """
    distinct = list(dict.fromkeys(sorted(links)))  # they are usually in order already
    if not any(map(_is_masking, distinct)):
        return tuple(distinct)
    # A clear link sorts just before its masking copy.
    return tuple(
        link
        for before, link in zip([None, *distinct], distinct, strict=False)
        if not (link.masking and before == Link(link.source, link.target, link.kind))
    )


def columns_overlap(one: str, other: str) -> bool:
    """Whether they are one column, or a struct and a field of it."""
    return column_contains(one, other) or column_contains(other, one)


def column_contains(outer: str, inner: str) -> bool:
    """Whether `inner` is the column `outer`, or a field nested in it."""
    return f"{_comparable(inner)}.".startswith(f"{_comparable(outer)}.")


@lru_cache(maxsize=4_096)
def outermost(column: str) -> str:
    """The top-level column of a nested field, in lower case and without quotes."""
    return _comparable(column).partition(".")[0]


def _comparable(column: str) -> str:
    """Engines differ in case, and some keep the quotes."""
    return column.casefold().replace('"', "").replace("`", "")
