"""Lists a dbt node once, though its events have a namespace and its artifacts and queries none."""

from collections.abc import Iterable

from msgspec.structs import replace

from streamproc.checks.findings import DependentRead, Finding, Writer
from streamproc.model.datasets import Dataset, Job
from streamproc.naming.jobs import DBT_NAMESPACE


def join_same_jobs(finding: Finding) -> None:
    for dependant in finding.dependants:
        jobs: dict[Job, int | None] = {}
        named = _named(dependant.jobs)
        for job, time_ms in dependant.jobs.items():
            job = named.get(job, job)
            jobs[job] = later(time_ms, jobs.get(job))
        dependant.jobs = jobs

    writers: dict[Job, Writer] = {}
    named = _named(each.job for each in finding.writers)
    for writer in finding.writers:  # the latest is first
        job = named.get(writer.job, writer.job)
        writers.setdefault(job, replace(writer, job=job)).certain |= writer.certain
    finding.writers = list(writers.values())

    finding.readers = _joined(finding.readers)
    finding.tests = _joined(finding.tests)


def _joined(readers: list[DependentRead]) -> list[DependentRead]:
    reads: dict[tuple[Job, Dataset], DependentRead] = {}
    named = _named(each.reader for each in readers)
    for read in readers:  # the certain are first
        job = named.get(read.reader, read.reader)
        kept = reads.setdefault((job, read.dataset), replace(read, reader=job))
        kept.columns = sorted({*kept.columns, *read.columns})
        kept.last_ms = max(kept.last_ms, read.last_ms)
    return list(reads.values())


def later(one: int | None, other: int | None) -> int | None:
    return max((ms for ms in (one, other) if ms is not None), default=None)


def _named(jobs: Iterable[Job]) -> dict[Job, Job]:
    """For a node in the default namespace, the same node in the namespace of its events."""
    return {
        Job(DBT_NAMESPACE, job.name, job.engine): job
        for job in sorted(jobs)
        if job.engine == "dbt" and job.namespace != DBT_NAMESPACE
    }
