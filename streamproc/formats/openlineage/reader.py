"""One report per event."""

from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec

from streamproc.formats.building import why_no_lineage
from streamproc.formats.format import Context, invalid
from streamproc.formats.openlineage import details
from streamproc.formats.openlineage.events import (
    ABSENT,
    Event,
    Job,
    JobFacets,
    Output,
    RunFacets,
    Subject,
)
from streamproc.formats.openlineage.facts import JobFields, dataset_facts, job_facts
from streamproc.formats.reruns import RerunCache
from streamproc.model.reports import Parsed, Partition, Report, RunPhase
from streamproc.naming.canonical import normalization_of
from streamproc.naming.jobs import job_identity

_PHASES: dict[str, RunPhase] = {"COMPLETE": "complete", "FAIL": "failed", "ABORT": "failed"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

_decode = msgspec.json.Decoder(Event).decode


class OpenLineageReader:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._facts = RerunCache(partial(job_facts, context))

    def __call__(self, value: bytes) -> Parsed:
        event = _decode(value)
        if event.job:
            report = self._job_report(event, event.job)
        elif event.dataset and not event.run:
            report = self._dataset_report(event, event.dataset)
        else:
            raise invalid("Object missing required field `job`", "$")
        finished = report.phase in ("complete", "whole")
        return Parsed((report,), why_no_lineage(report.facts, finished=finished))

    def _job_report(self, event: Event, job: Job) -> Report:
        context = self._context
        job_facets = job.facets or JobFacets()
        run_facets = (event.run.facets if event.run else None) or RunFacets()
        job_type = details.job_type_of(job_facets.job_type)
        outputs = event.outputs or []
        fields = JobFields(
            details.engine_of(job_type, run_facets.processing_engine, event.producer),
            [(context.dataset(one.namespace, one.name), one.facets) for one in event.inputs or ()],
            [(context.dataset(one.namespace, one.name), one.facets) for one in outputs],
            details.mounts_of(context, run_facets.environment),
            (job_facets.lineage, (job.namespace, job.name)) if job_facets.lineage else None,
        )
        partitions = {partition for output in outputs for partition in _partitions(output)}
        context.check_name(job.name, "the job's name")
        namespace, name = job_identity(
            context.address(job.namespace, "the job's namespace"), context.job_name(job.name)
        )
        return Report(
            namespace,
            name,
            event.run.run_id if event.run else "",
            _time_us(event.event_time),
            _phase(event, job_type),
            self._facts.get(fields),
            job_type.streaming,
            tuple(sorted(partitions)),
            schedule_window=details.slot_of(run_facets.nominal_time),
            run_context=details.run_context_of(run_facets.environment),
        )

    def _dataset_report(self, event: Event, subject: Subject) -> Report:
        engine = details.engine_of(details.JobType(), ABSENT, event.producer)
        facts = dataset_facts(self._context, engine, subject)
        dataset = facts.mentions[0].dataset
        name = f"{dataset.name}#declared"
        return Report(dataset.namespace, name, "", _time_us(event.event_time), "whole", facts)


def _partitions(output: Output) -> list[Partition]:
    """The folders at the end of its path, and within those what its `subset` facet lists."""
    dataset, _, in_path = normalization_of(output.namespace, output.name)
    listed = details.partitions_of(output.output_facets) or ([()] if in_path else [])
    return [Partition(dataset, tuple(sorted(dict(in_path + values).items()))) for values in listed]


def _phase(event: Event, job_type: details.JobType) -> RunPhase:
    if not event.run:
        return "whole"
    phase = _PHASES.get((event.event_type or "").upper(), "running")
    if phase != "failed" and job_type.streaming and job_type.sends_snapshots:
        return "whole"
    return phase


def _time_us(text: str) -> int:
    try:
        time = datetime.fromisoformat(text.upper())
    except ValueError:
        raise invalid("Expected an ISO 8601 time", "$.eventTime") from None
    if time.tzinfo is None:
        time = time.replace(tzinfo=UTC)
    return (time - _EPOCH) // _MICROSECOND
