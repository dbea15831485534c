"""The jobs stage: gather each run, and let a job's newest run speak for each target."""

from collections.abc import Sequence

from streamproc.config.rules import JobRules, matches
from streamproc.config.settings import Config
from streamproc.model.messages import Admitted, Barrier, GraphMessage, JobsMessage, Linked, Replaced
from streamproc.stages.contract import Output
from streamproc.stages.jobs.expiry import Expiry
from streamproc.stages.jobs.inference import ClaimCache, lasting_symlinks
from streamproc.stages.jobs.ranking import run_info_of
from streamproc.stages.jobs.runs import Runs
from streamproc.stages.jobs.single_event_runs import WholeRuns
from streamproc.stages.jobs.slots import Slots
from streamproc.stages.jobs.upserts import Replacements
from streamproc.stages.jobs.usage import Sightings
from streamproc.state.keys import text_parts
from streamproc.state.tables import State, Table

_FORGOTTEN_PER_BATCH = 1_000

JOB_RULES = Table("job-rules", JobRules, large=True, on_rebuild="keep", partition_by="copy")
"""A rebuild keeps the rules, since they stop a run that has forgotten its --config."""


def stored_job_rules(state: State) -> JobRules:
    """Those that the lane last worked with."""
    return state[JOB_RULES].get(b"") or JobRules()


class JobsStage:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._cache = ClaimCache()
        self._sightings = Sightings(config.limits.names_ms)

    def process(
        self, batch: Sequence[JobsMessage], state: State, now_ms: int
    ) -> Output[GraphMessage]:
        output: Output[GraphMessage] = Output()
        if stored_job_rules(state) != self._config.jobs:
            state[JOB_RULES].put(b"", self._config.jobs)
        slots = Slots(state, Expiry(self._config, state, now_ms), now_ms)
        runs = Runs(state, slots, now_ms)
        self._sightings.begin(now_ms)
        whole = WholeRuns(slots, self._cache, self._sightings)
        replacements = Replacements(state, slots, whole, now_ms)
        # The limit grows with the batch, so that forgetting keeps up with any load.
        until_ms, limit = (
            now_ms - self._config.limits.run_memory.ms,
            _FORGOTTEN_PER_BATCH + len(batch),
        )
        output.more = (
            runs.forget(until_ms, limit)
            | replacements.forget(until_ms, limit)
            | slots.look_at_due(limit)
        )

        admitted = [message for message in batch if isinstance(message, Admitted)]
        replaced = [message for message in batch if isinstance(message, Replaced)]
        for message in admitted:
            if message.report.phase == "whole":
                whole.settle(message.claimant, message.report, run_info_of(message))
            else:
                runs.add(message)
        runs.flush(self._cache, self._sightings)
        replacements.apply(replaced)

        reports = [m.report for m in admitted] + [r for m in replaced for r in m.reports]
        distinct = {report.facts.digest: report.facts for report in reports}
        symlinks = runs.symlinks.union(
            *(lasting_symlinks(facts, facts.mounts) for facts in distinct.values())
        )
        output.messages = [*map(Linked, sorted(symlinks)), *slots.flush(self._replaces_whole)]
        output.messages += self._sightings.flush()
        output.messages += [message for message in batch if isinstance(message, Barrier)]
        return output

    def _replaces_whole(self, claimant: bytes) -> bool:
        if not (patterns := self._config.jobs.replace_whole):
            return False
        kind, namespace, name = text_parts(claimant)
        return kind == "job" and any(matches(pattern, namespace, name) for pattern in patterns)
