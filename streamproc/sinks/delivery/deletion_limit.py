"""The limit on how many edges a sink may remove in an hour without an operator's confirmation."""

from msgspec.structs import replace

from streamproc.model.datasets import Dataset
from streamproc.sinks.delivery.state import SinkState
from streamproc.stages.graph import sink_tables
from streamproc.stages.graph.sink_tables import PendingTarget

_MINUTE_MS = 60_000
_HOUR_MS = 3_600_000


class DeletionLimit:
    """Holds every target that would lose edges, and releases them all if they are few enough.

    A wrong naming rule can remove much of the graph, one target at a time. So no removal is sent
    when it is first planned. Its target is held, and the limit is *counting*. Once the queue is
    empty, `review` sees the total. It either releases the targets, which are then queued with
    permission to remove their edges, or sets the sink *braked* until `confirm`.

    A dataset that loses an owner, a tag or its schema counts as one edge.

    A held target that no longer loses edges is dropped, and the last one ends the braked state.
    """

    def __init__(self, sink: SinkState) -> None:
        self._sink = sink
        self._progress = sink.progress

    @property
    def is_counting(self) -> bool:
        """Whether there are held removals that `review` has not yet decided on."""
        return bool(self._progress.held_edges) and not self._progress.braked

    def allows(self, entry: PendingTarget, removed_edges: int) -> bool:
        """Whether the target may lose that many edges now. A withdrawal has no limit."""
        return self._progress.withdrawn or removed_edges <= entry.allowed_removals

    def holds(self, target: Dataset) -> bool:
        return self._sink.lane[sink_tables.HELD].get(self._sink.key(target)) is not None

    def set_held(self, entry: PendingTarget, edges: int, now_ms: int) -> None:
        """Record how many removals of a target are held. With none, the target is not held."""
        progress = self._progress
        rows = self._sink.lane[sink_tables.HELD]
        key = self._sink.key(entry.target)
        if not progress.held_edges:
            progress.held_since_ms = now_ms
        if old := rows.get(key):
            progress.held_edges -= old.allowed_removals
            rows.delete(key)
        if edges:
            progress.held_edges += edges
            rows.put(key, replace(entry, allowed_removals=edges, jobs=()))
        if not progress.held_edges:
            progress.braked = False

    def review(self, max_removals: int, now_ms: int) -> bool:
        """Release the held targets or set the sink braked. Returns False if it is not yet time."""
        progress = self._progress
        if not self.is_counting:
            return False
        # A busy sink's queue may never be empty, so the wait ends after a minute.
        if progress.pending and now_ms - progress.held_since_ms < _MINUTE_MS:
            return False
        recent = {
            minute: edges for minute, edges in progress.removals if minute > now_ms - _HOUR_MS
        }
        if progress.holds_orphans or sum(recent.values()) + progress.held_edges > max_removals:
            progress.braked = True
        else:
            this_minute = now_ms - now_ms % _MINUTE_MS
            recent[this_minute] = recent.get(this_minute, 0) + progress.held_edges
            progress.removals = list(recent.items())
            self._release()
        return True

    def confirm(self) -> None:
        """Release every held target, and start the hour's count again."""
        self._progress.removals = []
        self.forget_orphans()
        self._release()

    def expect_orphans(self) -> None:
        """Make the next removals wait for `confirm` however few they are, except in a withdrawal.

        The orphans may belong to another deployment that has the same name.
        """
        self._progress.holds_orphans = not self._progress.withdrawn

    def forget_orphans(self) -> None:
        self._progress.holds_orphans = False

    def _release(self) -> None:
        self._progress.braked = False
        self._sink.start_release_sweep()
