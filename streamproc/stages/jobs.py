"""The jobs stage: gather each run, and let a job's newest run speak for each target."""

from collections.abc import Sequence

from streamproc.config.settings import Config
from streamproc.model.messages import Admitted, GraphMessage, JobsMessage, Linked
from streamproc.stages.inference import ClaimCache, lasting_symlinks
from streamproc.stages.runs import Runs, stamp_of
from streamproc.stages.slots import Slots
from streamproc.stages.stage import Output
from streamproc.state.tables import State

_FORGOTTEN_PER_BATCH = 1_000


class Jobs:
    def __init__(self, config: Config) -> None:
        self._run_memory_ms = config.limits.run_memory.ms
        self._cache = ClaimCache()

    def process(
        self, batch: Sequence[JobsMessage], state: State, now_ms: int
    ) -> Output[GraphMessage]:
        output: Output[GraphMessage] = Output()
        slots = Slots(state)
        runs = Runs(state, slots, now_ms)
        # The limit grows with the batch, so that forgetting keeps up with any load.
        output.more = runs.forget(now_ms - self._run_memory_ms, _FORGOTTEN_PER_BATCH + len(batch))
        for message in batch:
            if message.report.phase == "whole":
                self._settle(message, slots)
            else:
                runs.add(message)
        runs.flush(self._cache)

        distinct = {message.report.facts.digest: message.report.facts for message in batch}
        symlinks = {link for facts in distinct.values() for link in lasting_symlinks(facts)}
        output.messages = [*map(Linked, sorted(symlinks)), *slots.flush()]
        return output

    def _settle(self, message: Admitted, slots: Slots) -> None:
        report, facts = message.report, message.report.facts
        claims = self._cache.claims(
            report.job_namespace, report.job_name, (facts.digest,), lambda: facts
        )
        stamp = stamp_of(message)
        for target, claim in claims.items():
            slots.settle(message.owner, target, stamp, claim)
