"""The facets that only describe a job or a dataset. A malformed one counts as absent."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from urllib.parse import unquote

from msgspec import Raw, field

from streamproc.formats.format import Context
from streamproc.formats.openlineage.events import Facet, Shape, lenient
from streamproc.model.reports import Mount, RunContext, ScheduleWindow

_ENGINE_IN_PRODUCER = re.compile(
    r"/integration/(\w+)|\b(airflow|dagster|dbt|flink|hive|spark|trino)\b", re.IGNORECASE
)
_SHORT_NAME = re.compile(r"(?:apache )?(\w[\w .-]{0,39})")
_JOB_CLUSTER = re.compile(r"job-(\d+)-run-\d+(?:-(.+))?")
_WORKPLACE_CHARACTERS = 1_000
_PARTITION_FOLDER = re.compile(r"/(\w+)=([^/]*)")


class _EmissionPattern(Shape):
    event_content_mode: str | None = None


class JobType(Facet):
    processing_type: str | None = None
    integration: str | None = None
    emission_pattern: _EmissionPattern | None = None

    @property
    def streaming(self) -> bool:
        return self.processing_type in ("STREAMING", "SERVICE")

    @property
    def sends_snapshots(self) -> bool:
        pattern = self.emission_pattern
        return pattern is not None and pattern.event_content_mode == "COMPLETE_SNAPSHOT"


class _Engine(Shape):
    name: str


class _MountPoint(Shape):
    mount_point: str | None = None
    source: str | None = None


class _Properties(Shape):
    mount_points: list[_MountPoint]


class _Environment(Shape):
    properties: _Properties = field(name="environment-properties")


class _Databricks(Shape):
    notebook: str | None = field(default=None, name="spark.databricks.notebook.path")
    job_id: str | int | None = field(default=None, name="spark.databricks.job.id")
    cluster: str | None = field(default=None, name="spark.databricks.clusterUsageTags.clusterName")


class _OnDatabricks(Shape):
    properties: _Databricks = field(name="environment-properties")


class _NominalTime(Facet):
    nominal_start_time: datetime
    nominal_end_time: datetime | None = None


class _Field(Shape):
    name: str
    fields: "list[_Field] | None" = None


class _Schema(Facet):
    fields: list[_Field] | None = None


class _Partition(Shape):
    dimensions: dict[str, str | bool | int | float | None]


class _Condition(Shape):
    partitions: list[_Partition] | None = None
    locations: list[str] | None = None


class _Subset(Shape):
    output_condition: _Condition


class _OutputFacets(Shape):
    subset: _Subset | None = None


_job_type = lenient(JobType)
_engine = lenient(_Engine)
_text = lenient(str)
_environment = lenient(_Environment)
_on_databricks = lenient(_OnDatabricks)
_nominal_time = lenient(_NominalTime)
_schema = lenient(_Schema)
_output_facets = lenient(_OutputFacets)


def job_type_of(facet: Raw) -> JobType:
    job_type = _job_type(facet)
    return job_type if job_type and not job_type.deleted else JobType()


def engine_of(job_type: JobType, processing_engine: Raw, producer: Raw) -> str:
    """Spelled alike from all three, since a run's events do not all have the same facets."""
    name = job_type.integration
    if not name and (engine := _engine(processing_engine)):
        name = engine.name
    if not name and (found := _ENGINE_IN_PRODUCER.search(_text(producer) or "")):
        name = found[1] or found[2]
    short = _SHORT_NAME.fullmatch((name or "").lower())
    return short[1].replace(" ", "_") if short else ""


def mounts_of(context: Context, facet: Raw) -> tuple[Mount, ...] | None:
    """Databricks lists them among properties that may be secret, and that stay undecoded."""
    if not (environment := _environment(facet)):
        return None
    mounts = {
        Mount(
            context.address(mount.mount_point, "a mount point"),
            context.address(mount.source, "a mount's source"),
        )
        for mount in environment.properties.mount_points
        if mount.mount_point and mount.source
    }
    return tuple(sorted(mounts))


def run_context_of(facet: Raw) -> RunContext | None:
    """A job's own cluster is named job-ID-run-ID, and then by a key that the job chose."""
    if not (found := _on_databricks(facet)) or (said := found.properties) == _Databricks():
        return None
    job_id, task = (
        job.groups("") if (job := _JOB_CLUSTER.fullmatch(said.cluster or "")) else ("", "")
    )
    parts = (said.notebook or "").strip("/"), str(said.job_id or job_id), task
    return RunContext(*(part[:_WORKPLACE_CHARACTERS] for part in parts))


def slot_of(facet: Raw) -> ScheduleWindow | None:
    """A slot of no length, as of a run that was triggered by hand, has only its start."""
    if not (said := _nominal_time(facet)) or said.deleted:
        return None
    times = said.nominal_start_time, said.nominal_end_time or said.nominal_start_time
    start, end = (int(time.replace(tzinfo=time.tzinfo or UTC).timestamp()) for time in times)
    return start, end if end > start else None


def columns_of(context: Context, facet: Raw) -> tuple[str, ...] | None:
    if not (schema := _schema(facet)):
        return None
    columns = set()
    # A long name is repeated in each field under it, so a small facet can stand for a huge list.
    room = context.limits.event_bytes
    for column in _dotted("", None if schema.deleted else schema.fields):
        if (room := room - len(column)) < 0:
            return None
        columns.add(column)
    return tuple(sorted(columns))


def _dotted(prefix: str, fields: list[_Field] | None) -> Iterator[str]:
    for column in fields or ():
        yield prefix + column.name
        if column.fields:
            yield from _dotted(f"{prefix}{column.name}.", column.fields)


def partitions_of(output_facets: Raw) -> list[tuple[tuple[str, str], ...]]:
    facets = _output_facets(output_facets)
    if not facets or not facets.subset:
        return []
    condition = facets.subset.output_condition
    listed = [
        {key: _as_text(value) for key, value in partition.dimensions.items() if value is not None}
        for partition in condition.partitions or ()
    ]
    in_folders = [
        {key: unquote(value) for key, value in _PARTITION_FOLDER.findall(path.partition("?")[0])}
        for path in condition.locations or ()
    ]
    return [tuple(sorted(values.items())) for values in listed + in_folders if values]


def _as_text(value: str | float) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
