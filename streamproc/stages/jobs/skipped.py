"""Taking back the partition writes of a skipped event, since a rebuild keeps those tables."""

from streamproc.config.settings import Limits
from streamproc.model.messages import Admitted
from streamproc.model.records import BadRecord
from streamproc.stages.jobs.cleared_partitions import cleared_by, clearings_in
from streamproc.stages.jobs.inference import claims_of
from streamproc.stages.jobs.ranking import run_info_of
from streamproc.stages.jobs.usage import UsageCollector
from streamproc.stages.jobs.written_partitions import written_by
from streamproc.state.keys import text_key


def undo_writes(skipped: Admitted, usage: UsageCollector, limits: Limits) -> None:
    report = skipped.report
    run_info = run_info_of(skipped)
    clearings = clearings_in(report)
    try:
        claims = claims_of(report.job_namespace, report.job_name, report.facts, limits)
    except BadRecord:
        return  # it was refused, and wrote nothing
    written = written_by(claims, report.partitions, report.schedule_window, clearings)
    run = run_info.rank if report.phase == "whole" else text_key(report.run_id)
    usage.add_writes(written, skipped.claimant + run, undone=True)
    cleared = cleared_by(clearings, report.partitions, report.schedule_window)
    usage.add_clearings(cleared, skipped.claimant + run, undone=True)
