"""What runs show beside lineage: columns, readers that write nothing, and partitions written."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator

from cachetools import LRUCache
from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.datasets import WHOLE_TABLE, Dataset, Job, Ref
from streamproc.model.digests import digest_of
from streamproc.model.messages import ColumnsSeen, Read, RunInfo, Wrote
from streamproc.model.reports import Facts
from streamproc.stages.jobs.inference import Claims, RunNames
from streamproc.stages.jobs.ranking import Written

_REMEMBERED_RUNS = 50_000  # in runs and columns read
_REFRESHES = 4
"""How often within their retention a job names its columns again, lest they be forgotten."""

_Reads = tuple[tuple[Ref, tuple[str, ...]], ...]


class _Seen(Struct, frozen=True):
    job: Job
    reads: _Reads
    period: int


class Sightings:
    """Gathers one batch's. The graph takes a repeat as it took the first, so memory will do."""

    def __init__(self, retention_ms: int) -> None:
        self._period_ms = max(retention_ms // _REFRESHES, 1)
        self._seen: LRUCache[Hashable, _Seen] = LRUCache(_REMEMBERED_RUNS, _weight)
        self._named: dict[Ref, set[str]] = defaultdict(set)
        self._reads: dict[tuple[Ref, Job, tuple[str, ...] | None], Read] = {}
        self._views: set[Ref] = set()
        self._wrote: list[Wrote] = []
        self._now_ms = 0

    def begin(self, now_ms: int) -> None:
        self._named.clear()
        self._reads.clear()
        self._views.clear()
        self._wrote.clear()
        self._now_ms = now_ms

    def note(
        self,
        run: tuple[str, str, Hashable],
        load: Callable[[], Facts],
        claims: Claims,
        run_info: RunInfo,
        lists_columns: bool = False,
    ) -> None:
        """Of a run that counts: its job's namespace and name, and what identifies its facts."""
        period = self._now_ms // self._period_ms
        if (seen := self._seen.get(run)) is None or seen.period != period:
            facts = load()
            job = Job(run[0], run[1], facts.engine)
            seen = _Seen(job, self._look_at(RunNames(job, facts), facts, claims), period)
            if _weight(seen) <= _REMEMBERED_RUNS:
                self._seen[run] = seen
        time_ms = self._now_ms if run_info.time_us is None else run_info.time_us // 1000
        for ref, columns in seen.reads:
            key = (ref, seen.job, columns if lists_columns else None)
            read = Read(*key, time_ms, run_info.run_id, run_info.ongoing)
            if other := self._reads.get(key):
                read = replace(max(other, read, key=lambda each: each.time_ms), run_id="")
            self._reads[key] = read

    def note_views(self, claims: Claims) -> None:
        for claim in claims.values():
            self._views.add(claim.target)
            self._named.setdefault(claim.target, set())

    def note_writes(
        self, written: Written, run: bytes, time_us: int | None, undone: bool = False
    ) -> None:
        self._wrote += (Wrote(*each, digest_of(run), time_us, undone) for each in written)

    def flush(self) -> Iterator[ColumnsSeen | Read | Wrote]:
        for ref, columns in self._named.items():
            yield ColumnsSeen(ref, tuple(sorted(columns - {WHOLE_TABLE})), ref in self._views)
        yield from self._reads.values()
        yield from self._wrote

    def _look_at(self, names: RunNames, facts: Facts, claims: Claims) -> _Reads:
        """Notes every column, and gives the inputs that no claim accounts for."""
        for mention in facts.mentions:
            self._named[names.ref(mention.dataset)].update(
                mention.schema or (), mention.columns_read
            )
        fed: set[Dataset] = set()
        for claim in claims.values():
            into = self._named[claim.target]
            for feed in claim.inputs:
                fed.update((feed.source.dataset, *feed.source.tables))
                self._named[feed.source].update(link.source for link in feed.links)
                into.update(link.target for link in feed.links)
        return tuple(
            (names.ref(mention.dataset), mention.columns_read)
            for mention in facts.mentions
            if mention.read and fed.isdisjoint(names.spellings(mention.dataset))
        )


def _weight(seen: _Seen) -> int:
    return 1 + sum(1 + len(columns) for _, columns in seen.reads)
