"""An index of the jobs that may be failed or late, so that listing incidents reads only those.

It only narrows a search: statuses are worked out from the history when asked. A run just notes that
its job has changed. The job's history is reviewed some minutes later, once for all its runs since.
"""

from collections.abc import Iterator
from itertools import islice, takewhile

from cachetools import LRUCache

from streamproc.config.settings import Config
from streamproc.model.dataset_facts import Attempted
from streamproc.model.datasets import Dataset, Ref
from streamproc.model.digests import digest_of
from streamproc.model.rhythms import MIN_GRACE_MS
from streamproc.model.times import day_of
from streamproc.stages.jobs.reviewed_jobs import ReviewedJobs
from streamproc.stages.jobs.run_history import ChangedRun, RunHistory, claimants_with_history
from streamproc.state.keys import key_number, number_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

_PERIOD_MS = 5 * 60_000
_REVIEWS_PER_BATCH = 20
_TESTERS_CACHED = 50_000

_CHANGED = TimerQueue(
    "trouble-changed", tuple[bytes, int], on_rebuild="merge", partition_by="claimant"
)
"""At the time of its review: a claimant, and the earliest trouble that its new runs can mean."""

_BY_TIME = TimerQueue("trouble-by-time", bytes, on_rebuild="merge", partition_by="claimant")
"""Each claimant, at the time from which it is in trouble, as of its last review."""

_TIMES = Table("trouble-time", int, on_rebuild="merge", partition_by="claimant")
"""By claimant: its time in `_BY_TIME`."""

_RULES = Table("trouble-rules", tuple[bytes, bytes | None], on_rebuild="keep", partition_by="copy")
"""One row: the digest of the configured rhythms, and the next claimant to review under them."""

_NO_RULES = (b"", None)


def _rules_digest(config: Config) -> bytes:
    rules = [
        (r.job, r.dataset, r.every and r.every.ms, r.cron, r.time_zone, r.grace.ms)
        for r in config.health.rhythms
    ]
    return digest_of((rules, config.naming.rewrites)) if rules else b""


def jobs_to_check(state: State, config: Config, now_ms: int) -> Iterator[bytes]:
    """Every claimant that is in trouble at a time after all its runs, and some others."""
    if (state[_RULES].get(b"") or _NO_RULES) != (_rules_digest(config), None):
        yield from claimants_with_history(state, b"")
        return
    due = takewhile(lambda row: key_number(row[0]) <= now_ms, state[_BY_TIME.table].scan())
    yield from (claimant for _, claimant in due)
    changed = (row for _, row in state[_CHANGED.table].scan())
    yield from (claimant for claimant, trouble_ms in changed if trouble_ms <= now_ms)


class TroubleIndex:
    """Keeps the index, and tells the graph of the jobs that no claim leads to."""

    def __init__(self, config: Config) -> None:
        self._reviewed = ReviewedJobs(config)
        self._rules = _rules_digest(config)
        self._grace_ms = min([MIN_GRACE_MS, *(rule.grace.ms for rule in config.health.rhythms)])
        self._testers: LRUCache[tuple[bytes, Dataset], int] = LRUCache(_TESTERS_CACHED)
        """The day on which each was last sent. Sending one again does no harm."""

    def add(self, state: State, history: RunHistory, now_ms: int) -> list[Attempted]:
        earliest: dict[bytes, int] = {}
        facts: list[Attempted] = []
        for change in history.changed:
            self._reviewed.note(change)
            run = change.after
            trouble_ms = 0
            if run and (run.has_failed or (run.outcome and run.outcome.assertions)):
                facts += self._attempts(change, day_of(now_ms))
            elif run and not change.before:
                trouble_ms = run.time_us // 1000 + self._grace_ms
            if trouble_ms < earliest.get(change.claimant, trouble_ms + 1):
                earliest[change.claimant] = trouble_ms
        review_ms = (now_ms // _PERIOD_MS + 3) * _PERIOD_MS
        rows, prefix = state[_CHANGED.table], number_key(review_ms)
        for claimant, trouble_ms in earliest.items():
            noted = rows.get(prefix + claimant)
            if noted is None or trouble_ms < noted[1]:
                _CHANGED.add(state, review_ms, claimant, (claimant, trouble_ms))
        for claimant in history.forgotten:
            self._reviewed.forget(claimant)
            self._review(state, claimant)
        return list(dict.fromkeys(facts))

    def review(self, state: State, now_ms: int) -> bool:
        """Review some of the jobs whose runs or rules have changed. True if more are due."""
        claimants = [each for each, _ in _CHANGED.take(state, now_ms, _REVIEWS_PER_BATCH)]
        digest, start = state[_RULES].get(b"") or _NO_RULES
        if digest != self._rules:
            start = b""
        if start is not None:
            some = list(islice(claimants_with_history(state, b"", start), _REVIEWS_PER_BATCH + 1))
            start = some.pop() if len(some) > _REVIEWS_PER_BATCH else None
            state[_RULES].put(b"", (self._rules, start))
            claimants += some
        for claimant in dict.fromkeys(claimants):
            self._review(state, claimant)
        return start is not None or _CHANGED.is_due(state, now_ms)

    def _review(self, state: State, claimant: bytes) -> None:
        new = self._reviewed.trouble_ms(state, claimant)
        old = state[_TIMES].get(claimant)
        if old is not None and old != new:
            _BY_TIME.remove(state, old, claimant)
            _BY_TIME.trim_head(state)
            state[_TIMES].delete(claimant)
        if new is not None and old != new:
            _BY_TIME.add(state, new, claimant, claimant)
            state[_TIMES].put(claimant, new)

    def _attempts(self, change: ChangedRun, day: int) -> Iterator[Attempted]:
        run, claimant = change.after, change.claimant
        assert run is not None
        if run.has_failed:
            yield from (Attempted(each.ref, claimant, each.target.dataset) for each in run.targets)
        for each in run.outcome.assertions if run.outcome else ():
            if each.result != "passed" or self._testers.get((claimant, each.dataset)) != day:
                self._testers[claimant, each.dataset] = day
                yield Attempted(Ref(each.dataset), claimant, each.dataset, is_test=True)
