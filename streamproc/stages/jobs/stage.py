"""The jobs stage: gather each run, and send the claims of each job's newest run on each target."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from streamproc.config.rules import JobRules
from streamproc.config.settings import Config
from streamproc.model.messages import (
    Admitted,
    GraphMessage,
    JobsMessage,
    Linked,
    Moved,
    Ranked,
    Replaced,
    Skipped,
)
from streamproc.model.records import DeadLetter
from streamproc.model.reports import Report, Symlink
from streamproc.stages.contract import Output
from streamproc.stages.jobs.descriptions import descriptions_in, release_old
from streamproc.stages.jobs.directory import Directory
from streamproc.stages.jobs.expiry import Expiry
from streamproc.stages.jobs.inference import ClaimCache
from streamproc.stages.jobs.markers import marker_of
from streamproc.stages.jobs.observed_days import observed_in
from streamproc.stages.jobs.pass_through import dataset_facts_in, symlinks_in
from streamproc.stages.jobs.past_runs import add_single_events
from streamproc.stages.jobs.ranked_records import forget_deletes, records_in_order
from streamproc.stages.jobs.rebuild import continue_rebuild
from streamproc.stages.jobs.repeats import Repeats, repeats_in
from streamproc.stages.jobs.retirements import retirement_messages, split_retirements
from streamproc.stages.jobs.run_history import RunHistory
from streamproc.stages.jobs.run_limits import refusal
from streamproc.stages.jobs.runs import RUNS, Runs
from streamproc.stages.jobs.saved import events_of_run
from streamproc.stages.jobs.schemas import SchemaCollector
from streamproc.stages.jobs.scrub import JobsScrub, scrubbed_input, scrubbed_output
from streamproc.stages.jobs.single_event_runs import SingleEventRuns
from streamproc.stages.jobs.skipped import undo_writes
from streamproc.stages.jobs.slots import SLOTS, Slots
from streamproc.stages.jobs.times_ahead import TimesAhead
from streamproc.stages.jobs.trouble_index import TroubleIndex
from streamproc.stages.jobs.upserts import Upserts
from streamproc.stages.jobs.usage import UsageCollector
from streamproc.stages.remembered_settings import RememberedSettings
from streamproc.stages.scrub import storing_again
from streamproc.state.tables import State, Table

_FORGOTTEN_PER_BATCH = 1_000

JOB_RULES = Table("job-rules", JobRules, large=True, on_rebuild="keep", partition_by="copy")
"""One row: the `[jobs]` rules that the lane last worked with.

A rebuild keeps them, because they are how a command notices that its --config was left out.
"""


def stored_job_rules(state: State) -> JobRules:
    return state[JOB_RULES].get(b"") or JobRules()


class JobsStage:
    """Turns reports into changes of claims, and into facts about datasets.

    Most runs repeat an earlier one, and this is the first stage that may treat them as reruns. It
    is not safe to drop a run earlier because its lineage has been seen: if a job reads A, then B,
    then A again, the third run is what brings A back. Even a run that repeats the current claim
    raises its rank, above a different run that may still arrive late. So a rerun is made cheap, and
    is not dropped: its claims come from a cache, it shares its work with the batch's other reruns,
    and the graph gets only a small `Touched`.
    """

    def __init__(
        self, config: Config, *, owns: Callable[[bytes], bool] = lambda _: True, scrubs: bool = True
    ) -> None:
        """`owns` says whether a claimant is this lane's. Unless it `scrubs`, old rows stay."""
        self._owns = owns
        self._scrubs = scrubs
        self._config = config
        self._settings = RememberedSettings(config)
        self._cache = ClaimCache(config.limits)
        self._usage = UsageCollector(config.limits.names_ms)
        self._schemas = SchemaCollector()
        self._troubles = TroubleIndex(config)

    def process(
        self, batch: Sequence[JobsMessage], state: State, now_ms: int
    ) -> Output[GraphMessage]:
        output: Output[GraphMessage] = Output()
        batch, retiring = split_retirements(batch)
        self._settings.apply(state, now_ms)
        if stored_job_rules(state) != self._config.jobs:
            state[JOB_RULES].put(b"", self._config.jobs)
        self._usage.begin_batch(state, now_ms)
        work = _Batch(self._config, state, self._cache, self._usage, now_ms)
        ranked = (each for each in batch if isinstance(each, Ranked))
        output.forwarded = records_in_order(state, ranked, now_ms)

        # 1. In state of format 1 or 2, take out what has credentials, and add it to the batch.
        scrub = JobsScrub(state, work.slots, work.runs, has_input=bool(batch))
        # What is taken out or restored does not say what started its job, so it makes no entry.
        work.directory.add(map(scrubbed_input, batch) if scrub.is_under_way else batch)
        if scrub.is_under_way:
            taken = work.continue_pass(scrub) if self._scrubs else []
            batch = self._own([*taken, *map(scrubbed_input, batch)], output)
        work.add_moved(batch)

        # 2. The limit on forgetting grows with the batch, so that it keeps up with any load.
        more = work.forget(_FORGOTTEN_PER_BATCH + len(batch), keeps_runs=scrub.is_under_way)

        # 3. A rebuild ends by restoring what was not read again. Its runs come back as events.
        restored = continue_rebuild(state, batch, work.slots)
        output.more = more or scrub.is_under_way or restored.more

        # 4. Put the claims of each changed run in their slots, and tell the graph.
        work.add([*batch, *restored.events])
        output.dead_letters += work.dead_letters()
        output.messages += retirement_messages(state, retiring, batch, work.history)
        output.messages += work.flush(restored.symlinks, self._config.jobs)
        output.messages += self._schemas.schemas_in(work.reports)
        held_until_ms = now_ms - self._config.limits.names_ms // 2
        released, more = release_old(state, held_until_ms, _FORGOTTEN_PER_BATCH + len(batch))
        described = [*released, *descriptions_in(work.repeats, work.replaced, state, now_ms)]
        output.messages += work.directory.take_owners(described)
        output.more |= more
        output.messages += self._troubles.add(state, work.history, now_ms)
        output.more |= self._troubles.review(state, now_ms)
        if scrub.is_under_way:
            output.messages = scrubbed_output(output.messages)
        if scrub.has_ended:
            output.messages += scrub.finish(work.expiry)

        # 5. Pass barriers on last, since each says that all before it has been sent.
        output.messages += restored.barriers
        return output

    def _own(self, messages: list[JobsMessage], output: Output[GraphMessage]) -> list[JobsMessage]:
        """Reroute the messages whose clean claimant is another lane's, and return the rest."""
        own: list[JobsMessage] = []
        for each in messages:
            if isinstance(each, Admitted | Moved) and not self._owns(each.claimant):
                output.rerouted.append(each)
            else:
                own.append(each)
        return own


class _Batch:
    """The steps of one batch, over the parts that collect its changes."""

    def __init__(
        self, config: Config, state: State, cache: ClaimCache, usage: UsageCollector, now_ms: int
    ) -> None:
        self._limits = config.limits
        self._state = state
        self._usage = usage
        self._now_ms = now_ms
        self.expiry = Expiry(config.expiry_ms, state, now_ms)
        self.slots = Slots(state, self.expiry, now_ms)
        self.history = RunHistory(state, config.limits.history.ms, now_ms)
        self.directory = Directory(state, config.limits.history.ms, now_ms)
        self.runs = Runs(state, self.slots, cache, usage, self.history, now_ms)
        self._single_event_runs = SingleEventRuns(self.slots, cache, usage, self.history)
        self._upserts = Upserts(state, self.slots, self._single_event_runs, now_ms)
        self._times = TimesAhead(state, self.slots, now_ms)
        self.repeats: list[Repeats] = []
        self.replaced: list[Replaced] = []
        self.reports: list[list[Report]] = []
        """All of the batch's, in groups as those of `Repeats`."""

    def continue_pass(self, scrub: JobsScrub) -> list[Admitted | Moved]:
        """Times are corrected last, when every run that is left has clean names."""
        correct_times = (RUNS, self.runs.time_corrector(self._times))
        sight = (SLOTS, self.slots.revisit)
        return scrub.continue_pass(storing_again(self._state, JOB_RULES), correct_times, sight)

    def add_moved(self, batch: Sequence[JobsMessage]) -> None:
        for moved in batch:
            if isinstance(moved, Moved):
                self.slots.add_final(moved.claimant, moved.target, [moved.run_info], moved.claim)

    def forget(self, limit: int, *, keeps_runs: bool) -> bool:
        """Forget old runs and ranks, and find the slots that may have expired. True for more."""
        until_ms = self._now_ms - self._limits.run_memory.ms
        longer_ms = self._limits.reads.ms - self._limits.run_memory.ms
        left = [
            not keeps_runs and self.runs.forget(until_ms, limit, longer_ms),
            self.history.forget(limit),
            self.directory.forget(limit),
            self._upserts.forget(until_ms, limit),
            forget_deletes(self._state, until_ms, limit),
            self.slots.check_expiry(limit),
            self._times.forget(until_ms, limit),
            self._usage.input_uses.forget(until_ms, limit),
        ]
        return any(left)

    def add(self, batch: Sequence[JobsMessage]) -> None:
        """Add each event to its run, and then apply the upserts."""
        admitted: list[Admitted] = []
        for each in batch:
            if isinstance(each, Admitted):
                admitted.append(each)
            elif isinstance(each, Replaced):
                self.replaced.append(each)
            elif isinstance(each, Skipped) and isinstance(each.message, Admitted):
                undo_writes(each.message, self._usage, self._limits)
                self.runs.skip(each.message)

        self.repeats = repeats_in(admitted, self._times.run_infos(admitted))
        for repeats in self.repeats:
            self._add_repeats(repeats)
        self.runs.flush()
        self.history.flush()
        self._upserts.apply(self.replaced)
        self.reports = [repeats.reports for repeats in self.repeats]
        self.reports += ([report] for report in self.runs.joined)
        self.reports += ([report] for upsert in self.replaced for report in upsert.reports)

    def _add_repeats(self, repeats: Repeats) -> None:
        claimant, first = repeats.claimant, repeats.first
        if first.phase == "whole":
            self._single_event_runs.add(repeats)
            for facet in first.withdraws:
                target, marker = marker_of(first, facet)
                self.slots.add_final(claimant, target, repeats.run_infos, marker)
            return
        self.runs.add(repeats)
        if not first.run_id:  # nothing ties such an event to another
            add_single_events(self.history, repeats, {})

    def dead_letters(self) -> Iterator[DeadLetter]:
        for key, (run, error) in self.runs.refused.items():
            events = events_of_run(self._state, key, run)
            yield refusal(events, events[-1].report, error)
        yield from self._single_event_runs.dead_letters

    def flush(self, restored: set[Symlink], rules: JobRules) -> list[GraphMessage]:
        """Symlinks go first, so that a claim resolves to its table at once."""
        for reports in self.reports:
            self._usage.input_uses.add_events(reports)
        firsts = [reports[0] for reports in self.reports]
        return [
            *map(Linked, sorted(symlinks_in(firsts) | self.runs.symlinks | restored)),
            *self.slots.flush(rules),
            *self._usage.flush(),
            *dataset_facts_in(firsts),
            *observed_in(chain.from_iterable(self.reports), self._now_ms),
        ]
