"""The contract between the delivery loop and one kind of catalog."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.config.sinks import Sink, SinkSettings
from streamproc.model.datasets import Dataset, Job
from streamproc.model.reports import Input, RunContext

S = TypeVar("S", bound=SinkSettings)


class JobLineage(Struct, frozen=True):
    """What one job makes a target from. The feeds are sorted, one a source, and never none."""

    job: Job
    inputs: tuple[Input, ...]
    run_context: RunContext | None = None
    """Of its latest run. A change in this alone queues nothing."""
    paths: dict[Dataset, Dataset] = field(default_factory=dict)
    """The storage path of each table that the job named by its path."""


class TargetLineage(Struct, frozen=True):
    """All that the graph now says of one target, less what the sink excludes."""

    target: Dataset
    jobs: tuple[JobLineage, ...]
    columns: dict[Dataset, list[str]] = field(default_factory=dict)
    """With `Catalog.wants_columns`: every column that an event has named, of each dataset."""

    def datasets(self) -> list[Dataset]:
        sources = {feed.source for making in self.jobs for feed in making.inputs}
        return sorted({self.target, *sources}) if sources else []

    def among(self, is_kept: Callable[[Dataset], bool]) -> "TargetLineage":
        """The edges of which both ends are kept."""
        jobs = (
            replace(each, inputs=tuple(feed for feed in each.inputs if is_kept(feed.source)))
            for each in (self.jobs if is_kept(self.target) else ())
        )
        return TargetLineage(self.target, tuple(each for each in jobs if each.inputs), self.columns)


class Item(Struct, frozen=True):
    """One thing that we keep in the catalog, and write whole."""

    key: str
    """Unique in the catalog, made for one target only, and enough to remove the item by."""
    body: Any
    """JSON. Equal lineage must give an equal body, so it holds no time."""
    sources: tuple[Dataset, ...]
    """Those whose edges to the target it stands for. The brake counts them."""
    footprint: tuple[str, ...] = ()
    """The parts that a later write does not replace by itself, such as the paths of a patch."""
    fingerprint: Any = None
    """What must change for the item to be sent again, where that is less than the body."""


class Rendering(Struct, frozen=True):
    items: Sequence[Item]
    provisional: bool = False
    """The catalog did not know some dataset, so the items are made again after `recheck`."""


class Write(Struct, frozen=True):
    """It may be repeated, and the item that it replaces or removes may never have arrived."""

    key: str
    body: Any
    """None removes the item."""
    stale: tuple[str, ...] = ()
    """The footprints of every earlier version that may be there, less this one's."""
    time_ms: int = 0
    """Later than that of any earlier write to this sink."""


class Drift(Struct, frozen=True):
    """How the catalog differs from what a write would leave, in a short line for each edge."""

    missing: Sequence[str] = ()
    extra: Sequence[str] = ()


class Catalog(ABC, Generic[S]):
    """Making one does no I/O. Its methods raise the errors in `streamproc.sinks`."""

    settings_type: ClassVar[type[SinkSettings]]
    wants_columns: ClassVar[bool] = False
    batch_items = 100
    batch_bytes = 4 * 1024 * 1024
    """The most that one `write` is given. A larger item comes alone."""
    can_read = True
    """Whether `compare` works. `probe` may set it."""

    def __init__(self, settings: S, deployment: str) -> None:
        """`deployment` sets our items apart from those of another streamproc."""
        self.settings = settings
        self.deployment = deployment

    @abstractmethod
    def name_of(self, dataset: Dataset) -> dict[str, str]:
        """What the catalog calls it, such as {"urn": ...}: offline, and with no credentials."""

    @abstractmethod
    async def probe(self) -> None:
        """Returns if the catalog is up and takes our credentials. It changes nothing."""

    @abstractmethod
    async def render(self, lineage: TargetLineage) -> Rendering:
        """It may look names up, and changes nothing."""

    @abstractmethod
    async def write(self, writes: Sequence[Write]) -> None:
        """Returns once all are stored. If it raises, any of them may have been."""

    @abstractmethod
    async def compare(self, write: Write) -> Drift:
        """Read the item back. What belongs to other writers is never extra."""

    async def knows(self, dataset: Dataset) -> bool | None:
        """None if the catalog cannot say."""
        return None

    async def owned(self) -> AsyncIterator[str]:
        """The key of every live item of this deployment, where the catalog can list them."""
        for key in list[str]():
            yield key

    async def retire(self) -> None:
        """After a withdrawal: remove what our items shared, such as a folder."""
        return

    async def close(self) -> None:
        return None


def open_catalog(sink: Sink, deployment: str) -> Catalog[Any]:
    """The catalog of one `[[sinks]]` entry. It makes no request until it is used."""
    catalog: Catalog[Any] = sink.kind(sink.settings, deployment)
    return catalog
