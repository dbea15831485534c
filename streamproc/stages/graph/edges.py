"""Uniting the claims on one target into its edges, and finding what changed."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from streamproc.model.datasets import Dataset, Job, Link, merge_links
from streamproc.model.digests import digest_of
from streamproc.model.edges import Edge, EdgeChange, Op
from streamproc.model.reports import Input
from streamproc.stages.graph import history
from streamproc.stages.graph.removal_reasons import RemovalReason, take_removal_reasons
from streamproc.stages.graph.tables import ADDED, DOWNSTREAM, EDGES, NODES, node_key
from streamproc.state.keys import dataset_key
from streamproc.state.tables import State, Table


class Removal(Struct, frozen=True, array_like=True):
    """All that stays of a removed edge: its version goes on if it comes back."""

    version: int
    time_ms: int
    departure: RemovalReason | None = None
    """None where no claim ended: a rule or a symlink gave its claims other ends."""


REMOVED = Table("removed", Removal, on_rebuild="keep")

DEGREES = Table("degree", int, on_rebuild="keep")
"""Each node's live edges. Scanning for one would wade through all that were just removed."""

TARGET_JOBS = Table("target-jobs", list[tuple[Job, bytes]], large=True, on_rebuild="keep")
"""By target: a digest of what each job says about it."""


class EdgeWriter:
    def __init__(self, state: State, now_ms: int) -> None:
        self._state = state
        self._now_ms = now_ms
        self._edges = state[EDGES]
        self._downstream = state[DOWNSTREAM]
        self._removed = state[REMOVED]

    def replace(self, target: Dataset, said: list[tuple[Job, Input]]) -> list[EdgeChange]:
        """Make a target's edges the union of these resolved feeds."""
        links: dict[Dataset, list[Link]] = defaultdict(list)
        jobs: dict[Dataset, set[Job]] = defaultdict(set)
        for job, feed in said:
            links[feed.source] += feed.links
            jobs[feed.source].add(job)
        stored = {edge.source: edge for _, edge in self._edges.scan(dataset_key(target))}

        changes, deltas, departures = [], [], take_removal_reasons(self._state, target)
        for source in sorted(stored.keys() | links.keys()):
            old = stored.get(source)
            columns, makers = merge_links(links[source]), tuple(sorted(jobs[source]))
            if old and (old.columns, old.jobs) == (columns, makers):
                continue
            version = old.version if old else self._take_removed_version(target, source)
            edge = Edge(source, target, version + 1, columns, makers)
            op: Op = "remove" if not makers else "update" if old else "add"
            self._store(op, edge, departures.get(source))
            changes.append(EdgeChange(op, edge))
            deltas.append(_delta(op, old, edge))

        if (changed_jobs := self._changed_jobs(target, said)) or deltas:
            change = history.TargetChange(self._now_ms, target, tuple(deltas), changed_jobs)
            history.append(self._state, change)
        return changes

    def _take_removed_version(self, target: Dataset, source: Dataset) -> int:
        key = dataset_key(target) + dataset_key(source)
        if (removal := self._removed.get(key)) is None:
            return 0
        self._removed.delete(key)
        return removal.version

    def _store(self, op: Op, edge: Edge, departure: RemovalReason | None) -> None:
        source, target = dataset_key(edge.source), dataset_key(edge.target)
        if op == "remove":
            self._edges.delete(target + source)
            self._downstream.delete(source + target)
            self._removed.put(target + source, Removal(edge.version, self._now_ms, departure))
            self._state[ADDED].delete(target + source)
            self._connect(edge, -1)
            return
        self._edges.put(target + source, edge)
        if op == "add":
            self._downstream.put(source + target, edge.target)
            self._state[ADDED].put(target + source, self._now_ms)
            self._connect(edge, 1)

    def _connect(self, edge: Edge, change: int) -> None:
        nodes, degrees = self._state[NODES], self._state[DEGREES]
        for node in (edge.source, edge.target):
            before = degrees.get(key := dataset_key(node)) or 0
            if not before:
                nodes.put(node_key(node), node)
            if before + change:
                degrees.put(key, before + change)
            else:
                degrees.delete(key)
                nodes.delete(node_key(node))

    def _changed_jobs(self, target: Dataset, said: Iterable[tuple[Job, Input]]) -> tuple[Job, ...]:
        feeds: dict[Job, set[Input]] = defaultdict(set)
        for job, feed in said:
            feeds[job].add(feed)
        parts = {(job, digest_of(sorted(own))) for job, own in feeds.items()}
        rows, key = self._state[TARGET_JOBS], dataset_key(target)
        differing = parts.symmetric_difference(rows.get(key) or ())
        if not parts:
            rows.delete(key)
        elif differing:
            rows.put(key, sorted(parts))
        return tuple(sorted({job for job, _ in differing}))


def _delta(op: Op, old: Edge | None, new: Edge) -> history.EdgeDelta:
    before, after = set(old.columns if old else ()), set(new.columns)
    added = tuple(link for link in new.columns if link not in before)
    return history.EdgeDelta(new.source, op, new.version, added, tuple(sorted(before - after)))
