"""Each use of an input by any run, whatever the run's outcome, rank or target.

An edge has only the inputs of a job's newest completed run. These facts keep all the others, so
that `check` does not call them unused.

Runs of one job with equal facts are a group. Its inputs are sent for its first two days, and each
later day is one small message, however many inputs it has. Each period starts afresh, so
that the graph still has every group that a message names.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.claims import omits_row_columns
from streamproc.model.dataset_facts import DAYS_KEPT, Used, UseKind
from streamproc.model.datasets import WHOLE_TABLE, Job, Ref
from streamproc.model.digests import digest_of
from streamproc.model.messages import RunInfo, UsedAgain
from streamproc.model.reports import Report
from streamproc.model.schemas import RunStatement
from streamproc.model.times import DAY_MS, day_of
from streamproc.stages.jobs.column_sources import with_true_sources
from streamproc.stages.jobs.inference import Claims, FactsKey, RunNames, gives_rows
from streamproc.stages.jobs.pass_through import as_in_claims
from streamproc.stages.jobs.ranking import plausible_time_us
from streamproc.stages.remembered_settings import retention_changed_ms
from streamproc.stages.sql_claims import columns_used
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

_DAYS_OF_A_GROUP = 2  # what ran on only one day may never repeat, and gets no rows for that

_REFRESHES = 4
"""How often within their retention a job's columns are sent again, so that they are kept."""


class _Sent(Struct, array_like=True, gc=False):
    days: list[int]
    """The latest that were sent, so that a rerun on such a day sends nothing."""
    refresh: int
    """The `InputUses.refresh` of the group's latest run."""


_SENT = Table("uses-sent", _Sent, on_rebuild="clear", partition_by="claimant")
"""By job, group and period."""

_SENT_BY_AGE = TimerQueue("uses-sent-by-age", bytes, on_rebuild="clear", partition_by="claimant")
"""The key of each of those rows, at the time when it was made, or at the end of its period."""


class _Group(Struct):
    """One batch's runs of one group."""

    uses: Callable[[], Iterable[Used]]
    """As yet with no days."""
    run_id: str = ""
    days: set[int] = set()


class InputUses:
    """Collects the uses of one batch. Inputs are worked out only where they must be sent."""

    def __init__(self, state: State, now_ms: int, period_ms: int) -> None:
        """`period_ms` must be no longer than `limits.reads`, for which the graph keeps a group."""
        self._state = state
        self._rows = state[_SENT]
        self._now_ms = now_ms
        start_ms = now_ms - now_ms % max(period_ms, 1)
        self._period_end_ms = start_ms + period_ms
        # Under a shorter limit, the graph may have dropped what was sent before it.
        start_ms = max(start_ms, retention_changed_ms(state))
        self._period = number_key(start_ms) + number_key(self._period_end_ms)
        self._groups: dict[tuple[bytes, bytes], _Group] = {}
        self.refresh = now_ms // max(period_ms // _REFRESHES, 1)
        """A number that changes whenever a job's columns are to be sent again."""

    def has_completed_since_refresh(self, facts_key: FactsKey) -> bool:
        """Whether an earlier batch has had such a run, with claims."""
        sent = self._rows.get(b"".join((*_keys_of(facts_key, "completed"), self._period)))
        return sent is not None and sent.refresh == self.refresh

    def add_runs(self, facts_key: FactsKey, claims: Claims, run_infos: Sequence[RunInfo]) -> None:
        """Add runs that make claims, whether or not they win their slots."""
        if not claims:
            return
        for ongoing, some in groupby(run_infos, attrgetter("ongoing")):
            kind: UseKind = "streaming" if ongoing else "completed"
            new = _Group(partial(_claimed_uses, kind, claims))
            group = self._groups.setdefault(_keys_of(facts_key, kind), new)
            for each in some:
                group.run_id = each.run_id if not group.days or group.run_id == each.run_id else ""
                group.days.add(self._day_of(each.time_us))

    def add_events(self, reports: Sequence[Report]) -> None:
        """Add what `Repeats.reports` say by themselves, since their runs may never make claims."""
        first = reports[0]
        facts = first.facts
        if first.phase != "whole" and (facts.mentions or facts.declared or facts.statements):
            facts_key = (first.job_namespace, first.job_name, (facts.digest,))
            kind: UseKind = "failed" if first.phase == "failed" else "started"
            new = _Group(partial(_mentioned_uses, kind, first))
            group = self._groups.setdefault(_keys_of(facts_key, kind), new)
            group.days.update([self._day_of(plausible_time_us(each)) for each in reports])
        if first.dataset_facts:
            self._add_stated(first)

    def flush(self) -> Iterator[Used | UsedAgain]:
        for (claimant, digest), group in self._groups.items():
            key = claimant + digest + self._period
            sent = self._rows.get(key)
            if sent is None:
                _SENT_BY_AGE.add(self._state, self._now_ms, key, key)
            elif sent.refresh == self.refresh and group.days.issubset(sent.days):
                continue
            known = sent.days if sent else []
            days = tuple(sorted(group.days.difference(known))[-DAYS_KEPT:])
            self._rows.put(key, _Sent(sorted([*known, *days])[-DAYS_KEPT:], self.refresh))
            if not days:
                continue
            if len(known) >= _DAYS_OF_A_GROUP:
                yield UsedAgain(digest, days, group.run_id)
                continue
            name = digest if len(known) + len(days) >= _DAYS_OF_A_GROUP else b""
            for use in group.uses():
                yield replace(use, days=days, run_id=group.run_id, group=name)

    def forget(self, until_ms: int, limit: int) -> bool:
        """Forget what was first sent by then, unless it has repeated. True if more may be due."""
        due = _SENT_BY_AGE.take(self._state, until_ms, limit)
        for key in due:
            sent = self._rows.get(key) if key.endswith(self._period) else None
            if sent and len(sent.days) >= _DAYS_OF_A_GROUP:
                _SENT_BY_AGE.add(self._state, self._period_end_ms, key, key)
            else:
                self._rows.delete(key)
        return len(due) == limit

    def _add_stated(self, report: Report) -> None:
        """The uses that a format has found itself, as in the text of a Hive statement."""
        by_days: dict[tuple[Job, tuple[int, ...], str], list[Used]] = defaultdict(list)
        for fact in report.dataset_facts:
            if isinstance(fact, Used):
                by_days[fact.job, fact.days, fact.run_id].append(fact)
        today = day_of(self._now_ms)
        for (job, days, run_id), uses in by_days.items():
            said = [(u.dataset, u.kind, u.columns, u.feeds_itself, u.statement) for u in uses]
            digest = digest_of((job, report.facts.digest, said))
            claimant = text_key("job", report.job_namespace, report.job_name)
            new = _Group(partial(as_in_claims, report, uses), run_id)
            group = self._groups.setdefault((claimant, digest), new)
            group.run_id = run_id if group.run_id == run_id else ""
            group.days.update([min(day, today) for day in days] or [today])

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

    def uses(self, job: Job, kind: UseKind) -> Iterator[Used]:
        for source, columns in self._named.items():
            feeds_itself = source not in self._feeds_another
            named = columns - {WHOLE_TABLE, "*"}
            if named or not columns:  # SQL may be known to use no column
                yield Used(source, job, kind, tuple(sorted(named)), (), feeds_itself)
            if named != columns:
                yield Used(source, job, kind, None, (), feeds_itself)
        for source, each in self._open:
            feeds_itself = source not in self._feeds_another
            yield Used(source, job, kind, None, (), feeds_itself, statement=each)


def _claimed_uses(kind: UseKind, claims: Claims) -> Iterator[Used]:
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
    return used.uses(next(iter(claims.values())).job, kind)


def _mentioned_uses(kind: UseKind, report: Report) -> Iterator[Used]:
    """Unlike claims, this never pairs every input with every output, and needs no output."""
    facts = with_true_sources(report.facts)
    job = Job(report.job_namespace, report.job_name, facts.engine)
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
    return used.uses(job, kind)
