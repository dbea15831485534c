"""Which definition of a table counts. A table has one, whichever jobs have reported it."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from msgspec import Struct

from streamproc.model.datasets import Dataset
from streamproc.state.keys import dataset_key, number_key
from streamproc.state.tables import State, Table


class Definition(Struct, frozen=True, array_like=True):
    """A claim that defines its whole target: a view, a CREATE TABLE AS, a model, a replacement."""

    node: Dataset
    time_us: int
    slot: bytes
    digest: bytes
    """One of its sources, and then one of its links if its SQL gives them, however it is worded."""
    replacing_since_us: int | None = None
    """As in `RunInfo`."""

    @property
    def key(self) -> bytes:
        return dataset_key(self.node) + number_key(self.time_us) + self.slot


_RAREST_INSERT_US = 35 * 86_400_000_000

DEFINITIONS = Table("definition", Definition, on_rebuild="clear")
"""By `Definition.key`, so that a node's newest is its last."""


def definitions_of(state: State, node: Dataset) -> Iterator[Definition]:
    """The newest first."""
    return (each for _, each in state[DEFINITIONS].scan(dataset_key(node), reverse=True))


def emptied_at(newest_first: Iterable[Definition]) -> int:
    """The time before which an insert's rows are gone for good, or else 0.

    An insert that follows each replacement must keep its edge between the two. So one has ended
    only if it has not run since the first replacement, or for 35 days before the newest.
    """
    newest_us = first_us = 0
    for each in newest_first:
        if each.replacing_since_us:
            newest_us = newest_us or each.time_us
            first_us = min(first_us or newest_us, each.replacing_since_us)
            if first_us <= newest_us - _RAREST_INSERT_US:
                return newest_us - _RAREST_INSERT_US
    return first_us


def agrees(digest: bytes, counting: set[bytes]) -> bool:
    """An engine's own report of a statement agrees with its SQL if it has the same sources."""
    return any(digest.startswith(each) or each.startswith(digest) for each in counting)


def digests_that_count(newest_first: Iterable[Definition]) -> set[bytes]:
    """That of the newest definition, and those of any others of the same time."""
    definitions = iter(newest_first)
    if (newest := next(definitions, None)) is None:
        return set()
    tied = takewhile(lambda each: each.time_us == newest.time_us, definitions)
    return {newest.digest, *(each.digest for each in tied)}
