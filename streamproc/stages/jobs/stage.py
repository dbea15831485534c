"""The jobs stage: gather each run, and send the claims of each job's newest run on each target."""

from collections.abc import Callable, Sequence

from streamproc.config.rules import JobRules, matches
from streamproc.config.settings import Config
from streamproc.model.messages import (
    Admitted,
    GraphMessage,
    JobsMessage,
    Linked,
    Moved,
    Replaced,
    Skipped,
)
from streamproc.stages.contract import Output
from streamproc.stages.jobs.expiry import Expiry
from streamproc.stages.jobs.inference import ClaimCache
from streamproc.stages.jobs.observed_days import observed_in
from streamproc.stages.jobs.pass_through import dataset_facts_in, symlinks_in
from streamproc.stages.jobs.rebuild import continue_rebuild
from streamproc.stages.jobs.run_limits import refusal
from streamproc.stages.jobs.runs import Runs
from streamproc.stages.jobs.saved import events_of_run
from streamproc.stages.jobs.scrub import JobsScrub, scrubbed_input, scrubbed_output
from streamproc.stages.jobs.single_event_runs import SingleEventRuns
from streamproc.stages.jobs.skipped import undo_writes
from streamproc.stages.jobs.slots import Slots
from streamproc.stages.jobs.times_ahead import TimesAhead
from streamproc.stages.jobs.upserts import Upserts
from streamproc.stages.jobs.usage import UsageCollector
from streamproc.stages.remembered_settings import RememberedSettings
from streamproc.stages.scrub import storing_again
from streamproc.state.keys import text_parts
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
    is not dropped: its claims come from a cache, and the graph gets only a small `Touched`.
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

    def process(
        self, batch: Sequence[JobsMessage], state: State, now_ms: int
    ) -> Output[GraphMessage]:
        output: Output[GraphMessage] = Output()
        self._settings.apply(state, now_ms)
        if stored_job_rules(state) != self._config.jobs:
            state[JOB_RULES].put(b"", self._config.jobs)
        self._usage.begin_batch(now_ms)
        expiry = Expiry(self._config, state, now_ms)
        slots = Slots(state, expiry, now_ms)
        runs = Runs(state, slots, self._cache, self._usage, now_ms)
        single_event_runs = SingleEventRuns(slots, self._cache, self._usage)
        upserts = Upserts(state, slots, single_event_runs, now_ms)
        times = TimesAhead(state, slots, now_ms)

        # 0. In state of format 1 or 2, take out what has credentials, and add it to the batch.
        scrub = JobsScrub(state, slots, runs, has_input=bool(batch))
        if scrub.is_under_way:
            taken = scrub.continue_pass(storing_again(state, JOB_RULES)) if self._scrubs else []
            clean, batch = [*taken, *map(scrubbed_input, batch)], []
            for each in clean:
                if isinstance(each, Admitted | Moved) and not self._owns(each.claimant):
                    output.rerouted.append(each)
                else:
                    batch.append(each)
        for moved in batch:
            if isinstance(moved, Moved):
                slots.add_final(moved.claimant, moved.target, moved.run_info, moved.claim)

        # 1. Forget old runs and ranks, and find the slots that may have expired. The limit grows
        # with the batch, so that this keeps up with any load.
        limits = self._config.limits
        until_ms = now_ms - limits.run_memory.ms
        limit = _FORGOTTEN_PER_BATCH + len(batch)
        longer_ms = limits.reads.ms - limits.run_memory.ms
        runs_left = scrub.is_under_way or runs.forget(until_ms, limit, longer_ms)
        ranks_left = upserts.forget(until_ms, limit)
        slots_left = slots.check_expiry(limit)
        times_left = times.forget(until_ms, limit)
        uses_left = self._usage.input_uses.forget(state, until_ms, limit)
        unchecked = scrub.is_under_way or runs.correct_stored_times(times, limit)
        output.more = runs_left or ranks_left or slots_left or uses_left or times_left or unchecked

        # A rebuild ends by restoring what was not read again. Its runs come back as events.
        restored = continue_rebuild(state, batch, slots)
        output.more = output.more or restored.more
        for message in batch:
            if isinstance(message, Skipped) and isinstance(message.message, Admitted):
                undo_writes(message.message, self._usage, limits)

        # 2. Add each event to its run. Then put the claims of each changed run in their slots.
        admitted = [message for message in batch if isinstance(message, Admitted)]
        admitted += restored.events
        for message, run_info in zip(admitted, times.run_infos(admitted), strict=True):
            if message.report.phase == "whole":
                single_event_runs.add(message, message.report, run_info)
            else:
                runs.add(message, run_info)
        runs.flush()

        # 3. Apply the upserts, each of which replaces all the claims of its claimant.
        replaced = [message for message in batch if isinstance(message, Replaced)]
        upserts.apply(replaced)
        for key, (run, error) in runs.refused.items():
            events = events_of_run(state, key, run)
            output.dead_letters.append(refusal(events, events[-1].report, error))
        output.dead_letters += single_event_runs.dead_letters

        # 4. Tell the graph. Symlinks go first, so that a claim resolves to its table at once.
        reports = [message.report for message in admitted]
        for upsert in replaced:
            reports += upsert.reports
        symlinks = symlinks_in(reports) | runs.symlinks | restored.symlinks
        output.messages += [Linked(symlink) for symlink in sorted(symlinks)]
        output.messages += slots.flush(self._replaces_whole)
        output.messages += self._usage.flush()
        self._usage.input_uses.add_events(reports)
        output.messages += self._usage.input_uses.flush(state)
        output.messages += dataset_facts_in(reports)
        output.messages += observed_in(reports, now_ms)

        if scrub.is_under_way:
            output.messages = scrubbed_output(output.messages)
        if scrub.has_ended:
            output.messages += scrub.finish(expiry)

        # 5. Pass barriers on last, since each says that all before it has been sent.
        output.messages += restored.barriers
        return output

    def _replaces_whole(self, claimant: bytes) -> bool:
        """Whether `jobs.replace_whole` applies: the newest run then replaces all other targets."""
        patterns = self._config.jobs.replace_whole
        if not patterns:
            return False
        kind, namespace, name = text_parts(claimant)
        return kind == "job" and any(matches(pattern, namespace, name) for pattern in patterns)
