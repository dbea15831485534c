"""Each use of an input by any run, whatever the run's outcome, rank or target.

An edge has only the inputs of a job's newest completed run. These facts keep all the others, so
that `check` does not call them unused.

Runs of one job with equal facts are a group. Its inputs are sent for its first two days, and each
later day is one small message, however many inputs it has. Each period starts afresh, so
that the graph still has every group that a message names.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any

from msgspec import Struct

from streamproc.model.claims import omits_row_columns
from streamproc.model.dataset_facts import DAYS_KEPT, Used, UseKind
from streamproc.model.datasets import WHOLE_TABLE, Job, Ref
from streamproc.model.digests import digest_of
from streamproc.model.messages import RunInfo, UsedAgain
from streamproc.model.reports import Facts, Report
from streamproc.model.schemas import RunStatement
from streamproc.model.times import DAY_MS, day_of
from streamproc.stages.jobs.column_sources import with_true_sources
from streamproc.stages.jobs.inference import Claims, FactsKey, RunNames, gives_rows
from streamproc.stages.jobs.ranking import plausible_time_us
from streamproc.stages.sql_claims import columns_used
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

_DAYS_OF_A_GROUP = 2  # what ran on only one day may never repeat, and gets no rows for that

_SENT = Table("uses-sent", list[int], on_rebuild="clear", partition_by="claimant")
"""By job, group and period: the latest days that were sent, so that a rerun that day sends none."""

_SENT_BY_AGE = TimerQueue("uses-sent-by-age", bytes, on_rebuild="clear", partition_by="claimant")
"""The key of each of those rows, at the time when it was made, or at the end of its period."""

_Inputs = Iterable[tuple[Job, Ref, tuple[str, ...] | None, bool, RunStatement | None]]
"""Each input with its job, and its `columns`, `feeds_itself` and `statement` as in `Used`."""


class _Runs(Struct):
    """One batch's runs of one group."""

    inputs_of: Callable[[FactsKey, Any], _Inputs]
    source: Claims | Facts
    run_id: str
    days: set[int]


class InputUses:
    """Collects the uses of one batch. Inputs are worked out only where they must be sent."""

    def __init__(self, now_ms: int, period_ms: int) -> None:
        """`period_ms` must be no longer than `limits.reads`, for which the graph keeps a group."""
        self._now_ms = now_ms
        start_ms = now_ms - now_ms % max(period_ms, 1)
        self._period_end_ms = start_ms + period_ms
        self._period = number_key(start_ms) + number_key(self._period_end_ms)
        self._runs: dict[tuple[FactsKey, UseKind], _Runs] = {}

    def add_runs(self, facts_key: FactsKey, claims: Claims, run_infos: Sequence[RunInfo]) -> None:
        """Add runs that make claims, whether or not they win their slots."""
        if not claims:
            return
        for ongoing, some in groupby(run_infos, attrgetter("ongoing")):
            kind: UseKind = "streaming" if ongoing else "completed"
            runs = self._runs_of(facts_key, kind, _claimed_inputs, claims)
            for each in some:
                runs.run_id = each.run_id if not runs.days or runs.run_id == each.run_id else ""
                runs.days.add(self._day_of(each.time_us))

    def add_events(self, reports: Sequence[Report]) -> None:
        """Add what `Repeats.reports` say by themselves, since their runs may never make claims."""
        first = reports[0]
        facts = first.facts
        if first.phase != "whole" and (facts.mentions or facts.declared or facts.statements):
            facts_key = (first.job_namespace, first.job_name, (facts.digest,))
            kind: UseKind = "failed" if first.phase == "failed" else "started"
            runs = self._runs_of(facts_key, kind, _mentioned_inputs, facts)
            runs.days.update([self._day_of(plausible_time_us(each)) for each in reports])

    def flush(self, state: State) -> Iterator[Used | UsedAgain]:
        rows = state[_SENT]
        for (facts_key, kind), runs in self._runs.items():
            claimant, group = _keys_of(facts_key, kind)
            key = claimant + group + self._period
            sent = rows.get(key) or []
            if not (new := runs.days.difference(sent)):
                continue
            if not sent:
                _SENT_BY_AGE.add(state, self._now_ms, key, key)
            days = tuple(sorted(new)[-DAYS_KEPT:])
            rows.put(key, sorted([*sent, *days])[-DAYS_KEPT:])
            if len(sent) >= _DAYS_OF_A_GROUP:
                yield UsedAgain(group, days, runs.run_id)
                continue
            if len(sent) + len(days) < _DAYS_OF_A_GROUP:
                group = b""
            for job, source, columns, feeds_itself, sql in runs.inputs_of(facts_key, runs.source):
                yield Used(source, job, kind, columns, days, feeds_itself, runs.run_id, group, sql)

    def forget(self, state: State, until_ms: int, limit: int) -> bool:
        """Forget what was first sent by then, unless it has repeated. True if more may be due."""
        due = _SENT_BY_AGE.take(state, until_ms, limit)
        for key in due:
            if key.endswith(self._period) and len(state[_SENT].get(key) or ()) >= _DAYS_OF_A_GROUP:
                _SENT_BY_AGE.add(state, self._period_end_ms, key, key)
            else:
                state[_SENT].delete(key)
        return len(due) == limit

    def _runs_of(
        self,
        facts_key: FactsKey,
        kind: UseKind,
        inputs_of: Callable[[FactsKey, Any], _Inputs],
        source: Claims | Facts,
    ) -> _Runs:
        return self._runs.setdefault((facts_key, kind), _Runs(inputs_of, source, "", set()))

    def _day_of(self, time_us: int | None) -> int:
        if time_us is None or time_us > self._now_ms * 1000:
            return day_of(self._now_ms)
        return time_us // 1000 // DAY_MS


@lru_cache(maxsize=16_384)
def _keys_of(facts_key: FactsKey, kind: UseKind) -> tuple[bytes, bytes]:
    """The job as a claimant, and the digest of the group."""
    namespace, name, _ = facts_key
    return text_key("job", namespace, name), digest_of((facts_key, kind))


class _Columns:
    """The columns that one run used of each input, over all its targets."""

    def __init__(self) -> None:
        self._named: dict[Ref, set[str]] = defaultdict(set)
        self._feeds_another: set[Ref] = set()
        self._open: list[tuple[Ref, RunStatement]] = []

    def add(self, source: Ref, columns: Iterable[str], target: Ref | None) -> None:
        """With no columns, the run may have used any."""
        self._named[source].update(set(columns) or {WHOLE_TABLE})
        if source != target:
            self._feeds_another.add(source)

    def add_statement(self, each: RunStatement) -> None:
        target = each.statement.target and each.ref(each.statement.target)
        for source, (columns, is_open) in columns_used(each).items():
            self._named[source].update(columns)
            if is_open:
                self._open.append((source, each))
            if source != target:
                self._feeds_another.add(source)

    def inputs(self, job: Job) -> _Inputs:
        for source, columns in self._named.items():
            feeds_itself = source not in self._feeds_another
            named = columns - {WHOLE_TABLE, "*"}
            if named or not columns:  # SQL may be known to use no column
                yield job, source, tuple(sorted(named)), feeds_itself, None
            if named != columns:
                yield job, source, None, feeds_itself, None
        for source, each in self._open:
            yield job, source, None, source not in self._feeds_another, each


def _claimed_inputs(_: FactsKey, claims: Claims) -> _Inputs:
    used = _Columns()
    for claim in claims.values():
        reported = claim.inputs
        if sql := claim.sql:
            reported = sql.reported if sql.completes else ()
            for statement in sql.statements:
                used.add_statement(statement)
        may_use_any = claim.omits_row_columns
        for each in reported:
            columns = [] if may_use_any else [link.source for link in each.links]
            # A column that the lineage leaves out may come from its namesake in any input.
            used.add(each.source, columns and [*columns, *claim.unexplained], claim.target)
    return used.inputs(next(iter(claims.values())).job)


def _mentioned_inputs(facts_key: FactsKey, facts: Facts) -> _Inputs:
    """Unlike claims, this never pairs every input with every output, and needs no output."""
    job_namespace, job_name, _ = facts_key
    facts = with_true_sources(facts)
    job = Job(job_namespace, job_name, facts.engine)
    names = RunNames(job, facts)
    outputs = [mention for mention in facts.mentions if mention.written]
    lineages = [(each.target, each.inputs) for each in facts.declared or ()]
    lineages += [(each.dataset, each.column_lineage or ()) for each in outputs]

    used = _Columns()
    attributed = set()
    for statement in facts.statements:
        used.add_statement(names.statement(statement))
    overriding = () if facts.from_plan else facts.statements
    from_sql = {name for each in overriding for s in each.sources for name in names.all_names(s)}
    replaced = {each.target for each in overriding if gives_rows(each)}
    for target, inputs in (each for each in lineages if each[0] not in replaced):
        links = (link for each in inputs for link in each.links)
        may_use_any = omits_row_columns(job, links, selected_only=facts.selected_only)
        for each in inputs:
            columns = [] if may_use_any else [link.source for link in each.links]
            used.add(names.ref(each.source), columns, names.ref(target))
            attributed |= names.all_names(each.source)
    all_attributed = bool(facts.declared) or all(each.column_lineage for each in outputs)
    only_target = names.ref(outputs[0].dataset) if len(outputs) == 1 else None
    for mention in facts.mentions:
        is_explained = all_attributed and attributed & names.all_names(mention.dataset)
        if mention.read and not (is_explained or from_sql & names.all_names(mention.dataset)):
            used.add(names.ref(mention.dataset), (), only_target)
    return used.inputs(job)
