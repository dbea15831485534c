"""Takes credentials out of the graph lane's rows that no claim replaces.

The jobs lanes withdraw the old claims and send clean ones, which moves the edges. That leaves
symlinks, dataset facts, removed edges, the history, rules, marks and the sinks' errors. Each jobs
lane starts this pass again when it has finished.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from streamproc.model.claims import Claim
from streamproc.model.dataset_facts import AnyDatasetFact, ColumnsSeen, Read, Wrote
from streamproc.model.datasets import Dataset
from streamproc.model.edges import Edge, EdgeChange
from streamproc.model.reports import Symlink
from streamproc.naming.credentials import may_have_credentials
from streamproc.naming.stored_names import (
    is_scrubbed,
    scrubbed,
    scrubbed_partitions,
    scrubbed_witness,
)
from streamproc.stages import scrub
from streamproc.stages.graph import history, partition_writes, reresolve, sink_tables, usage
from streamproc.stages.graph.claim_reader import CLAIMS, INDEXED_CLAIMS
from streamproc.stages.graph.edges import REMOVED, TARGET_JOBS, Removal
from streamproc.stages.graph.raw_names import RAW_NAMES, RawName, RawNames
from streamproc.stages.graph.resolver import RULES, SYMLINKS, Resolver, add_symlink
from streamproc.stages.graph.tables import EDGES, GOAL_MARKS, NODES
from streamproc.state.keys import dataset_key, key_number, text_key, text_parts
from streamproc.state.tables import State, Table

SCRUBBED_TABLES = (INDEXED_CLAIMS, EDGES, REMOVED, RAW_NAMES, SYMLINKS, GOAL_MARKS)

_NAME_KEY_BYTES = 16
_WITHHELD = "a message from before the upgrade, which may have had credentials"


def may_have_old_names(state: State) -> bool:
    """Whether the lane is of format 1 or 2, and the passes of all lanes have yet to end."""
    progress = scrub.progress_of(state, SCRUBBED_TABLES, has_input=False)
    return progress.step is not None or progress.awaits_jobs


def has_old_names(state: State) -> bool:
    """Whether a pass has work to do. This reads a few rows for each dataset, and no edge."""
    if not may_have_old_names(state):
        return False
    named: list[Table[Any]] = [NODES, RAW_NAMES, TARGET_JOBS, SYMLINKS, usage.READS, REMOVED]
    errors = (row.error or "" for _, row in state[sink_tables.PROGRESS].scan())
    return (
        not all(is_scrubbed(value) for table in named for _, value in state[table].scan())
        or any(_mark_key(key) != key for key in state.keys(GOAL_MARKS))
        or any(map(may_have_credentials, errors))
    )


class GraphScrub:
    """One batch's part of the pass. A fact is deleted, and given to `store` under clean names."""

    def __init__(
        self,
        state: State,
        resolver: Resolver,
        names: RawNames,
        store: Callable[[AnyDatasetFact], None],
    ) -> None:
        self._state = state
        self._resolver = resolver
        self._names = names
        self._store = store
        self.erased: list[Edge] = []
        """The removed edges that are forgotten, because their names had credentials."""

    @property
    def _steps(self) -> list[scrub.Step]:
        """They are not kept, since that cycle would keep the whole batch in memory."""
        return [
            (SYMLINKS, self._move_symlink),
            (usage.COLUMNS, self._move_columns),
            (usage.READS, self._move_reads),
            (partition_writes.BY_ARRIVAL.table, self._move_writes),
            (RAW_NAMES, self._remove_name),
            (REMOVED, self._scrub_removal),
            (history.CHANGES, self._scrub_change),
            scrub.storing_again(self._state, RULES),
            (GOAL_MARKS, self._move_mark),
            (sink_tables.PROGRESS, self._scrub_error),
            (sink_tables.REFUSED, self._scrub_refusal),
            (CLAIMS, self._check_claim),
        ]

    def move_symlinks(self) -> None:
        """Before edges are computed, so that a clean path resolves to its table at once."""
        scrub.continue_pass(self._state, self._steps, until=1)

    def continue_pass(self) -> None:
        """Only while every edge is up to date, since a removal adds to what is to be scrubbed."""
        if scrub.continue_pass(self._state, self._steps):
            partition_writes.BY_ARRIVAL.trim_head(self._state)

    def _move_symlink(self, key: bytes, symlink: Symlink) -> bool:
        if is_scrubbed(symlink):
            return False
        self._state[SYMLINKS].delete(key)
        add_symlink(self._state, self._resolver, scrubbed(symlink))
        reresolve.start_pass(self._state)
        return True

    def _move_columns(self, key: bytes, columns: list[str]) -> bool:
        name = self._state[RAW_NAMES].get(key)
        if name is None or is_scrubbed(name.ref):
            return False
        self._state[usage.COLUMNS].delete(key)
        self._store(ColumnsSeen(scrubbed(name.ref), tuple(columns), name.is_view))
        return True

    def _move_reads(self, key: bytes, record: usage.ReadRecord) -> bool:
        name_key = key[:_NAME_KEY_BYTES]
        name = self._state[RAW_NAMES].get(name_key)
        if name is None or is_scrubbed((name.ref, record.reader)):
            return False
        self._state[usage.READS].delete(key)
        name.readers -= 1
        self._names.put(name_key, name)
        ref, reader = scrubbed((name.ref, record.reader))
        last = Read(ref, reader, (), record.last_ms, record.only_run, record.ongoing)
        columns_by_time: dict[int, list[str]] = defaultdict(list)
        for column, time_ms in record.columns.items():
            columns_by_time[time_ms].append(column)
        for time_ms, columns in columns_by_time.items():
            self._store(replace(last, columns=tuple(columns), time_ms=time_ms))
        if record.unlisted_ms is not None:
            self._store(replace(last, columns=None, time_ms=record.unlisted_ms))
        self._store(last)
        return True

    def _move_writes(self, timer: bytes, key: bytes) -> bool:
        name = self._state[RAW_NAMES].get(key[:_NAME_KEY_BYTES])
        writes = self._state[partition_writes.WRITES].get(key)
        if name is None or writes is None:
            return False
        keys, *values = text_parts(key[_NAME_KEY_BYTES:])
        stored = (tuple(zip(keys.split(","), values, strict=False)),)
        partitions = scrubbed_partitions(stored)
        if partitions == stored and is_scrubbed(name.ref):
            return False
        partition_writes.BY_ARRIVAL.remove(self._state, key_number(timer), key)
        self._state[partition_writes.WRITES].delete(key)
        for time_us, run in writes.runs:
            self._store(Wrote(scrubbed(name.ref), partitions, run, time_us))
        return True

    def _remove_name(self, key: bytes, name: RawName) -> bool:
        if is_scrubbed(name.ref):
            return False
        self._store(ColumnsSeen(scrubbed(name.ref), (), name.is_view))
        self._names.remove(key)
        return True

    def _scrub_removal(self, key: bytes, removal: Removal) -> bool:
        parts = text_parts(key)
        edge = Edge(Dataset(*parts[2:]), Dataset(*parts[:2]), removal.version)
        if not is_scrubbed(edge):
            self._state[REMOVED].delete(key)
            self.erased.append(edge)
        elif not is_scrubbed(removal):
            self._state[REMOVED].put(key, scrubbed(removal))
        else:
            return False
        return True

    def _scrub_change(self, key: bytes, change: history.TargetChange) -> bool:
        """An old name's changes are dropped: under the clean name they would contradict its own."""
        if is_scrubbed(change):
            return False
        self._mark_sent_items(change)
        edges = tuple(each for each in change.edges if is_scrubbed((each.source, change.target)))
        history.rewrite(self._state, key, scrubbed(replace(change, edges=edges)))
        return True

    def _mark_sent_items(self, change: history.TargetChange) -> None:
        """A key has a job's name in a form in which credentials can no longer be recognised."""
        old_jobs = (job for job in change.jobs if not is_scrubbed(job))
        digests = [sink_tables.item_digest(job, change.target) for job in old_jobs]
        if not digests:
            return

        def marked(key: str, item: sink_tables.SentItem) -> sink_tables.SentItem:
            return replace(item, has_old_job=True) if any(d in key for d in digests) else item

        sent, sent_items = self._state[sink_tables.SENT], self._state[sink_tables.SENT_ITEMS]
        for sink in self._state.keys(sink_tables.PROGRESS):
            prefix = sink + dataset_key(change.target)
            if row := sent.get(prefix):
                sent.put(prefix, (row[0], {key: marked(key, row[1][key]) for key in row[1]}))
            for key, item in list(sent_items.scan(prefix)):
                sent_items.put(key, marked(text_parts(key)[-1], item))

    def _move_mark(self, key: bytes, mark: tuple[bool, int]) -> bool:
        clean = _mark_key(key)
        if clean == key:
            return False
        marks = self._state[GOAL_MARKS]
        marks.delete(key)
        marks.put(clean, max(mark, marks.get(clean) or mark, key=lambda each: each[1]))
        return True

    def _scrub_error(self, key: bytes, progress: sink_tables.SinkProgress) -> bool:
        """A catalog may quote a name in any form, so its message cannot be reduced."""
        if not may_have_credentials(progress.error or ""):
            return False
        self._state[sink_tables.PROGRESS].put(key, replace(progress, error=_WITHHELD))
        return True

    def _scrub_refusal(self, key: bytes, refusal: sink_tables.RefusedTarget) -> bool:
        refusals, sinks = self._state[sink_tables.REFUSED], self._state[sink_tables.PROGRESS]
        if not is_scrubbed(refusal.target):
            refusals.delete(key)
            sink = text_key(text_parts(key)[0])
            if progress := sinks.get(sink):
                sinks.put(sink, replace(progress, refused=progress.refused - 1))
        elif may_have_credentials(refusal.message):
            refusals.put(key, replace(refusal, message=_WITHHELD))
        else:
            return False
        return True

    def _check_claim(self, _key: bytes, claim: Claim) -> bool:
        if not is_scrubbed(claim):
            scrub.await_jobs(self._state)
        return False


def _mark_key(stored: bytes) -> bytes:
    track, goal, witness = text_parts(stored)
    return text_key(track, goal, scrubbed_witness(witness))


def publishable(changes: list[EdgeChange]) -> list[EdgeChange]:
    """Leave out the changes to edges with old names, since even a removal repeats the name."""
    return [
        EdgeChange(change.op, replace(change.edge, jobs=scrubbed(change.edge.jobs)))
        for change in changes
        if is_scrubbed((change.edge.source, change.edge.target))
    ]
