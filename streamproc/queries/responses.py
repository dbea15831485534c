"""The JSON shapes that many answers share.

A response struct is the only statement of its shape: `--json` and HTTP encode it, and the OpenAPI
document is generated from it, docstring included. Keys appear in the order of the fields. The
model's own structs cannot serve, because they are stored, and encode as arrays.
"""

from base64 import urlsafe_b64encode
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Protocol, TypedDict

from msgspec import UNSET, Meta, Struct, UnsetType, msgpack

from streamproc.model.datasets import Dataset, Job, Link, LinkKind
from streamproc.model.edges import Edge
from streamproc.model.times import format_time

Complete = Annotated[
    bool, Meta(description="False if this is one page of several, or a part could not be read.")
]
Unavailable = Annotated[dict[str, str], Meta(description="What could not be read, and why.")]
NextCursor = Annotated[str | None, Meta(description="The `cursor` of the following page.")]
At = Annotated[str | UnsetType, Meta(description="The event time that was asked for, if one was.")]
LostUntil = Annotated[
    str | UnsetType | None,
    Meta(description="With `at`: if set, history up to then is not kept, so edges may be missing."),
]


class Tabular(Protocol):
    """A response with this method is also given as CSV, by its route and by `print_answer`."""

    def csv_rows(self) -> Iterator[Sequence[object]]:
        """The header, and then the rows."""
        ...


class DatasetJson(Struct, gc=False):
    """A dataset, by its namespace and name."""

    namespace: str
    name: str

    @staticmethod
    def of(dataset: Dataset) -> "DatasetJson":
        return DatasetJson(dataset.namespace, dataset.name)

    def as_dataset(self) -> Dataset:
        return Dataset(self.namespace, self.name)


class JobJson(Struct, gc=False):
    """A job, and the engine that runs it."""

    namespace: str
    name: str
    engine: str

    @staticmethod
    def of(job: Job) -> "JobJson":
        return JobJson(job.namespace, job.name, job.engine)


class LinkJson(Struct, omit_defaults=True, gc=False):
    """A link between two columns. A null target is the whole table, as with a filter or a join."""

    source: str
    target: str | None
    kind: LinkKind
    masking: bool = False

    @staticmethod
    def of(link: Link) -> "LinkJson":
        return LinkJson(link.source, link.target or None, link.kind, link.masking)


class EdgeJson(Struct):
    """An edge between two datasets, with its column links and the jobs that claim it."""

    version: int
    source: DatasetJson
    target: DatasetJson
    columns: list[LinkJson]
    jobs: list[JobJson]

    @staticmethod
    def of(edge: Edge) -> "EdgeJson":
        return EdgeJson(
            version=edge.version,
            source=DatasetJson.of(edge.source),
            target=DatasetJson.of(edge.target),
            columns=[LinkJson.of(link) for link in edge.columns],
            jobs=[JobJson.of(job) for job in edge.jobs],
        )


class ScopeJson(Struct):
    """The scope of an answer, and how many datasets and jobs the answer met and left out for it.

    With `more`, the counts may be too low. The scope `all` leaves nothing out, and has no such key.
    """

    name: str
    datasets_left_out: int
    jobs_left_out: int
    examples: list[DatasetJson]
    more: bool


# msgspec puts keyword-only fields last, so the fields of these bases follow those of a subclass.


class ScopedResponse(Struct, kw_only=True):
    """The base of a response to a question. `endpoint` fills in `scope`."""

    scope: ScopeJson | UnsetType = UNSET


class PartialResponse(ScopedResponse, kw_only=True):
    """The base of a response that ends by saying what it leaves out. Fill it with `coverage`."""

    complete: Complete
    unavailable: Unavailable


class PagedResponse(ScopedResponse, kw_only=True):
    """The base of a response that is one page of a list. Fill it with `paging`."""

    next: NextCursor
    complete: Complete
    unavailable: Unavailable


class CoverageFields(TypedDict):
    complete: bool
    unavailable: dict[str, str]


class PagingFields(CoverageFields):
    next: str | None


class PastFields(TypedDict):
    at: At
    lost_until: LostUntil


def past_fields(at_ms: int | None, lost_until_ms: int | None) -> PastFields:
    """Return the fields that an answer has only if it is about a past time."""
    if at_ms is None:
        return {"at": UNSET, "lost_until": UNSET}
    return {"at": format_time(at_ms) or UNSET, "lost_until": format_time(lost_until_ms)}


def coverage(unavailable: Mapping[str, str]) -> CoverageFields:
    """Return the fields of a `PartialResponse`, given the lanes that could not be asked."""
    return {"complete": not unavailable, "unavailable": dict(sorted(unavailable.items()))}


def paging(next_start: object, unavailable: Mapping[str, str] | None = None) -> PagingFields:
    """Return the fields of a `PagedResponse`. `next_start` is None on the last page."""
    return {"next": encode_cursor(next_start), **coverage(unavailable or {})}


def encode_cursor(start: object) -> str | None:
    """Turn where a page starts into an opaque cursor, which `Paged.start` reads back."""
    if start is None:
        return None
    return urlsafe_b64encode(msgpack.encode(start)).decode()
