"""A pass that resolves every stored name again, a part in each batch.

It starts when the naming rules or the joins of unnamed servers change, and after a rebuild.
"""

from collections.abc import Callable
from itertools import islice
from typing import Any

from msgspec import Struct

from streamproc.model.datasets import Dataset
from streamproc.stages.graph.claim_index import ClaimIndex
from streamproc.stages.graph.claim_reader import INDEXED_CLAIMS, SLOTS_BY_PATH
from streamproc.stages.graph.corrections import Corrections
from streamproc.stages.graph.edges import TARGET_JOBS
from streamproc.stages.graph.raw_names import RAW_NAMES, RawNames
from streamproc.stages.graph.resolver import (
    JOINS,
    RULES,
    SYMLINKS,
    SYMLINKS_AT,
    index_symlink,
    stored_rules,
    unindex_symlinks,
)
from streamproc.stages.graph.shares import SHARES, split_share_key
from streamproc.stages.graph.sighted_names import SIGHTED_NAMES
from streamproc.stages.graph.sightings import SIGHTED_SLOTS, SightingWriter
from streamproc.state.keys import text_parts
from streamproc.state.tables import State, Table


class _Cursor(Struct, array_like=True):
    step: int = 0
    """An index into the steps of `continue_pass`. It is stored, so a new step goes last."""
    start: bytes = b""
    """The first row of that step's table that has not been visited."""


_CURSOR = Table("re-resolving", _Cursor, on_rebuild="clear")
"""One row, while a pass is under way: how far it has come."""


def adopt(state: State, corrections: Corrections) -> bool:
    """If the corrections are new, store them and start a pass. True if new rules meet claims."""
    rules, joins = corrections.rules, corrections.joins
    if joins != (state[JOINS].get(b"") or {}):
        if joins:
            state[JOINS].put(b"", joins)
        else:
            state[JOINS].delete(b"")
        _start_unless_empty(state)
    if rules == stored_rules(state):
        return False
    state[RULES].put(b"", rules)
    _start_unless_empty(state)
    return any(state[INDEXED_CLAIMS].scan())


def _start_unless_empty(state: State) -> None:
    """A lane's first batch is resolved with the new corrections anyway."""
    tables: list[Table[Any]] = [INDEXED_CLAIMS, SYMLINKS, TARGET_JOBS, RAW_NAMES, SIGHTED_SLOTS]
    if is_re_resolving(state) or any(any(state[table].scan()) for table in tables):
        start_pass(state)


def start_pass(state: State) -> None:
    """Start from the first step, also if a pass is under way."""
    state[_CURSOR].put(b"", _Cursor())


def is_re_resolving(state: State) -> bool:
    return state[_CURSOR].get(b"") is not None


def continue_pass(
    state: State,
    claims: ClaimIndex,
    names: RawNames,
    sightings: SightingWriter,
    budget: int,
    *,
    rebuilding: bool,
) -> None:
    """Visit up to `budget` rows, if a pass is under way.

    Claims and symlinks may go on arriving meanwhile, because each visit is harmless to do twice.
    """
    cursor = state[_CURSOR].get(b"")
    if cursor is None:
        return
    steps: list[tuple[Table[Any], Callable[[bytes, Any], object]]] = [
        # These two indexes have keys that the old rules made.
        (SLOTS_BY_PATH, lambda key, _: state[SLOTS_BY_PATH].delete(key)),
        (SYMLINKS_AT, lambda key, _: unindex_symlinks(state, claims.resolver, key)),
        # Symlinks come before the claims and names that are resolved through them.
        (SYMLINKS, lambda _, symlink: index_symlink(state, claims.resolver, symlink)),
        (INDEXED_CLAIMS, lambda slot, _: claims.resolve_again(slot)),
        # After a rebuild, a target may have edges and no claim.
        (TARGET_JOBS, lambda key, _: claims.dirty.setdefault(Dataset(*text_parts(key)), set())),
        (RAW_NAMES, lambda key, _: names.resolve_again(key)),
        (SHARES, lambda key, _: _mark_share_dirty(claims, key)),
        (SIGHTED_NAMES, lambda key, _: sightings.names.resolve_again(key)),
        (
            SIGHTED_SLOTS,
            lambda key, slot: None if rebuilding else sightings.drop_unclaimed(key, slot),
        ),
    ]
    while cursor.step < len(steps):
        table, visit = steps[cursor.step]
        rows = list(islice(state[table].scan(start=cursor.start), budget + 1))
        for key, value in rows[:budget]:
            visit(key, value)
        if len(rows) > budget:
            next_key, _ = rows[budget]
            state[_CURSOR].put(b"", _Cursor(cursor.step, next_key))
            return
        cursor = _Cursor(cursor.step + 1)
        budget -= len(rows)
    state[_CURSOR].delete(b"")


def _mark_share_dirty(claims: ClaimIndex, key: bytes) -> None:
    """After a rebuild, a claimant may have a share and no claim."""
    target, claimant = split_share_key(key)
    claims.dirty[target].add(claimant)
