"""Each job's past runs, in order of their ends: how each went, and what it wrote or was to write.

A job keeps its newest `MAX_RUNS` rows, as far back as `limits.history` before its newest. Rows are
deleted only now and then, so read them with `history_of` or `runs_of`, which stop at those limits.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Literal
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.claims import Target
from streamproc.model.datasets import Dataset, Ref
from streamproc.model.outcomes import NO_OUTCOME, STATUS_ORDER, Outcome, RunStatus, merge_outcomes
from streamproc.model.reports import Report, WriteMode
from streamproc.model.times import DAY_MS
from streamproc.naming.environments import name_in_any_environment
from streamproc.stages.jobs.slots import SLOTS
from streamproc.state.keys import key_number, number_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

MAX_RUNS = 1_000

_TRIM_EVERY = 256

_RANK_START = number_key(0)[:1]
"""The first byte of every rank here. No text begins with it, so neither does a job's part."""


class RunTarget(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A dataset that a run wrote or dropped, or was to write."""

    target: Target
    """With the claimant, it identifies the slot."""
    ref: Ref
    digest: bytes = b""
    """That of the run's claim. Empty if it made none, as when it failed."""
    dropped: bool = False
    mode: WriteMode = ""


class PastRun(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One run of one job."""

    run_id: str
    status: RunStatus
    time_us: int
    """That of its latest event."""
    started_us: int | None
    engine: str
    targets: tuple[RunTarget, ...]
    outcome: Outcome | None = None
    parent: str = ""
    """See `Report.parent`."""
    kind: Literal["events", "single"] = "events"
    """Single-event runs may share an id, or lack one."""
    inherits_targets: bool = False
    """It failed and named no target, so `targets` are what its job last wrote before it."""
    heir_reads: tuple[Dataset, ...] = ()
    """With `inherits_targets`, some of its inputs, which may tell in which environment it ran."""

    @property
    def has_failed(self) -> bool:
        return self.status in ("failed", "aborted")


class ChangedRun(Struct, gc=False):
    """A row of `RUN_HISTORY` that a batch has added, changed or removed, other than by age."""

    claimant: bytes
    rank: bytes
    before: PastRun | None
    after: PastRun | None
    """None if a later event has moved the run to another rank."""


class _Job(Struct, frozen=True, array_like=True, gc=False):
    """What is known of a job's rows without reading them. It changes at most daily for reruns."""

    arrived_ms: int
    """No row arrived over a day later."""
    last_heir: bytes = b""
    """The highest rank of a run that `inherits_targets`."""


RUN_HISTORY = Table("run-history", PastRun, large=True, on_rebuild="merge", partition_by="claimant")
"""By claimant and rank: each run with a time that has ended, makes claims or is forgotten."""

_JOBS = Table("run-history-job", _Job, on_rebuild="merge", partition_by="claimant")
"""By claimant: each job that has a history."""

_BY_ARRIVAL = TimerQueue("run-history-idle", bytes, on_rebuild="merge", partition_by="claimant")
"""Each of those claimants, at least `limits.history` before it is to be forgotten."""


def history_of(state: State, claimant: bytes, history_ms: int) -> Iterator[tuple[bytes, PastRun]]:
    """The rank and the row of a claimant's retained runs, the newest first. It reads lazily."""
    oldest_us = None
    rows = state[RUN_HISTORY].scan(claimant + _RANK_START, reverse=True)
    for key, run in islice(rows, MAX_RUNS):
        rank = key[len(claimant) :]
        if oldest_us is None:
            oldest_us = key_number(rank) - history_ms * 1000
        if key_number(rank) < oldest_us:
            return
        yield rank, run


def runs_of(rows: Iterable[PastRun]) -> list[PastRun]:
    """One job's runs, the newest first, with no declarations and each run once.

    A run has several rows if both dbt's events and its artifacts tell of it, or if one of its
    events came after it was forgotten.
    """
    by_key: dict[object, list[PastRun]] = {}
    for run in rows:
        if run.status != "declared":
            key = run_key(run)
            if key in by_key:
                _join(by_key[key], run)
            else:
                by_key[key] = [run]
    runs = chain.from_iterable(by_key.values())
    return sorted(runs, key=lambda run: (run.time_us, run.run_id), reverse=True)


def run_key(run: PastRun) -> object:
    """Equal for the rows that may be of one run."""
    own_id = run.run_id if run.kind == "events" else (run.run_id, run.time_us)
    return (run.outcome and run.outcome.invocation) or own_id


def _join(runs: list[PastRun], row: PastRun) -> None:
    """Add a row to the runs with its id. In another environment, it is a run of its own."""
    own = _datasets_of(row)
    names = set(map(name_in_any_environment, own))

    def may_be_same(run: PastRun) -> bool:
        # Artifacts may name the server otherwise than events do.
        others = map(name_in_any_environment, _datasets_of(run))
        return run.kind != row.kind or names.isdisjoint(others)

    sharing = (n for n, run in enumerate(runs) if own & _datasets_of(run))
    index = next(chain(sharing, (n for n, run in enumerate(runs) if may_be_same(run))), None)
    if index is None:
        runs.append(row)
    else:
        runs[index] = merge_runs(runs[index], row)


def _datasets_of(run: PastRun) -> set[Dataset]:
    written = () if run.inherits_targets else (each.target.dataset for each in run.targets)
    return {*written, *(each.dataset for each in (run.outcome or NO_OUTCOME).assertions)}


def claimants_with_history(state: State, job: bytes, start: bytes = b"") -> Iterator[bytes]:
    """A job's own claimant, and those of its parts."""
    return state.keys(_JOBS, job, start)


def has_history(state: State, claimant: bytes) -> bool:
    return state[_JOBS].get(claimant) is not None


def _evidence(run: PastRun) -> tuple[int, bool, bool]:
    names_targets = bool(run.targets) and not run.inherits_targets
    return STATUS_ORDER.index(run.status), run.kind == "events", names_targets


def merge_runs(one: PastRun, other: PastRun) -> PastRun:
    """Two rows of one run. If they are as good, the targets are those of the first."""
    best = max(one, other, key=_evidence)
    started_us = min(filter(None, (one.started_us, other.started_us)), default=None)
    has_start = best.status == "running" or started_us != best.time_us
    return replace(
        best,
        started_us=started_us if has_start or best.kind == "single" else None,
        outcome=merge_outcomes(one.outcome, other.outcome),
    )


class RunHistory:
    """Stores one batch's runs. After `flush`, `changed` has the net effect."""

    def __init__(self, state: State, history_ms: int, now_ms: int) -> None:
        self._state = state
        self._history_ms = history_ms
        self._now_ms = now_ms
        self._rows = state[RUN_HISTORY]
        self._jobs = state[_JOBS]
        self._changed: dict[bytes, dict[bytes, ChangedRun]] = defaultdict(dict)
        """By claimant and rank."""
        self.changed: list[ChangedRun] = []
        self.forgotten: list[bytes] = []

    def put(self, claimant: bytes, rank: bytes, run: PastRun, old_rank: bytes = b"") -> None:
        """Store a run, in place of its row at `old_rank`."""
        if old_rank and old_rank != rank:
            self._set(claimant, old_rank, None)
        if rank.startswith(_RANK_START):
            # A row from before the run was forgotten, or before a rebuild, may know more.
            key = claimant + rank
            known = self._rows.get(key)
            if known is None and rank not in (changed := self._changed[claimant]):  # nearly all
                self._rows.put(key, run)
                changed[rank] = ChangedRun(claimant, rank, None, run)
            else:
                self._set(claimant, rank, merge_runs(run, known) if known else run)

    def remove(self, claimant: bytes, report: Report) -> None:
        """Remove the run of an event that an operator has skipped. A rebuild would keep it."""
        is_single = report.phase == "whole" or not report.run_id
        outcome = report.outcome or NO_OUTCOME
        run_id = (is_single and outcome.invocation) or report.run_id
        for key, run in list(self._rows.scan(claimant + _RANK_START)):
            is_then = run.time_us in (report.time_us, outcome.ended_us)
            if run.run_id == run_id and (is_then or not is_single):
                self._set(claimant, key[len(claimant) :], None)

    def flush(self) -> None:
        """Give failures the targets that they inherit, and delete some old rows."""
        for claimant, changed in self._changed.items():
            job = stored = self._jobs.get(claimant)
            trims, seed = False, crc32(claimant)
            if job is None:
                job = _Job(self._now_ms)
                _BY_ARRIVAL.add(self._state, self._now_ms, claimant, claimant)
            for rank, change in changed.items():
                trims |= crc32(rank, seed) % _TRIM_EVERY == 0
                if change.after and change.after.inherits_targets and rank > job.last_heir:
                    job = replace(job, last_heir=rank)
            if trims := stored is not None and (trims or job.arrived_ms < self._now_ms - DAY_MS):
                job = replace(job, arrived_ms=self._now_ms)
            if job is not stored:
                self._jobs.put(claimant, job)
            if job.last_heir and min(changed) <= job.last_heir:
                self._inherit_targets(claimant)
            self.changed += [each for each in changed.values() if each.before != each.after]
            if trims:
                self._trim(claimant)

    def forget(self, limit: int) -> bool:
        """Forget the jobs of which no run has arrived for `limits.history`. True for more."""
        until_ms = self._now_ms - self._history_ms - DAY_MS
        while limit > 0 and (due := _BY_ARRIVAL.take(self._state, until_ms, 1)):
            (claimant,) = due
            job = self._jobs.get(claimant)
            limit -= 1
            if job and job.arrived_ms > until_ms:
                _BY_ARRIVAL.add(self._state, job.arrived_ms, claimant, claimant)
                continue
            for key in self._state.keys(RUN_HISTORY, claimant + _RANK_START):
                self._rows.delete(key)
                limit -= 1
            self._jobs.delete(claimant)
            self.forgotten.append(claimant)
        return limit <= 0

    def _set(self, claimant: bytes, rank: bytes, run: PastRun | None) -> None:
        key = claimant + rank
        stored = self._rows.get(key)
        earlier = self._changed[claimant].get(rank)
        before = earlier.before if earlier else stored
        self._changed[claimant][rank] = ChangedRun(claimant, rank, before, run)
        if run is None:
            self._rows.delete(key)
        elif run != stored:
            self._rows.put(key, run)

    def _inherit_targets(self, claimant: bytes) -> None:
        rows = list(self._rows.scan(claimant + _RANK_START))
        written = self._written_before(claimant, rows[0][0][len(claimant) :]) if rows else ()
        for key, run in rows:
            if run.inherits_targets and run.targets != written:
                self._set(claimant, key[len(claimant) :], replace(run, targets=written))
            elif own := [each for each in run.targets if each.digest and not each.dropped]:
                written = tuple(RunTarget(each.target, each.ref) for each in own)

    def _written_before(self, claimant: bytes, rank: bytes) -> tuple[RunTarget, ...]:
        """What a job last wrote before its history begins, as in state of formats 1 and 2."""
        older = [
            (slot.winner.run_info.rank, slot.target)
            for _, slot in self._state[SLOTS].scan(claimant)
            if slot.claimant == claimant and slot.winner and not slot.target.is_note
            if slot.winner.run_info.time_us and slot.winner.run_info.rank < rank
        ]
        newest = max((own for own, _ in older), default=None)
        return tuple(RunTarget(each, Ref(each.dataset)) for own, each in older if own == newest)

    def _trim(self, claimant: bytes) -> None:
        """It goes by the committed keys alone, so that no row is decoded."""
        keys = list(self._state.keys(RUN_HISTORY, claimant + _RANK_START))
        if keys:
            newest_us = key_number(keys[-1][len(claimant) :])
            oldest = claimant + number_key(max(0, newest_us - self._history_ms * 1000))
            oldest = max(oldest, keys[-MAX_RUNS:][0])
            for key in keys:
                if key >= oldest:
                    break
                self._rows.delete(key)
