"""The contract between the delivery loop and one kind of catalog."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.config.sinks import Sink, SinkSettings
from streamproc.model.datasets import Dataset, Job
from streamproc.model.reports import Input, RunContext
from streamproc.model.schemas import Column

S = TypeVar("S", bound=SinkSettings)

Namesakes = dict[Dataset, list[Dataset]]
"""For some datasets, the graph's other datasets of the same name, as on other servers."""


class JobLineage(Struct, frozen=True):
    """The sources from which one job makes a target."""

    job: Job
    inputs: tuple[Input, ...]
    """At least one, and one for each source, sorted by source."""
    run_context: RunContext | None = None
    """Where its latest run took place. A change in this alone queues nothing."""
    paths: dict[Dataset, Dataset] = field(default_factory=dict)
    """The storage path of each table that the job named by its path."""


class TargetLineage(Struct, frozen=True):
    """The current lineage of one target dataset, without what the sink excludes."""

    target: Dataset
    jobs: tuple[JobLineage, ...]
    columns: dict[Dataset, list[str]] = field(default_factory=dict)
    """Each dataset's columns, as far as events named them. Only with `Catalog.wants_columns`."""

    def datasets(self) -> list[Dataset]:
        """The target and its sources, sorted. Empty if it has no sources."""
        sources = {each.source for job in self.jobs for each in job.inputs}
        return sorted({self.target, *sources}) if sources else []

    def among(self, is_kept: Callable[[Dataset], bool]) -> "TargetLineage":
        """The same lineage, with only the edges of which both ends are kept."""
        jobs = []
        if is_kept(self.target):
            for job in self.jobs:
                if inputs := tuple(each for each in job.inputs if is_kept(each.source)):
                    jobs.append(replace(job, inputs=inputs))
        return TargetLineage(self.target, tuple(jobs), self.columns)


class DatasetDetails(Struct, frozen=True):
    """What is known of a dataset beside its lineage. Tags are as stated, and never inherited."""

    dataset: Dataset
    owners: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    """Its current schema, or nothing if that is unknown."""
    column_tags: dict[str, tuple[str, ...]] = field(default_factory=dict)
    footprints: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By key, those of its items that may be in the catalog. They tell ours from another's."""

    def labels(self) -> tuple[str, ...]:
        """Its owners and tags as a footprint, by which the deletion limit sees one go."""
        tags = {"": self.tags, **self.column_tags}
        named = (f"tag {tag} {column}" for column, own in tags.items() for tag in own)
        return (*(f"owner {owner}" for owner in self.owners), *named)


class Item(Struct, frozen=True):
    """One object that a sink keeps in the catalog, and always writes whole."""

    key: str
    """Unique in the catalog, used for one target only, and enough to remove the item by."""
    body: Any
    """A JSON value. Equal lineage must give an equal body, so it contains no time."""
    sources: tuple[Dataset, ...]
    """The sources of the edges that it represents. The deletion limit counts them."""
    footprint: tuple[str, ...] = ()
    """The parts that a later write would leave behind, such as the paths that a patch added.

    Those that the next version lacks come back as its `Write.stale`.
    """
    fingerprint: Any = None
    """If set, the item is sent again only when this changes, whatever happens to the body."""


class Rendering(Struct, frozen=True):
    """The items that represent one target's lineage in a catalog."""

    items: Sequence[Item]
    provisional: bool = False
    """The catalog lacked some dataset, so the target is rendered again after `recheck`."""


class Write(Struct, frozen=True):
    """An instruction to store or remove one item.

    It may be repeated, and the version that it replaces or removes may never have arrived.
    """

    key: str
    body: Any
    """The item's body, or None to remove the item."""
    stale: tuple[str, ...] = ()
    """The footprints of the earlier versions that may be in the catalog, less this version's."""
    time_ms: int = 0
    """The time of its round, which is later than that of any earlier round of this sink."""


class Drift(Struct, frozen=True):
    """How the catalog differs from what a write would leave there, as one line for each edge."""

    missing: Sequence[str] = ()
    extra: Sequence[str] = ()


class Catalog(ABC, Generic[S]):
    """Translates lineage for one kind of catalog, and talks to it.

    The delivery loop decides what to send and when. It has `render` turn a target's lineage into
    items, and passes those that changed to `write`. The constructor does no I/O, and the other
    methods report a failure by raising a `SinkError`.
    """

    settings_type: ClassVar[type[SinkSettings]]
    """The struct that a `[[sinks]]` entry of this type is read into."""
    wants_columns: ClassVar[bool] = False
    """Whether `render` needs `TargetLineage.columns`."""
    wants_jobs = True
    """Whether `render` tells jobs apart. If not, it may get all the inputs under one job."""
    wants_namesakes: ClassVar[bool] = False
    """Whether a dataset's name in the catalog depends on its namesakes. See `among`."""
    wants_details = False
    """Whether the catalog takes owners, tags or schemas. See `render_details`."""
    batch_items = 100
    batch_bytes = 4 * 1024 * 1024
    """With `batch_items`, the limit on one call of `write`. A larger item comes alone."""
    can_read = True
    """Whether `compare` works. `probe` may set it."""

    def __init__(self, settings: S, deployment: str) -> None:
        """`deployment` is the configuration's `name`. It tells our items from another's."""
        self.settings = settings
        self.deployment = deployment

    @abstractmethod
    def name_of(self, dataset: Dataset) -> dict[str, str]:
        """The dataset's name in the catalog, such as {"urn": ...}. It must work offline."""

    @abstractmethod
    async def probe(self) -> None:
        """Raise unless the catalog is up and accepts our credentials. It changes nothing."""

    @abstractmethod
    async def render(self, lineage: TargetLineage) -> Rendering:
        """Turn a target's lineage into items. It may look names up, but changes nothing."""

    @abstractmethod
    async def write(self, writes: Sequence[Write]) -> None:
        """Apply every write before returning. If it raises, any of them may have been applied."""

    @abstractmethod
    async def compare(self, write: Write) -> Drift:
        """Read the item back. What belongs to other writers is never extra."""

    async def render_details(self, details: DatasetDetails) -> Rendering:
        """As `render`, for a dataset of the graph that has any. The items have no `sources`."""
        return Rendering(())

    def among(self, namesakes: Namesakes) -> Self:
        """This catalog, with `name_of`, `knows` and `render` keeping these namesakes apart."""
        return self

    def key_prefix(self, job: Job, target: Dataset) -> str | None:
        """How the keys of this job's items begin, if no item depends on any other job.

        For a target with many jobs, `render` then gets only those that have changed.
        """
        return None

    async def knows(self, dataset: Dataset) -> bool | None:
        """Whether the catalog has the dataset, or None if it cannot say."""
        return None

    async def owned(self) -> AsyncIterator[str]:
        """Yield the key of every live item of this deployment, if the catalog can list them."""
        for key in list[str]():  # an empty generator
            yield key

    async def retire(self) -> None:
        """After a withdrawal, remove what our items shared, such as a folder."""
        return

    async def close(self) -> None:
        """Release any connections."""
        return


def open_catalog(sink: Sink, deployment: str) -> Catalog[Any]:
    """The catalog of one `[[sinks]]` entry. It makes no request until it is used."""
    catalog: Catalog[Any] = sink.kind(sink.settings, deployment)
    return catalog
