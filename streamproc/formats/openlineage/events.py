"""The fields of an event that are read. All others are skipped without being decoded.

A facet that edges depend on is typed, so a fault in it rejects the event. One that only
describes stays Raw, and counts as absent where it is malformed. Declare a new one in `repeated`
too.
"""

from typing import Annotated

from msgspec import Meta, Raw, field

from streamproc.formats.openlineage.dataset_details import (
    DescriptiveFacets,
    EventDataset,
    WrittenDataset,
)
from streamproc.formats.openlineage.decoding import ABSENT, Facet, Shape

NotEmpty = Annotated[str, Meta(min_length=1)]


class DatasetId(Shape):
    namespace: str
    name: str


class Transformation(Shape):
    type: str | None = None
    masking: bool | None = None


class InputField(DatasetId):
    field: str | None = None
    transformations: list[Transformation] | None = None


class OutputField(Shape):
    input_fields: list[InputField] | None = None
    transformation_type: str | None = None
    """Where older producers say what newer ones say in `transformations`."""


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


class Identifier(DatasetId):
    type: str | None = None


class SymlinksFacet(Facet):
    identifiers: list[Identifier] | None = None


class LifecycleFacet(Facet):
    lifecycle_state_change: str | None = None
    previous_identifier: DatasetId | None = None


class InputFacets(DescriptiveFacets):
    symlinks: SymlinksFacet | None = None


class OutputFacets(InputFacets):
    column_lineage: ColumnLineageFacet | None = None
    lifecycle_state_change: LifecycleFacet | None = None


class StaticDatasetFacets(OutputFacets):
    lineage: DatasetLineageFacet | None = None


class InputDataset(EventDataset):
    facets: InputFacets | None = None


class OutputDataset(WrittenDataset):
    facets: OutputFacets | None = None


class StaticDataset(EventDataset):
    """The dataset of a DatasetEvent."""

    facets: StaticDatasetFacets | None = None


class JobFacets(Shape):
    lineage: JobLineageFacet | None = None
    job_type: Raw = ABSENT
    sql: Raw = ABSENT
    ownership: Raw = ABSENT
    tags: Raw = ABSENT


class EventJob(Shape):
    namespace: str
    name: NotEmpty
    facets: JobFacets | None = None


class RunFacets(Shape):
    processing_engine: Raw = field(default=ABSENT, name="processing_engine")
    environment: Raw = field(default=ABSENT, name="environment-properties")
    nominal_time: Raw = ABSENT
    parent: Raw = ABSENT
    tags: Raw = ABSENT
    hive_session: Raw = field(default=ABSENT, name="hive_session")
    error_message: Raw = ABSENT
    spark_exception: Raw = field(default=ABSENT, name="spark.exception")
    dbt_run: Raw = field(default=ABSENT, name="dbt_run")


class EventRun(Shape):
    run_id: NotEmpty
    facets: RunFacets | None = None


class LineageEvent(Shape):
    """A run event has `run` and `job`, a job event only `job`, and a dataset event `dataset`."""

    event_time: str
    event_type: str | None = None
    producer: Raw = ABSENT
    run: EventRun | None = None
    job: EventJob | None = None
    inputs: list[InputDataset] | None = None
    outputs: list[OutputDataset] | None = None
    dataset: StaticDataset | None = None
