"""What goes to the graph from every event, whether or not its run completes or ranks highest."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from streamproc.model.dataset_facts import AnyDatasetFact, Used
from streamproc.model.datasets import Job
from streamproc.model.reports import Report, Symlink
from streamproc.naming.mounts import lasting_symlinks
from streamproc.stages.jobs.inference import RunNames

_Fact = TypeVar("_Fact", bound=AnyDatasetFact)


def symlinks_in(reports: Iterable[Report]) -> set[Symlink]:
    """Each under its own event's mounts. `Runs` adds those under the mounts of a whole run."""
    distinct = {report.facts.digest: report.facts for report in reports}
    return {link for facts in distinct.values() for link in lasting_symlinks(facts, facts.mounts)}


def dataset_facts_in(reports: Iterable[Report]) -> list[AnyDatasetFact]:
    """Each distinct fact but the uses, which `InputUses` sends."""
    distinct: dict[AnyDatasetFact, None] = {}
    for report in reports:
        if facts := [each for each in report.dataset_facts if not isinstance(each, Used)]:
            distinct |= dict.fromkeys(as_in_claims(report, facts))
    return list(distinct)


def as_in_claims(report: Report, facts: Iterable[_Fact]) -> list[_Fact]:
    """Each with its dataset named as a claim of the same event would name it."""
    names = RunNames(Job(report.job_namespace, report.job_name, report.facts.engine), report.facts)
    return [replace(fact, dataset=names.ref(fact.dataset.dataset)) for fact in facts]
