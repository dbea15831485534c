"""What goes to the graph from every event, whether or not its run completes or ranks highest."""

from collections.abc import Iterable

from msgspec.structs import replace

from streamproc.model.dataset_facts import AnyDatasetFact
from streamproc.model.datasets import Job
from streamproc.model.reports import Report, Symlink
from streamproc.naming.mounts import lasting_symlinks
from streamproc.stages.jobs.inference import RunNames


def symlinks_in(reports: Iterable[Report]) -> set[Symlink]:
    """Each under its own event's mounts. `Runs` adds those under the mounts of a whole run."""
    distinct = {report.facts.digest: report.facts for report in reports}
    return {link for facts in distinct.values() for link in lasting_symlinks(facts, facts.mounts)}


def dataset_facts_in(reports: Iterable[Report]) -> list[AnyDatasetFact]:
    """Each distinct fact, with its dataset named as a claim of the same event would name it."""
    distinct: dict[AnyDatasetFact, None] = {}
    for report in reports:
        if not report.dataset_facts:
            continue
        job = Job(report.job_namespace, report.job_name, report.facts.engine)
        names = RunNames(job, report.facts)
        for fact in report.dataset_facts:
            distinct[replace(fact, dataset=names.ref(fact.dataset.dataset))] = None
    return list(distinct)
