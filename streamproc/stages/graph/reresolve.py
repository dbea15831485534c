"""When the operator's rules change, every stored claim is resolved again, a part at a time."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from msgspec import Struct

from streamproc.config.rules import Naming
from streamproc.model.datasets import Dataset
from streamproc.stages.graph.claim_index import INDEXED_CLAIMS, SLOTS_BY_PATH, ClaimIndex
from streamproc.stages.graph.edges import TARGET_JOBS
from streamproc.stages.graph.resolver import RULES, SYMLINKS, SYMLINKS_AT, Resolver, stored_rules
from streamproc.stages.graph.usage import SPELLINGS, Usage
from streamproc.state.keys import text_parts
from streamproc.state.tables import State, Table


class _Cursor(Struct, array_like=True):
    step: int = 0
    start: bytes = b""


_CURSOR = Table("re-resolving", _Cursor, on_rebuild="clear")


def adopt(state: State, rules: Naming) -> bool:
    """True if the rules are new to claims that exist."""
    if rules == stored_rules(state):
        return False
    state[RULES].put(b"", rules)
    look_at_everything(state)
    return any(state[INDEXED_CLAIMS].scan())


def look_at_everything(state: State) -> None:
    state[_CURSOR].put(b"", _Cursor())


def is_re_resolving(state: State) -> bool:
    return state[_CURSOR].get(b"") is not None


def re_resolve(state: State, resolver: Resolver, placement: ClaimIndex, budget: int) -> None:
    """Claims and symlinks may go on arriving: each step is harmless to do twice."""
    if (cursor := state[_CURSOR].get(b"")) is None:
        return
    steps: list[tuple[Table[Any], Callable[[bytes, Any], object]]] = [
        (SLOTS_BY_PATH, lambda key, _: state[SLOTS_BY_PATH].delete(key)),
        (SYMLINKS_AT, lambda key, _: state[SYMLINKS_AT].delete(key)),
        (SYMLINKS, lambda _, symlink: resolver.index(symlink)),
        (INDEXED_CLAIMS, lambda slot, _: placement.resolve_again(slot)),
        # After a rebuild, a target may have edges and no claim.
        (TARGET_JOBS, lambda key, _: placement.dirty.setdefault(Dataset(*text_parts(key)))),
        (SPELLINGS, lambda key, _: Usage(state, resolver).resolve_again(key)),
    ]
    while cursor.step < len(steps):
        table, visit = steps[cursor.step]
        rows = list(islice(state[table].scan(start=cursor.start), budget + 1))
        for key, value in rows[:budget]:
            visit(key, value)
        if len(rows) > budget:
            state[_CURSOR].put(b"", _Cursor(cursor.step, rows[budget][0]))
            return
        cursor, budget = _Cursor(cursor.step + 1), budget - len(rows)
    state[_CURSOR].delete(b"")
