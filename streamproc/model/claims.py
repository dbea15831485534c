"""A claim is what one job says about one target."""

from functools import cached_property

from msgspec import Struct

from streamproc.model.datasets import Dataset, Job, Link
from streamproc.model.datasets import Ref as Ref
from streamproc.model.digests import digest_of
from streamproc.model.reports import TablePattern


class Target(Struct, frozen=True, array_like=True):
    """What a claim is about, as its run spelled it. With an owner, it makes a slot."""

    dataset: Dataset
    is_note: bool = False
    """The claim says only that the dataset was written or dropped, and erases no lineage."""


class ClaimedInput(Struct, frozen=True, order=True, array_like=True):
    source: Ref
    links: tuple[Link, ...] = ()


class Claim(Struct, frozen=True, array_like=True, dict=True):
    job: Job
    target: Ref
    inputs: tuple[ClaimedInput, ...] = ()
    dropped: bool = False
    pattern: TablePattern | None = None
    unexplained: tuple[str, ...] = ()
    """The columns of the target's schema that its column lineage passes over."""

    @cached_property
    def digest(self) -> bytes:
        return digest_of(self)
