"""Merging the claims on one target into its edges, and finding what changed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.datasets import Dataset, Job, Link, merge_links
from streamproc.model.digests import digest_of
from streamproc.model.edges import Edge, EdgeChange, Op
from streamproc.model.reports import Input
from streamproc.stages.graph import history, size
from streamproc.stages.graph.removal_reasons import RemovalReason, take_removal_reasons
from streamproc.stages.graph.shares import Share, are_many, is_crowded, replace_shares
from streamproc.stages.graph.tables import ADDED, DOWNSTREAM, EDGES, NODES, EdgeEnd, node_key
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State, Table


class Removal(Struct, frozen=True, array_like=True):
    """All that is kept of a removed edge."""

    version: int
    time_ms: int
    removal_reason: RemovalReason | None = None
    """None where no claim ended, because a rule or a symlink gave its claims other nodes."""


REMOVED = Table("removed", Removal, on_rebuild="keep")
"""By the key in `EDGES`: each removed edge.

A rebuild keeps it, because an edge that comes back must continue from its last version.
"""

DEGREES = Table("degree", int, on_rebuild="keep")
"""By `dataset_key(node)`: the number of its live edges. A rebuild keeps it with the edges.

It is counted, because a scan for one live edge would pass the tombstones of all removed ones.
"""

TARGET_JOBS = Table("target-jobs", list[tuple[Job, bytes]], large=True, on_rebuild="keep")
"""By `dataset_key(target)`: each job that writes it, with a digest of that job's inputs.

It is empty for a crowded target, whose shares say the same.

A rebuild keeps it, to find the targets that have lost every claim, and the jobs that did change.
"""


def merged_edges(
    target: Dataset, shares: Mapping[bytes, Share], sources: Iterable[Dataset] = ()
) -> list[Edge]:
    """The union of a target's shares, with no versions. Each of `sources` gets an edge anyway."""
    links: dict[Dataset, list[Link]] = defaultdict(list)
    jobs: dict[Dataset, set[Job]] = defaultdict(set)
    for share in shares.values():
        for job, each in share:
            links[each.source] += each.links
            jobs[each.source].add(job)
    return [
        Edge(source, target, 0, merge_links(links[source]), tuple(sorted(jobs[source])))
        for source in sorted({*sources, *links})
    ]


class EdgeWriter:
    """Writes edges, with their indexes and their history, during one batch."""

    def __init__(self, state: State, now_ms: int) -> None:
        self._state = state
        self._now_ms = now_ms
        self._edges = state[EDGES]
        self._downstream = state[DOWNSTREAM]
        self._removed = state[REMOVED]
        self._added = state[ADDED]
        self._degrees = state[DEGREES]

    def replace(self, target: Dataset, shares: Mapping[bytes, Share]) -> list[EdgeChange]:
        """Make a target's edges the union of all its shares, and return what changed."""
        stored = {edge.source: edge for edge in self._edges_into(target)}
        edges = merged_edges(target, shares, stored)
        changed_jobs = self._update_target_jobs(target, shares)
        if are_many(shares):
            edges = [edge.cut() for edge in edges]
            replace_shares(self._state, target, shares)
            self._state[TARGET_JOBS].put(dataset_key(target), [])
        return self._write(target, [(stored.get(new.source), new) for new in edges], changed_jobs)

    def update(self, target: Dataset, shares: Mapping[bytes, Share]) -> list[EdgeChange]:
        """Replace some shares of a crowded target, and return what changed."""
        edges, changed_jobs = replace_shares(self._state, target, shares)
        key = dataset_key(target)
        if not is_crowded(self._state, target):
            self._state[TARGET_JOBS].delete(key)
        pairs = [(self._edges.get(key + dataset_key(new.source)), new) for new in edges]
        return self._write(target, pairs, tuple(sorted(changed_jobs)))

    def adopt(self, change: EdgeChange) -> bool:
        """Store a change that consumers have been sent. False if it, or a later one, is stored."""
        edge = change.edge
        target = dataset_key(edge.target)
        key = target + dataset_key(edge.source)
        old = self._edges.get(key)
        known = old or self._removed.get(key)
        if known and known.version >= edge.version:
            return False
        self._removed.delete(key)
        if change.op == "remove" and not old:
            self._removed.put(key, Removal(edge.version, self._now_ms))
            return True
        op: Op = "remove" if change.op == "remove" else "update" if old else "add"
        self._store(op, old, edge, None)
        if self._state[TARGET_JOBS].get(target) is None:
            self._state[TARGET_JOBS].put(target, [])  # so that a rebuild visits the target
        deltas = (_delta(op, old, edge),)
        history.append(self._state, history.TargetChange(self._now_ms, edge.target, deltas, ()))
        return True

    def _edges_into(self, target: Dataset) -> list[Edge]:
        key = dataset_key(target)
        # Either row would do, but a repair may have lost one.
        if self._state[TARGET_JOBS].get(key) is None and self._degrees.get(key) is None:
            return []
        return [edge for _, edge in self._edges.scan(key)]

    def _write(
        self, target: Dataset, pairs: list[tuple[Edge | None, Edge]], changed_jobs: tuple[Job, ...]
    ) -> list[EdgeChange]:
        """Of pairs of a stored edge and a computed one, store those that differ."""
        reasons = take_removal_reasons(self._state, target)
        changes = []
        deltas = []
        for old, new in pairs:
            if old and replace(old, version=0).cut() == new.cut():
                continue
            version = old.version if old else self._take_removed_version(target, new.source)
            edge = replace(new, version=version + 1)
            op = _op(old, edge)
            self._store(op, old, edge, reasons.get(new.source))
            changes.append(EdgeChange(op, edge))
            deltas.append(_delta(op, old, edge))

        if changed_jobs or deltas:
            change = history.TargetChange(self._now_ms, target, tuple(deltas), changed_jobs)
            history.append(self._state, change)
        return changes

    def _take_removed_version(self, target: Dataset, source: Dataset) -> int:
        key = dataset_key(target) + dataset_key(source)
        if (removal := self._removed.get(key)) is None:
            return 0
        self._removed.delete(key)
        return removal.version

    def _store(self, op: Op, old: Edge | None, edge: Edge, reason: RemovalReason | None) -> None:
        source = dataset_key(edge.source)
        target = dataset_key(edge.target)
        is_live = op != "remove"
        size.count_edge(
            self._state,
            target + source,
            edges=is_live - (old is not None),
            column_links=(len(edge.columns) if is_live else 0) - (len(old.columns) if old else 0),
        )
        if not is_live:
            self._edges.delete(target + source)
            self._downstream.delete(source + target)
            self._removed.put(target + source, Removal(edge.version, self._now_ms, reason))
            self._added.delete(target + source)
            self._change_degrees(edge, -1)
            return
        end = EdgeEnd.of(edge)
        if old is None or end != EdgeEnd.of(old):
            self._downstream.put(source + target, end)
        if op == "update":
            self._edges.put(target + source, edge)
        else:
            self._edges.insert(target + source, edge)
            self._added.put(target + source, self._now_ms)
            self._change_degrees(edge, 1)

    def _change_degrees(self, edge: Edge, change: int) -> None:
        """Count an edge at both its ends. A node is in `NODES` while its count is above zero."""
        for node in (edge.source, edge.target):
            key = dataset_key(node)
            before = self._degrees.get(key) or 0
            if not before:
                self._state[NODES].put(by_name := node_key(node), node)
                size.count_node(self._state, by_name, 1)
            if before + change:
                self._degrees.put(key, before + change)
            else:
                self._degrees.delete(key)
                self._state[NODES].delete(by_name := node_key(node))
                size.count_node(self._state, by_name, -1)

    def _update_target_jobs(
        self, target: Dataset, shares: Mapping[bytes, Share]
    ) -> tuple[Job, ...]:
        """Returns the jobs whose own inputs have changed."""
        by_job: dict[Job, list[Input]] = defaultdict(list)
        inputs = chain.from_iterable(shares.values())
        for job, each in sorted(set(inputs)) if len(shares) > 1 else inputs:
            by_job[job].append(each)
        digests = {(job, digest_of(own)) for job, own in by_job.items()}
        rows = self._state[TARGET_JOBS]
        key = dataset_key(target)
        differing = digests.symmetric_difference(rows.get(key) or ())
        if not digests:
            rows.delete(key)
        elif differing:
            rows.put(key, sorted(digests))
        return tuple(sorted({job for job, _ in differing}))


def _op(old: Edge | None, new: Edge) -> Op:
    if not new.jobs:
        return "remove"
    return "update" if old else "add"


def _delta(op: Op, old: Edge | None, new: Edge) -> history.EdgeDelta:
    if old is None:
        return history.EdgeDelta(new.source, op, new.version, new.columns, ())
    before = set(old.columns)
    added = tuple(link for link in new.columns if link not in before)
    removed = tuple(sorted(before.difference(new.columns)))
    return history.EdgeDelta(new.source, op, new.version, added, removed)
