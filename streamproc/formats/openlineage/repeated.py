"""The part of a run event that a rerun repeats, as a smaller event with stand-ins for the rest.

That smaller event is what the reader parses, so a field that is not declared here is never read.
"""

import re
from typing import Annotated, Final

import msgspec
from msgspec import UNSET, Meta, Raw, UnsetType, field

from streamproc.formats.openlineage.decoding import ABSENT, Facet, Shape
from streamproc.formats.openlineage.events import NotEmpty
from streamproc.formats.openlineage.sql_facet import sql_of
from streamproc.formats.quoting import has_plain_quotes
from streamproc.formats.sql.dialects import dialect_named
from streamproc.formats.sql.splitting import split

RUN: Final = "run"
PARENT: Final = "parent"
SESSION: Final = "session"
INVOCATION: Final = "invocation"
"""These four stand for ids, so that a report shows which id goes where."""

DATE = re.compile(rb"'\d{4}-\d\d-\d\d[\d :.TZ+-]*+'")
SOME_DATE = b"'2020-01-01'"
_DATE_AS_VALUE = re.compile(
    rb"(?:[=<>]|\b(?:between|and|date|timestamp)|(?:cast|date|timestamp) ?\()\s*" + SOME_DATE, re.I
)


class _Statistics(Facet):
    row_count: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None


class _OutputFacets(Shape):
    output_statistics: _Statistics | None = None
    subset: Raw = ABSENT
    data_quality_assertions: Raw = ABSENT


class _InputFacets(Shape):
    data_quality_assertions: Raw = ABSENT
    dbt_model: Raw = field(default=ABSENT, name="dbt_model")
    dbt_exposures: Raw = field(default=ABSENT, name="dbt_exposures")


class _DatasetFacets(_InputFacets):
    schema: Raw = ABSENT
    ownership: Raw = ABSENT
    documentation: Raw = ABSENT
    tags: Raw = ABSENT
    symlinks: Raw = ABSENT
    column_lineage: Raw = ABSENT
    lifecycle_state_change: Raw = ABSENT


class RepeatedDataset(Shape):
    namespace: str
    name: str
    facets: _DatasetFacets | None = None
    input_facets: _InputFacets | None = None
    output_facets: _OutputFacets | None = None


class _JobFacets(Shape):
    lineage: Raw = ABSENT
    job_type: Raw = ABSENT
    sql: Raw = ABSENT
    ownership: Raw = ABSENT
    tags: Raw = ABSENT
    dbt_node: Raw = field(default=ABSENT, name="dbt_node")


class _Job(Shape):
    namespace: str
    name: str
    facets: _JobFacets | None = None


class _Properties(Shape):
    mount_points: Raw = ABSENT
    notebook: Raw = field(default=ABSENT, name="spark.databricks.notebook.path")
    job_id: Raw = field(default=ABSENT, name="spark.databricks.job.id")
    cluster: str | None = field(default=None, name="spark.databricks.clusterUsageTags.clusterName")


class _Environment(Facet):
    properties: _Properties | None = field(default=None, name="environment-properties")


class _ParentRun(Shape):
    run_id: NotEmpty
    facets: Raw = ABSENT


class _Root(Shape):
    job: Raw = ABSENT


class _Parent(Facet):
    run: _ParentRun
    job: Raw = ABSENT
    root: _Root | None = None


class _HiveSession(Facet):
    session_id: str


class _DbtRun(Facet, rename=None):
    invocation_id: str | None = None


class _RunFacets(Shape):
    processing_engine: Raw = field(default=ABSENT, name="processing_engine")
    environment: _Environment | None = field(default=None, name="environment-properties")
    nominal_time: Raw = ABSENT
    parent: _Parent | None = None
    tags: Raw = ABSENT
    hive_session: _HiveSession | None = field(default=None, name="hive_session")
    error_message: Raw = ABSENT
    spark_exception: Raw = field(default=ABSENT, name="spark.exception")
    dbt_run: _DbtRun | UnsetType = field(default=UNSET, name="dbt_run")


class _Run(Shape):
    run_id: NotEmpty
    facets: _RunFacets | None = None


class RepeatedEvent(Shape, forbid_unknown_fields=True):
    """An event with any other top-level key is read in full, as that key may be a mistake."""

    event_time: str
    run: _Run
    job: _Job
    event_type: Raw = ABSENT
    producer: Raw = ABSENT
    schema_url: Raw = field(default=ABSENT, name="schemaURL")
    inputs: list[RepeatedDataset] | None = None
    outputs: list[RepeatedDataset] | None = None


decode_repeated = msgspec.json.Decoder(RepeatedEvent).decode
encode_repeated = msgspec.json.Encoder().encode


def has_dates_only_as_values(facet: Raw) -> bool:
    """Whether no `SOME_DATE` in an `sql` facet can be a name, a path or a partition's value."""
    sql = sql_of(facet)
    if not sql or not has_plain_quotes(sql.query):
        return False
    if len(_DATE_AS_VALUE.findall(sql.query.encode())) != bytes(facet).count(SOME_DATE):
        return False
    return not any(piece.has_telling_strings for piece in split(sql.query, dialect_named(None)))
