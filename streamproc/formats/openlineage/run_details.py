"""The facets that only describe a job or a run. A malformed one counts as absent."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from msgspec import Raw, field

from streamproc.formats.building import keyword
from streamproc.formats.format import Context
from streamproc.formats.openlineage.decoding import ABSENT, Facet, Shape, lenient
from streamproc.model.digests import digest_of
from streamproc.model.records import BadRecord
from streamproc.model.reports import JobName, Mount, RunContext, ScheduleWindow
from streamproc.naming.jobs import job_identity

_ENGINE_IN_PRODUCER = re.compile(
    r"/integration/(\w+)|\b(airflow|dagster|dbt|flink|hive|spark|trino)\b", re.IGNORECASE
)
_EARLY_SPARK = re.compile(rb"/tree/(?:0\.\d+|1\.(?:\d|1[0-6]))\.[^/]*/integration/spark")
_SHORT_NAME = re.compile(r"(?:apache )?(\w[\w .-]{0,39})")
_JOB_CLUSTER = re.compile(r"job-(\d+)-run-\d+(?:-(.+))?")
_SEPARATORS = re.compile(r"[\W_]+")
_MAX_CONTEXT_LENGTH = 1_000
MAX_ID_LENGTH = 200


class _EmissionPattern(Shape):
    event_content_mode: str | None = None


class JobType(Facet):
    """The `jobType` facet."""

    processing_type: str | None = None
    integration: str | None = None
    job_type: str | None = None
    emission_pattern: _EmissionPattern | None = None

    @property
    def streaming(self) -> bool:
        return keyword(self.processing_type) in ("STREAMING", "SERVICE")

    @property
    def sends_snapshots(self) -> bool:
        """Whether each event has the run's whole lineage, and so replaces the earlier ones."""
        pattern = self.emission_pattern
        return pattern is not None and keyword(pattern.event_content_mode) == "COMPLETE_SNAPSHOT"


class _Engine(Facet):
    name: str


class _MountPoint(Shape):
    mount_point: str | None = None
    source: str | None = None


class _Properties(Shape):
    mount_points: list[_MountPoint]


class _Environment(Facet):
    properties: _Properties | None = field(default=None, name="environment-properties")


class _Databricks(Shape):
    notebook: str | None = field(default=None, name="spark.databricks.notebook.path")
    job_id: str | int | None = field(default=None, name="spark.databricks.job.id")
    cluster: str | None = field(default=None, name="spark.databricks.clusterUsageTags.clusterName")


class _OnDatabricks(Facet):
    properties: _Databricks = field(name="environment-properties")


class _NominalTime(Facet):
    nominal_start_time: datetime
    nominal_end_time: datetime | None = None


class _ParentRun(Shape):
    run_id: str


class _Parent(Facet):
    run: _ParentRun


class _ParentJob(Shape):
    namespace: str
    name: str


class _Root(Shape):
    job: _ParentJob


class _ParentJobs(Facet):
    job: _ParentJob
    root: _Root | None = None


class _HiveSession(Facet):
    session_id: str


_decode_parent = lenient(_Parent)
_decode_parent_jobs = lenient(_ParentJobs)
_decode_session = lenient(_HiveSession)
_decode_job_type = lenient(JobType)
_decode_engine = lenient(_Engine)
_decode_text = lenient(str)
_decode_environment = lenient(_Environment)
_decode_databricks = lenient(_OnDatabricks)
_decode_nominal_time = lenient(_NominalTime)


def job_type_of(facet: Raw) -> JobType:
    job_type = _decode_job_type(facet)
    return job_type if job_type and not job_type.deleted else JobType()


def engine_of(job_type: JobType, processing_engine: Raw, producer: Raw) -> str:
    """The engine's short name, from the first of the three that has one, or else empty.

    All three must give the same name, since a run's events do not all have the same facets.
    """
    name = job_type.integration
    if not name and (engine := _decode_engine(processing_engine)) and not engine.deleted:
        name = engine.name
    if not name and (found := _ENGINE_IN_PRODUCER.search(_decode_text(producer) or "")):
        name = found[1] or found[2]
    short = _SHORT_NAME.fullmatch((name or "").lower())
    return short[1].replace(" ", "_") if short else ""


def is_early_spark(producer: Raw) -> bool:
    """Spark's integration reports the columns that choose rows only from release 1.17."""
    return _EARLY_SPARK.search(memoryview(producer)) is not None


def mounts_of(context: Context, facet: Raw) -> tuple[Mount, ...] | None:
    """The mounts in an `environment-properties` facet. The rest may be secret, and is skipped."""
    environment = _decode_environment(facet)
    if environment and environment.deleted:
        return ()
    if not environment or not environment.properties:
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
    """The Databricks notebook, job and task in an `environment-properties` facet."""
    environment = _decode_databricks(facet)
    if not environment or environment.deleted or environment.properties == _Databricks():
        return None
    properties = environment.properties
    notebook = (properties.notebook or "").strip("/")
    # A job's own cluster is named job-ID-run-ID, and then by a key that the job chose.
    cluster = _JOB_CLUSTER.fullmatch(properties.cluster or "")
    cluster_job_id, task = cluster.groups("") if cluster else ("", "")
    job_id = str(properties.job_id or cluster_job_id)
    return RunContext(
        notebook=notebook[:_MAX_CONTEXT_LENGTH],
        job_id=job_id[:_MAX_CONTEXT_LENGTH],
        task=task[:_MAX_CONTEXT_LENGTH],
    )


def parent_of(facet: Raw, hive_session: Raw) -> str:
    """The run id in a `parent` facet, or else the id of a Hive session, or else empty."""
    if (parent := _decode_parent(facet)) and not parent.deleted:
        return parent.run.run_id[:MAX_ID_LENGTH]
    session = _decode_session(hive_session)
    return session.session_id[:MAX_ID_LENGTH] if session and not session.deleted else ""


def started_by(context: Context, facet: Raw, job: JobName) -> tuple[JobName, ...]:
    """The parent and the root in a `parent` facet, named as their own events would be."""
    parent = None if facet is ABSENT else _decode_parent_jobs(facet)
    if not parent or parent.deleted:
        return ()
    names = []
    for each in (parent.job, parent.root.job) if parent.root else (parent.job,):
        with suppress(BadRecord):  # its own events are refused, and its child's need not be
            context.check_name(each.name, "the parent's name")
            namespace = context.address(each.namespace, "the parent's namespace")
            name = job_identity(namespace, context.job_name(each.name))
            if each.name and name != job and name not in names:
                names.append(name)
    return tuple(names)


def pipeline_of(facet: Raw, engine: str, job_name: str) -> str:
    """A digest of the job that started a Spark application, such as a DAG, or else empty.

    A `parent` facet has it as its root, or in early releases as its job. If nothing started the
    application, both are the application itself, whose name begins that of each of its jobs.
    """
    parent = _decode_parent_jobs(facet) if engine == "spark" else None
    if not parent or parent.deleted:
        return ""
    job = parent.root.job if parent.root else parent.job
    return _pipeline(job.namespace, job.name, job_name if job == parent.job else "")


@lru_cache(maxsize=4_096)
def _pipeline(namespace: str, name: str, child: str) -> str:
    if _SEPARATORS.sub("", child.lower()).startswith(_SEPARATORS.sub("", name.lower())):
        return ""
    return digest_of(job_identity(namespace, name)).hex()


def schedule_window_of(facet: Raw) -> ScheduleWindow | None:
    """From a `nominalTime` facet. A window of no length, as of a manual run, has only its start."""
    nominal = _decode_nominal_time(facet)
    if not nominal or nominal.deleted:
        return None
    start = _epoch_seconds(nominal.nominal_start_time)
    end = _epoch_seconds(nominal.nominal_end_time or nominal.nominal_start_time)
    return (start, end) if end > start else (start, None)


def _epoch_seconds(time: datetime) -> int:
    return int(time.replace(tzinfo=time.tzinfo or UTC).timestamp())
