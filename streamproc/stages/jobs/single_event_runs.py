"""Events that are a run by themselves: nothing is gathered, and nothing can fail later."""

from streamproc.model.messages import Stamp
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

    def settle(self, owner: bytes, report: Report, stamp: Stamp) -> bool:
        """Says whether it claims anything."""
        claims = self._cache.of_report(report)
        for target, claim in claims.items():
            own = with_partitions(stamp, target, report.partitions)
            self._slots.settle(owner, target, own, claim)
        run = (report.job_namespace, report.job_name, (report.facts.digest,))
        self._sightings.note(run, lambda: report.facts, claims, stamp, report.lists_columns)
        if not stamp.ongoing and (
            written := written_by(claims, stamp, report.partitions, report.slot)
        ):
            self._sightings.note_writes(written, owner + stamp.rank, stamp.time_us)
        if report.defines_view:
            self._sightings.note_views(claims)
        return bool(claims)
