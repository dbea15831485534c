"""A claim is what one job says about one target."""

from functools import cached_property

from msgspec import Struct

from streamproc.model.datasets import Dataset, Job, Link
from streamproc.model.digests import digest_of


class Ref(Struct, frozen=True, order=True, array_like=True):
    """A dataset as a run named it. The graph stage decides which node that is."""

    dataset: Dataset
    tables: tuple[Dataset, ...] = ()
    """The tables that the same run said this path holds."""


class ClaimedFeed(Struct, frozen=True, order=True, array_like=True):
    source: Ref
    links: tuple[Link, ...] = ()


class Claim(Struct, frozen=True, array_like=True, dict=True):
    job: Job
    target: Ref
    feeds: tuple[ClaimedFeed, ...]

    @cached_property
    def digest(self) -> bytes:
        return digest_of(self)
