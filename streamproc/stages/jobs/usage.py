"""The dataset facts that are inferred from a run: columns named, reads, and partitions written."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from more_itertools import sliced
from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.dataset_facts import AnyDatasetFact, Cleared, ColumnsSeen, Read, Wrote
from streamproc.model.datasets import WHOLE_TABLE, Dataset, Job, Ref
from streamproc.model.digests import digest_of
from streamproc.model.messages import RunInfo, UsedAgain
from streamproc.model.reports import Facts, Report
from streamproc.stages.jobs.cleared_partitions import ClearedPartitions, Clearing, clearings_in
from streamproc.stages.jobs.inference import Claims, FactsKey, RunNames
from streamproc.stages.jobs.input_uses import InputUses
from streamproc.stages.jobs.recent import Recent
from streamproc.stages.jobs.written_partitions import Written
from streamproc.stages.sql_claims import columns_used, weight_of
from streamproc.state.tables import State

_CACHE_SIZE = 50_000  # in runs, reads and columns read
_PARTITIONS_PER_FACT = 1_000

_Reads = tuple[Read, ...]
"""A run's reads, as yet with no time."""


class _CachedRun(Struct, frozen=True):
    reads: _Reads
    refresh: int
    """The `InputUses.refresh` in which its columns were last sent."""


class UsageCollector:
    """Collects the facts that one batch's runs imply, and merges those about one dataset.

    A run's columns are sent only now and then. Sending them again would do no harm.
    """

    input_uses: InputUses

    def __init__(self, retention_ms: int) -> None:
        self._retention_ms = retention_ms
        self._cache: Recent[FactsKey, _CachedRun] = Recent(_CACHE_SIZE)
        self._clearings: Recent[object, list[Clearing]] = Recent(_CACHE_SIZE)
        self._columns: dict[Ref, set[str]] = defaultdict(set)
        self._reads: dict[Read, Read] = {}
        self._views: set[Ref] = set()
        self._writes: list[Wrote | Cleared] = []
        self._now_ms = 0

    def begin_batch(self, state: State, now_ms: int) -> None:
        self._columns.clear()
        self._reads.clear()
        self._views.clear()
        self._writes.clear()
        self._now_ms = now_ms
        self.input_uses = InputUses(state, now_ms, self._retention_ms)

    def add_runs(
        self,
        facts_key: FactsKey,
        load_facts: Callable[[], Facts],
        claims: Claims,
        run_infos: Sequence[RunInfo],
        *,
        lists_columns: bool = False,
    ) -> None:
        """Add the columns and the reads of runs that count. See `Report.lists_columns`."""
        self.input_uses.add_runs(facts_key, claims, run_infos)
        refresh = self.input_uses.refresh
        cached = self._cache.get(facts_key)
        if cached is None or cached.refresh != refresh:
            job_namespace, job_name, _ = facts_key
            facts = load_facts()
            job = Job(job_namespace, job_name, facts.engine)
            names = RunNames(job, facts)
            queries = tuple(_queries(job, names, facts))
            if not self.input_uses.has_completed_since_refresh(facts_key):
                self._add_columns(names, facts, claims)
                for read in queries:
                    self._columns[read.dataset].update(read.columns or ())
            cached = _CachedRun(
                queries + _reads_without_lineage(job, names, facts, claims), refresh
            )
            self._cache.put(facts_key, cached, _weight(cached))

        if not cached.reads:
            return
        last = max(run_infos, key=self._time_ms)
        time_ms, run_id = self._time_ms(last), last.run_id if len(run_infos) == 1 else ""
        for untimed in cached.reads:
            key = untimed if lists_columns or untimed.from_sql else replace(untimed, columns=None)
            read = replace(key, time_ms=time_ms, run_id=run_id, ongoing=last.ongoing)
            if other := self._reads.get(key):
                later = read if read.time_ms > other.time_ms else other
                read = replace(later, run_id="")
            self._reads[key] = read

    def clearings_in(self, report: Report) -> list[Clearing]:
        """Those of an event. The list is shared with its reruns, and must not be changed."""
        if report.removed or not report.overwritten:  # partitions differ from run to run
            return clearings_in(report)
        key = (report.job_namespace, report.job_name, report.facts.digest, report.overwritten)
        clearings = self._clearings.get(key)
        if clearings is None:
            clearings = clearings_in(report)
            self._clearings.put(key, clearings, 5 * len(clearings))
        return clearings

    def add_views(self, claims: Claims) -> None:
        """Mark the targets of these claims as views."""
        for claim in claims.values():
            self._views.add(claim.target)
            self._columns.setdefault(claim.target, set())

    def add_writes(
        self,
        written: Written,
        run_key: bytes,
        time_us: int | None = None,
        started_us: int | None = None,
        *,
        undone: bool = False,
    ) -> None:
        for ref, partitions in written:
            for some in sliced(partitions, _PARTITIONS_PER_FACT):
                fact = Wrote(ref, some, digest_of(run_key), time_us, undone, started_us)
                self._writes.append(fact)

    def add_clearings(
        self,
        cleared: ClearedPartitions,
        run_key: bytes,
        time_us: int | None = None,
        started_us: int | None = None,
        *,
        undone: bool = False,
    ) -> None:
        for ref, by, partitions in cleared:
            for start in range(0, len(partitions), _PARTITIONS_PER_FACT):
                some = partitions[start : start + _PARTITIONS_PER_FACT]
                fact = Cleared(ref, some, by, digest_of(run_key), time_us, started_us, undone)
                self._writes.append(fact)

    def flush(self) -> Iterator[AnyDatasetFact | UsedAgain]:
        for ref, columns in self._columns.items():
            named = tuple(sorted(columns - {WHOLE_TABLE}))
            yield ColumnsSeen(ref, named, is_view=ref in self._views)
        yield from self._reads.values()
        yield from self._writes
        yield from self.input_uses.flush()
        del self.input_uses  # it would keep the batch's rows in memory during the next

    def _time_ms(self, run_info: RunInfo) -> int:
        return self._now_ms if run_info.time_us is None else run_info.time_us // 1000

    def _add_columns(self, names: RunNames, facts: Facts, claims: Claims) -> None:
        for mention in facts.mentions:
            columns = self._columns[names.ref(mention.dataset)]
            columns.update(mention.schema or (), mention.columns_read)
        for claim in claims.values():
            target_columns = self._columns[claim.target]
            for each in claim.inputs:
                self._columns[each.source].update(link.source for link in each.links)
                target_columns.update(link.target for link in each.links)


def _queries(job: Job, names: RunNames, facts: Facts) -> Iterator[Read]:
    """The reads of the statements that write nothing."""
    for each in (names.statement(s) for s in facts.statements if s.target is None):
        for ref, (columns, is_open) in columns_used(each).items():
            yield Read(ref, job, columns, 0, from_sql=True, statement=each if is_open else None)


def _reads_without_lineage(job: Job, names: RunNames, facts: Facts, claims: Claims) -> _Reads:
    """The datasets that a run read, and that neither its claims nor its SQL account for."""
    claimed: set[Dataset] = set()
    for claim in claims.values():
        for each in claim.inputs:
            claimed.update((each.source.dataset, *each.source.tables))
    for statement in () if facts.from_plan else facts.statements:
        claimed.update(name for source in statement.sources for name in names.all_names(source))
    return tuple(
        Read(names.ref(mention.dataset), job, mention.columns_read, 0)
        for mention in facts.mentions
        if mention.read and claimed.isdisjoint(names.all_names(mention.dataset))
    )


def _weight(cached: _CachedRun) -> int:
    return 1 + sum(1 + len(read.columns or ()) + weight_of(read.statement) for read in cached.reads)
