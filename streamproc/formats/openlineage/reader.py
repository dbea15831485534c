"""Reads an OpenLineage event as a report."""

from datetime import UTC, datetime, timedelta
from functools import partial

from streamproc.formats.building import keyword, why_no_lineage
from streamproc.formats.format import Context, invalid
from streamproc.formats.openlineage import run_details
from streamproc.formats.openlineage.completion import Completion
from streamproc.formats.openlineage.dataset_details import with_dataset_details
from streamproc.formats.openlineage.decoding import ABSENT
from streamproc.formats.openlineage.descriptions import description_of, subjects_of
from streamproc.formats.openlineage.events import (
    EventJob,
    JobFacets,
    LineageEvent,
    RunFacets,
    StaticDataset,
)
from streamproc.formats.openlineage.facts import JobFields, job_facts, static_dataset_facts
from streamproc.formats.openlineage.outcome import outcome_of
from streamproc.formats.openlineage.sql_statement import with_statement
from streamproc.formats.openlineage.unknown_fields import decode_event
from streamproc.formats.openlineage.write_modes import with_lasting_job, with_write_modes
from streamproc.formats.reruns import RerunCache
from streamproc.model.descriptions import encode_descriptions
from streamproc.model.outcomes import DECLARED
from streamproc.model.reports import EdgeFacet, Facts, Lifecycle, Parsed, Report, RunPhase
from streamproc.naming.jobs import job_identity

_PHASES: dict[str, RunPhase] = {
    "START": "running",
    "RUNNING": "running",
    "OTHER": "running",
    "COMPLETE": "complete",
    "FAIL": "failed",
    "ABORT": "failed",
    "": "unstated",  # the specification makes `eventType` optional
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class OpenLineageReader:
    """Parses events. A rerun gets the same `Facts` object as the run before, from a cache."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._facts = RerunCache(partial(_facts_and_descriptions, context))
        self._completion = Completion(context)

    def __call__(self, value: bytes) -> Parsed:
        event = decode_event(value)
        if event.job:
            reports = self._job_reports(event, event.job, value)
        elif event.dataset and not event.run:
            reports = (self._dataset_report(event, event.dataset),)
        else:
            raise invalid("The field `job` is missing", "$")
        report = reports[0]
        if report.withdraws:
            return Parsed(reports)
        finished = report.phase in ("complete", "whole", "unstated")
        return Parsed(reports, why_no_lineage(report.facts, finished=finished))

    def _job_reports(self, event: LineageEvent, job: EventJob, value: bytes) -> tuple[Report, ...]:
        context = self._context
        job_facets = job.facets or JobFacets()
        run_facets = (event.run.facets if event.run else None) or RunFacets()
        job_type = run_details.job_type_of(job_facets.job_type)
        inputs = event.inputs or []
        outputs = event.outputs or []
        lineage = job_facets.lineage
        engine = run_details.engine_of(job_type, run_facets.processing_engine, event.producer)
        fields = JobFields(
            engine=engine,
            inputs=[(context.dataset(one.namespace, one.name), one.facets) for one in inputs],
            outputs=[(context.dataset(one.namespace, one.name), one.facets) for one in outputs],
            mounts=run_details.mounts_of(context, run_facets.environment),
            lineage=(lineage, (job.namespace, job.name)) if lineage else None,
            selected_only=run_details.is_early_spark(event.producer),
            ownership=None if job_facets.ownership is ABSENT else job_facets.ownership,
            tags=run_facets.tags if engine == "dbt" else job_facets.tags,  # a model's are its run's
        )
        context.check_name(job.name, "the job's name")
        namespace, name = job_identity(
            context.address(job.namespace, "the job's namespace"), context.job_name(job.name)
        )
        phase = _phase(event, job_type)
        facts, descriptions = self._facts.get(fields)
        report = Report(
            job_namespace=namespace,
            job_name=name,
            run_id=event.run.run_id if event.run else "",
            time_us=time_us_of(event.event_time),
            phase=phase,
            facts=facts,
            descriptions=descriptions,
            streaming=job_type.streaming,
            schedule_window=run_details.schedule_window_of(run_facets.nominal_time),
            run_context=run_details.run_context_of(run_facets.environment),
            parent=run_details.parent_of(run_facets.parent, run_facets.hive_session),
            started_by=run_details.started_by(context, run_facets.parent, (namespace, name)),
            pipeline=run_details.pipeline_of(run_facets.parent, fields.engine, job.name),
            # A job event's facet is all that the job declares. Those of a run's events add up.
            withdraws=("lineage",) if lineage and not event.run else (),
            outcome=outcome_of(
                context, event, run_facets, fields.outputs, value, has_failed=phase == "failed"
            ),
        )
        report = with_dataset_details(report, [*inputs, *outputs])
        report = with_lasting_job(with_write_modes(report, job_facets.sql))
        if job_facets.sql is ABSENT and fields.engine != "dbt":
            return (report,)
        report = with_statement(report, job_facets.sql)
        kind = job_type.job_type or ""
        return self._completion.reports(report, event, value, kind, job_facets.sql)

    def _dataset_report(self, event: LineageEvent, subject: StaticDataset) -> Report:
        """A dataset event names no job, so the report gets one that is named after the dataset."""
        engine = run_details.engine_of(run_details.JobType(), ABSENT, event.producer)
        facts = static_dataset_facts(self._context, engine, subject)
        dataset = facts.mentions[0].dataset
        report = Report(
            job_namespace=dataset.namespace,
            job_name=f"{dataset.name}#declared",
            run_id="",
            time_us=time_us_of(event.event_time),
            phase="whole",
            facts=facts,
            facet=_facet_with_lineage(facts),
            withdraws=_emptied_facets(facts),
            outcome=DECLARED,
            descriptions=encode_descriptions(
                [(dataset, "declares", description_of(subject.facets, "declares", ""))]
            ),
        )
        return with_dataset_details(report, [subject])


def _facts_and_descriptions(context: Context, fields: JobFields) -> tuple[Facts, bytes]:
    return job_facts(context, fields), encode_descriptions(subjects_of(fields))


def _facet_with_lineage(facts: Facts) -> EdgeFacet:
    """Of a dataset event. With neither kind of lineage, only a rename can make an edge."""
    if facts.declared:
        return "lineage"
    return "columnLineage" if facts.mentions[0].written else "lifecycleStateChange"


def _emptied_facets(facts: Facts) -> tuple[EdgeFacet, ...]:
    """Those that a dataset event deletes, or sends with nothing in them."""
    (mention,) = facts.mentions
    is_emptied: dict[EdgeFacet, bool] = {
        "lineage": facts.declared is not None and not facts.declared,
        "columnLineage": mention.column_lineage == (),
        "lifecycleStateChange": mention.lifecycle == Lifecycle(""),
    }
    return tuple(facet for facet in is_emptied if is_emptied[facet])


def _phase(event: LineageEvent, job_type: run_details.JobType) -> RunPhase:
    if not event.run:
        return "whole"
    phase = _PHASES.get(keyword(event.event_type))
    if not phase:
        raise invalid("Expected START, RUNNING, COMPLETE, ABORT, FAIL or OTHER", "$.eventType")
    if phase != "failed" and job_type.streaming and job_type.sends_snapshots:
        return "whole"
    return phase


def time_us_of(text: str) -> int:
    try:
        time = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise invalid("Expected an ISO 8601 time", "$.eventTime") from None
    if time.tzinfo is None:
        time = time.replace(tzinfo=UTC)
    return (time - _EPOCH) // _MICROSECOND
