"""The fields of an event that are read. All others are skipped without being decoded.

A facet that edges depend on is typed, so a fault in it rejects the event. One that only
describes stays Raw, and counts as absent where it is malformed.
"""

from collections.abc import Callable
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct, field

T = TypeVar("T")

ABSENT = Raw(b"null")

NotEmpty = Annotated[str, Meta(min_length=1)]


def lenient(shape: type[T]) -> Callable[[Raw], T | None]:
    decode = msgspec.json.Decoder(shape).decode

    def decode_or_none(raw: Raw) -> T | None:
        if raw is ABSENT:
            return None
        try:
            return decode(raw)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None

    return decode_or_none


class Shape(Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Facet(Shape, kw_only=True):
    deleted: bool | None = field(default=None, name="_deleted")


class Named(Shape):
    namespace: str
    name: str


class Transformation(Shape):
    type: str | None = None
    masking: bool | None = None


class InputField(Named):
    field: str | None = None
    transformations: list[Transformation] | None = None


class OutputField(Shape):
    input_fields: list[InputField] | None = None
    transformation_type: str | None = None
    """Where older producers say what `transformations` says now."""


class ColumnLineageFacet(Facet):
    fields: dict[str, OutputField | None] | None = None
    dataset: list[InputField] | None = None


class Entity(Shape):
    """A dataset or a job in a lineage facet. A job with no name is the event's own."""

    type: str = "DATASET"
    namespace: str | None = None
    name: str | None = None


class LineageInput(Entity):
    field: str | None = None
    transformations: list[Transformation] | None = None


class LineageField(Shape):
    inputs: list[LineageInput] | None = None


class LineageEntry(Entity):
    inputs: list[LineageInput] | None = None
    fields: dict[str, LineageField] | None = None


class JobLineageFacet(Facet):
    entries: list[LineageEntry] | None = None


class DatasetLineageFacet(Facet):
    inputs: list[LineageInput] | None = None
    fields: dict[str, LineageField] | None = None


class Identifier(Named):
    type: str | None = None


class SymlinksFacet(Facet):
    identifiers: list[Identifier] | None = None


class LifecycleFacet(Facet):
    lifecycle_state_change: str | None = None
    previous_identifier: Named | None = None


class InputFacets(Shape):
    symlinks: SymlinksFacet | None = None
    schema: Raw = ABSENT


class OutputFacets(InputFacets):
    column_lineage: ColumnLineageFacet | None = None
    lifecycle_state_change: LifecycleFacet | None = None


class SubjectFacets(OutputFacets):
    lineage: DatasetLineageFacet | None = None


class Input(Named):
    facets: InputFacets | None = None


class Output(Named):
    facets: OutputFacets | None = None
    output_facets: Raw = ABSENT


class Subject(Named):
    """The dataset of a DatasetEvent."""

    facets: SubjectFacets | None = None


class JobFacets(Shape):
    lineage: JobLineageFacet | None = None
    job_type: Raw = ABSENT


class Job(Shape):
    namespace: str
    name: NotEmpty
    facets: JobFacets | None = None


class RunFacets(Shape):
    processing_engine: Raw = field(default=ABSENT, name="processing_engine")
    environment: Raw = field(default=ABSENT, name="environment-properties")
    nominal_time: Raw = ABSENT


class Run(Shape):
    run_id: NotEmpty
    facets: RunFacets | None = None


class Event(Shape):
    event_time: str
    event_type: str | None = None
    producer: Raw = ABSENT
    run: Run | None = None
    job: Job | None = None
    inputs: list[Input] | None = None
    outputs: list[Output] | None = None
    dataset: Subject | None = None
