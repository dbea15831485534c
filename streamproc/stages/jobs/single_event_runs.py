"""Events that are a run by themselves: nothing is gathered, and nothing can fail later."""

from streamproc.model.messages import RunInfo
from streamproc.model.reports import Report
from streamproc.stages.jobs.inference import ClaimCache
from streamproc.stages.jobs.ranking import with_partitions, written_by
from streamproc.stages.jobs.slots import Slots
from streamproc.stages.jobs.usage import Sightings


class WholeRuns:
    def __init__(self, slots: Slots, cache: ClaimCache, sightings: Sightings) -> None:
        self._slots = slots
        self._cache = cache
        self._sightings = sightings

    def settle(self, claimant: bytes, report: Report, run_info: RunInfo) -> bool:
        """Says whether it claims anything."""
        claims = self._cache.of_report(report)
        for target, claim in claims.items():
            own = with_partitions(run_info, target, report.partitions)
            self._slots.settle(claimant, target, own, claim)
        run = (report.job_namespace, report.job_name, (report.facts.digest,))
        self._sightings.note(run, lambda: report.facts, claims, run_info, report.lists_columns)
        if not run_info.ongoing and (
            written := written_by(claims, run_info, report.partitions, report.slot)
        ):
            self._sightings.note_writes(written, claimant + run_info.rank, run_info.time_us)
        if report.defines_view:
            self._sightings.note_views(claims)
        return bool(claims)
