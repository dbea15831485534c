"""A jobs lane's part in a rebuild: it restores whatever the input did not say again.

Before a rebuild empties the lane, it saves the lane's runs and claims. The lane then notes which
of their fingerprints are read. After the last barrier it restores each row that still lacks one,
and only then sends the graph a barrier of its own.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from msgspec import Struct, field

from streamproc.model.datasets import Job
from streamproc.model.digests import digest_of
from streamproc.model.messages import Admitted, Barrier, JobsMessage, Reread, RunInfo
from streamproc.model.reports import Facts, Symlink
from streamproc.naming.stored_names import is_scrubbed
from streamproc.stages.fingerprints import reread_of
from streamproc.stages.jobs.runs import remembered_runs, stored_facts
from streamproc.stages.jobs.saved import Need, Saved, SavedClaim, SavedRun, SavedSymlink
from streamproc.stages.jobs.scrub import is_unscrubbed
from streamproc.stages.jobs.slots import Slots, final_claims
from streamproc.stages.jobs.upserts import is_replaced
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State, Table

RESTORED_PER_BATCH = 500
_DELETED_PER_BATCH = 10_000

_AWAITED, _READ, _SKIPPED = range(3)

RowChanges = Iterator[tuple[bytes, bytes | None]]


class _Progress(Struct, frozen=True, array_like=True):
    rebuild_id: str
    """Empty from when all is saved until the lane has been emptied."""
    barriers: int
    """How many are still to come."""


# No backup is made during a rebuild, so these rows are never divided among other lanes.
_PROGRESS = Table("rebuild-progress", _Progress, on_rebuild="keep", partition_by="copy")
"""One row, during a rebuild."""

_SAVED: Table[Saved] = Table(
    "rebuild-saved",
    Saved,  # type: ignore[arg-type]
    large=True,
    on_rebuild="keep",
    partition_by="copy",
)
"""By digest: what the lane had. A rebuild that starts over adds to it."""

_SAVED_FACTS = Table("rebuild-facts", Facts, large=True, on_rebuild="keep", partition_by="copy")
"""By digest: the facts of the saved runs' events."""

_FINGERPRINTS = Table("rebuild-fingerprint", int, on_rebuild="clear", partition_by="copy")
"""By each fingerprint that a saved row needs: whether it is awaited, was read or was skipped."""


def has_credentials(store: KeyValueStore) -> bool:
    """Whether a rebuild or a backup would keep names that the lane has still to scrub."""
    if not is_unscrubbed(State(store)):
        return False
    claims = (claim for *_, claim in final_claims(store))
    facts = (
        stored_facts(State(store), run, digest)
        for _, run in remembered_runs(store)
        for digest in run.events
    )
    runs = (
        (Job(run.job_namespace, run.job_name, ""), run.partitions)
        for _, run in remembered_runs(store)
    )
    return not all(map(is_scrubbed, chain(claims, facts, runs)))


# What the command does, in this order, with the lane emptied between the second and the third.


def save(
    store: KeyValueStore, symlinks: Iterable[Symlink], is_wanted: Callable[[RunInfo], bool]
) -> RowChanges:
    """The changes that save a lane's runs and claims, and these symlinks."""
    if State(store)[_PROGRESS].get(b"") == _Progress("", 0):
        return  # an interrupted command has saved them, and may have deleted some
    for symlink in symlinks:
        yield from _saving(store, SavedSymlink(symlink))
    for slot, run_info, claim in final_claims(store):
        if is_wanted(run_info):
            saved = SavedClaim(slot.claimant, slot.target, run_info, claim, slot.final_events)
            yield from _saving(store, saved)
    for run_id, run in remembered_runs(store):
        if run.latest is None or is_wanted(run.latest):
            for digest in run.events:
                if State(store)[_SAVED_FACTS].get(digest) is None:
                    facts = stored_facts(State(store), run, digest)
                    yield from _row(store, _SAVED_FACTS, digest, facts)
            yield from _saving(store, SavedRun(run_id, run))


def save_claims(store: KeyValueStore, claims: Iterable[SavedClaim]) -> RowChanges:
    """For a lane that has lost its state: the changes that save the graph's copy of its claims."""
    for claim in claims:
        yield from _saving(store, claim)


def discard_saved(store: KeyValueStore) -> RowChanges:
    """For a forced rebuild: the changes that delete what an unfinished one has saved."""
    for key in State(store).keys(_SAVED):
        yield from _row(store, _SAVED, key, None)


def mark_saved(store: KeyValueStore) -> RowChanges:
    return _row(store, _PROGRESS, b"", _Progress("", 0))


def await_input(store: KeyValueStore, rebuild_id: str, barriers: int) -> RowChanges:
    """The changes that have an emptied lane await its fingerprints, and that many barriers."""
    for _, saved in State(store)[_SAVED].scan():
        for need in saved.needs():
            for fingerprint in need:
                yield from _row(store, _FINGERPRINTS, fingerprint, _AWAITED)
    yield from _row(store, _PROGRESS, b"", _Progress(rebuild_id, barriers))


def _saving(store: KeyValueStore, saved: Saved) -> RowChanges:
    return _row(store, _SAVED, digest_of(saved), saved)


def _row(store: KeyValueStore, table: Table[Any], key: bytes, value: object) -> RowChanges:
    """Each row has a `State` of its own, so that the lane is never in memory whole."""
    state = State(store)
    if value is None:
        state[table].delete(key)
    else:
        state[table].put(key, value)
    return iter(state.changes().items())


# What the stage does.


class Restored(Struct):
    """What one batch restores besides claims, and the barriers that it passes on."""

    events: list[Admitted] = field(default_factory=list)
    symlinks: set[Symlink] = field(default_factory=set)
    barriers: list[Barrier] = field(default_factory=list)
    more: bool = False


def continue_rebuild(state: State, batch: Sequence[JobsMessage], slots: Slots) -> Restored:
    """Note what a batch has read again. After the last barrier, restore a part of the rest."""
    barriers = [message for message in batch if isinstance(message, Barrier)]
    progress = state[_PROGRESS].get(b"")
    if progress is None or not progress.rebuild_id:
        return Restored(barriers=barriers)

    own = Barrier(progress.rebuild_id)
    for reread in (reread_of(batch), *(each for each in batch if isinstance(each, Reread))):
        _note(state, reread.read, _READ)
        _note(state, reread.skipped, _SKIPPED)
    left = progress.barriers - barriers.count(own)
    if left != progress.barriers:
        state[_PROGRESS].put(b"", _Progress(progress.rebuild_id, left))
    restored = Restored()
    if left > 0:
        return restored

    rows = list(islice(state[_SAVED].scan(), RESTORED_PER_BATCH))
    for key, saved in rows:
        _restore(state, saved, slots, restored)
        state[_SAVED].delete(key)
    restored.more = bool(rows) or _delete_some(state)
    if not restored.more:
        state[_PROGRESS].delete(b"")
        restored.barriers = [own]
    return restored


def _note(state: State, fingerprints: Iterable[bytes], status: int) -> None:
    rows = state[_FINGERPRINTS]
    for fingerprint in fingerprints:
        before = rows.get(fingerprint)
        if before is not None and before < status:
            rows.put(fingerprint, status)


def _status(state: State, need: Need) -> int:
    return max(state[_FINGERPRINTS].get(fingerprint) or _AWAITED for fingerprint in need)


def _restore(state: State, saved: Saved, slots: Slots, restored: Restored) -> None:
    if all(_status(state, need) != _AWAITED for need in saved.needs()):
        return

    def is_skipped(need: Need) -> bool:
        return _status(state, need) == _SKIPPED

    if isinstance(saved, SavedSymlink):
        restored.symlinks.add(saved.symlink)
    elif isinstance(saved, SavedRun):
        restored.events += saved.events(partial(_saved_facts, state), is_skipped)
    elif not (
        is_skipped(saved.needs()[0]) or is_replaced(state, saved.claimant, saved.run_info.rank)
    ):
        slots.add_final(saved.claimant, saved.target, [saved.run_info], saved.claim, saved.events)


def _saved_facts(state: State, digest: bytes) -> Facts:
    facts = state[_SAVED_FACTS].get(digest)
    assert facts is not None, "a run's facts are saved before it, and deleted after it"
    return facts


def _delete_some(state: State) -> bool:
    """Delete a part of what the rebuild no longer needs. False if nothing was left."""
    tables: tuple[Table[Any], ...] = (_SAVED_FACTS, _FINGERPRINTS)
    for table in tables:
        if keys := list(islice(state.keys(table), _DELETED_PER_BATCH)):
            for key in keys:
                state[table].delete(key)
            return True
    return False
