"""Events that are a run by themselves, such as a Hive record: their claims are final at once."""

from streamproc.model.claims import in_part
from streamproc.model.messages import Admitted, RunInfo
from streamproc.model.records import BadRecord, DeadLetter
from streamproc.model.reports import Report
from streamproc.stages.jobs.cleared_partitions import cleared_by
from streamproc.stages.jobs.inference import ClaimCache, Claims
from streamproc.stages.jobs.past_runs import add_single_events
from streamproc.stages.jobs.ranking import is_ongoing
from streamproc.stages.jobs.repeats import Repeats
from streamproc.stages.jobs.run_history import RunHistory
from streamproc.stages.jobs.run_limits import refusal
from streamproc.stages.jobs.slots import Slots
from streamproc.stages.jobs.usage import UsageCollector
from streamproc.stages.jobs.written_partitions import with_partitions, written_by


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

    def add(self, repeats: Repeats) -> bool:
        """Returns whether the reports make any claim, or would under a higher limit."""
        claimant, first, is_refused = repeats.claimant, repeats.first, False
        facts = first.facts
        facts_key = (first.job_namespace, first.job_name, (facts.digest,))
        try:
            claims = self._cache.claims(facts_key, lambda: facts)
        except BadRecord as error:
            claims, is_refused = {}, True
            for message, report in zip(repeats.messages, repeats.reports, strict=True):
                self.dead_letters.append(refusal([message], report, error))
        runs = list(zip(repeats.reports, repeats.run_infos, strict=True))
        for target, claim in claims.items():
            run_infos = [
                with_partitions(run_info, target, report.partitions)
                if report.partitions
                else run_info
                for report, run_info in runs
            ]
            self._slots.add_final(claimant, in_part(target, first.pipeline), run_infos, claim)

        if isinstance(repeats.messages[0], Admitted):  # an upsert is a state, and no run
            add_single_events(self._history, repeats, claims)
        self._usage.add_runs(
            facts_key, lambda: facts, claims, repeats.run_infos, lists_columns=first.lists_columns
        )
        if not is_ongoing(first):
            self._add_writes(claimant, runs, claims)
        if first.defines_view:
            self._usage.add_views(claims)
        return bool(claims) or is_refused

    def _add_writes(
        self, claimant: bytes, runs: list[tuple[Report, RunInfo]], claims: Claims
    ) -> None:
        usage, removed, clearings = self._usage, None, []
        for report, run in runs:
            partitions, window = report.partitions, report.schedule_window
            if report.removed != removed:
                removed, clearings = report.removed, usage.clearings_in(report)
            if partitions or window:
                written = written_by(claims, partitions, window, clearings)
                usage.add_writes(written, claimant + run.rank, run.time_us, run.started_us)
            if clearings:
                cleared = cleared_by(clearings, partitions, window)
                usage.add_clearings(cleared, claimant + run.rank, run.time_us, run.started_us)
