"""Events that are a run by themselves, such as a Hive record: their claims are final at once."""

from streamproc.model.claims import in_part
from streamproc.model.messages import Admitted, RunInfo
from streamproc.model.records import BadRecord, DeadLetter
from streamproc.model.reports import Report
from streamproc.stages.jobs.cleared_partitions import cleared_by
from streamproc.stages.jobs.inference import ClaimCache, Claims
from streamproc.stages.jobs.past_runs import add_single_event
from streamproc.stages.jobs.run_history import RunHistory
from streamproc.stages.jobs.run_limits import refusal
from streamproc.stages.jobs.slots import Slots
from streamproc.stages.jobs.usage import UsageCollector
from streamproc.stages.jobs.written_partitions import with_partitions, written_by
from streamproc.stages.parsed_events import ParsedEvent


class SingleEventRuns:
    """Puts the claims of such events in their slots. None can fail later, so none is remembered."""

    def __init__(
        self, slots: Slots, cache: ClaimCache, usage: UsageCollector, history: RunHistory
    ) -> None:
        self._history = history
        self._slots = slots
        self._cache = cache
        self._usage = usage
        self.dead_letters: list[DeadLetter] = []
        """One for each run that is over a limit."""

    def add(self, event: ParsedEvent, report: Report, run_info: RunInfo) -> bool:
        """Returns whether the report makes any claim, or would under a higher limit."""
        claimant, facts, is_refused = event.claimant, report.facts, False
        facts_key = (report.job_namespace, report.job_name, (facts.digest,))
        try:
            claims = self._cache.claims(facts_key, lambda: facts)
        except BadRecord as error:
            claims, is_refused = {}, True
            self.dead_letters.append(refusal([event], report, error))
        for target, claim in claims.items():
            target_run_info = with_partitions(run_info, target, report.partitions)
            self._slots.add_final(
                claimant,
                in_part(target, report.pipeline),
                target_run_info,
                claim,
            )

        if isinstance(event, Admitted):  # an upsert is a state, and no run
            add_single_event(self._history, claimant, report, run_info, claims)
        self._usage.add_run(
            facts_key, lambda: facts, claims, run_info, lists_columns=report.lists_columns
        )
        if not run_info.ongoing:
            self._add_writes(claimant + run_info.rank, report, run_info, claims)
        if report.defines_view:
            self._usage.add_views(claims)
        return bool(claims) or is_refused

    def _add_writes(self, key: bytes, report: Report, run_info: RunInfo, claims: Claims) -> None:
        times = (run_info.time_us, run_info.started_us)
        clearings = self._usage.clearings_in(report)
        if written := written_by(claims, report.partitions, report.schedule_window, clearings):
            self._usage.add_writes(written, key, *times)
        if clearings:
            cleared = cleared_by(clearings, report.partitions, report.schedule_window)
            self._usage.add_clearings(cleared, key, *times)
