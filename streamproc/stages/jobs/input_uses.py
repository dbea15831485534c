"""Each use of an input by any run, whatever the run's outcome, rank or target.

An edge has only the inputs of a job's newest completed run. These facts keep all the others, so
that `check` does not call them unused.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from streamproc.model.dataset_facts import DAYS_KEPT, Used, UseKind
from streamproc.model.datasets import WHOLE_TABLE, Job, Ref
from streamproc.model.digests import digest_of
from streamproc.model.messages import RunInfo
from streamproc.model.reports import Facts, Report
from streamproc.model.times import day_of
from streamproc.stages.jobs.inference import Claims, FactsKey, RunNames
from streamproc.stages.jobs.ranking import plausible_time_us
from streamproc.state.keys import text_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

_SENT = Table("uses-sent", list[int], on_rebuild="clear", partition_by="claimant")
"""By job, kind and facts: the latest days that were sent, so that a rerun that day sends none."""

_SENT_BY_AGE = TimerQueue("uses-sent-by-age", bytes, on_rebuild="clear", partition_by="claimant")
"""The key of each of those rows, at the time when it was made."""

_Inputs = Iterable[tuple[Job, Ref, tuple[str, ...] | None, bool]]
"""Each input with its job, the columns that were used, and whether it feeds only itself."""


class _Runs:
    """One batch's runs of one job that have equal facts."""

    def __init__(self, inputs: Callable[[], _Inputs], run_id: str) -> None:
        self.inputs = inputs
        self.run_id = run_id
        self.days: set[int] = set()


class InputUses:
    """Collects the uses of one batch. Inputs are worked out only for a day that is new."""

    def __init__(self, now_ms: int) -> None:
        self._now_ms = now_ms
        self._runs: dict[tuple[FactsKey, UseKind], _Runs] = {}

    def add_run(self, facts_key: FactsKey, claims: Claims, run_info: RunInfo) -> None:
        """Add a run that makes claims, whether or not they win their slots."""
        if claims:
            kind: UseKind = "streaming" if run_info.ongoing else "completed"
            inputs = partial(_claimed_inputs, claims)
            self._add(facts_key, kind, inputs, run_info.time_us, run_info.run_id)

    def add_events(self, reports: Iterable[Report]) -> None:
        """Add what each event says by itself, since its run may never make claims."""
        for report in reports:
            if report.phase != "whole" and (report.facts.mentions or report.facts.declared):
                facts_key = (report.job_namespace, report.job_name, (report.facts.digest,))
                kind: UseKind = "failed" if report.phase == "failed" else "started"
                inputs = partial(_mentioned_inputs, *facts_key[:2], report.facts)
                self._add(facts_key, kind, inputs, plausible_time_us(report), "")

    def flush(self, state: State) -> Iterator[Used]:
        for ((namespace, name, digests), kind), runs in self._runs.items():
            key = text_key("job", namespace, name) + kind.encode() + _combined(digests)
            sent = state[_SENT].get(key)
            days = tuple(sorted(runs.days.difference(sent or ()))[-DAYS_KEPT:])
            if not days:
                continue
            if sent is None:
                _SENT_BY_AGE.add(state, self._now_ms, key, key)
            state[_SENT].put(key, sorted({*(sent or ()), *days})[-DAYS_KEPT:])
            for job, source, columns, feeds_itself in runs.inputs():
                yield Used(source, job, kind, columns, days, feeds_itself, runs.run_id)

    def _add(
        self,
        facts_key: FactsKey,
        kind: UseKind,
        inputs: Callable[[], _Inputs],
        time_us: int | None,
        run_id: str,
    ) -> None:
        runs = self._runs.get((facts_key, kind))
        if runs is None:
            runs = self._runs[facts_key, kind] = _Runs(inputs, run_id)
        elif runs.run_id != run_id:
            runs.run_id = ""
        time_ms = self._now_ms if time_us is None else min(time_us // 1000, self._now_ms)
        runs.days.add(day_of(time_ms))


def forget_sent_uses(state: State, until_ms: int, limit: int) -> bool:
    """Forget what was first sent by then. True if more may be due."""
    due = _SENT_BY_AGE.take(state, until_ms, limit)
    for key in due:
        state[_SENT].delete(key)
    return len(due) == limit


def _combined(digests: tuple[bytes, ...]) -> bytes:
    return digests[0] if len(digests) == 1 else digest_of(digests)


class _Columns:
    """The columns that one run used of each input, over all its targets."""

    def __init__(self) -> None:
        self._named: dict[Ref, set[str]] = defaultdict(set)
        self._feeds_another: set[Ref] = set()

    def add(self, source: Ref, columns: Iterable[str], target: Ref | None) -> None:
        """With no columns, the run may have used any."""
        self._named[source].update(set(columns) or {WHOLE_TABLE})
        if source != target:
            self._feeds_another.add(source)

    def inputs(self, job: Job) -> _Inputs:
        for source, columns in self._named.items():
            feeds_itself = source not in self._feeds_another
            named = columns - {WHOLE_TABLE, "*"}
            if named:
                yield job, source, tuple(sorted(named)), feeds_itself
            if named != columns:
                yield job, source, None, feeds_itself


def _claimed_inputs(claims: Claims) -> _Inputs:
    used = _Columns()
    for claim in claims.values():
        for each in claim.inputs:
            columns = [link.source for link in each.links]
            # A column that the lineage leaves out may come from its namesake in any input.
            used.add(each.source, columns and [*columns, *claim.unexplained], claim.target)
    return used.inputs(next(iter(claims.values())).job)


def _mentioned_inputs(job_namespace: str, job_name: str, facts: Facts) -> _Inputs:
    """Unlike claims, this never pairs every input with every output, and needs no output."""
    job = Job(job_namespace, job_name, facts.engine)
    names = RunNames(job, facts)
    outputs = [mention for mention in facts.mentions if mention.written]
    lineages = [(each.target, each.inputs) for each in facts.declared or ()]
    lineages += [(each.dataset, each.column_lineage or ()) for each in outputs]

    used = _Columns()
    attributed = set()
    for target, inputs in lineages:
        for each in inputs:
            columns = [link.source for link in each.links]
            used.add(names.ref(each.source), columns, names.ref(target))
            attributed |= names.all_names(each.source)
    all_attributed = bool(facts.declared) or all(each.column_lineage for each in outputs)
    only_target = names.ref(outputs[0].dataset) if len(outputs) == 1 else None
    for mention in facts.mentions:
        is_explained = all_attributed and attributed & names.all_names(mention.dataset)
        if mention.read and not is_explained:
            used.add(names.ref(mention.dataset), (), only_target)
    return used.inputs(job)
