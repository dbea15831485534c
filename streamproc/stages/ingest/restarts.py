"""The places at which an upstream restarted its offsets, and the recovery of what was dropped."""

import sys
from typing import Protocol

from msgspec import Struct

from streamproc.envelopes.headers import Upstream
from streamproc.model.records import REPLAY, BadRecord, Incoming, Origin
from streamproc.stages.ingest.drop_runs import DropRun
from streamproc.stages.ingest.envelope import Envelope
from streamproc.stages.ingest.outcomes import Outcome, Reason
from streamproc.state.tables import State, Table

_MAX_RESTARTS = 2_048

READ_BEFORE = Outcome(REPLAY, Reason("it was read before, and `rewind --recover` passed over it"))


class Restart(Struct, frozen=True, array_like=True):
    """An operator's word that a watermark starts anew at an offset of the lane's topic."""

    topic: str
    offset: int
    upstream: Upstream | None
    """None stands for every upstream."""


RESTARTS = Table("upstream-restart", list[Restart], large=True, on_rebuild="keep")
"""One row. It outlives the watermarks, so that reading again keeps the same records."""


def stored_restarts(state: State) -> list[Restart]:
    return state[RESTARTS].get(b"") or []


def add_restart(state: State, restart: Restart) -> None:
    restarts = stored_restarts(state)
    if restart not in restarts:
        state[RESTARTS].put(b"", [*restarts, restart][-_MAX_RESTARTS:])


def forget_restarts(state: State, topic: str) -> None:
    if restarts := stored_restarts(state):
        state[RESTARTS].put(b"", [restart for restart in restarts if restart.topic != topic])


class Restarts:
    """Looks up a lane's restarts during one batch. It is false if there are none."""

    def __init__(self, state: State) -> None:
        self._by_upstream: dict[Upstream | None, list[Restart]] = {}
        for restart in stored_restarts(state):
            self._by_upstream.setdefault(restart.upstream, []).append(restart)

    def __bool__(self) -> bool:
        return bool(self._by_upstream)

    def are_past(self, upstream: Upstream, set_by: Origin, at: Origin) -> bool:
        """Say whether none bears on a watermark, for any record from `at` on."""
        last = Origin(at.topic, at.partition, sys.maxsize)
        return not (self.since(upstream, set_by, at) or self.since(upstream, set_by, last))

    def since(self, upstream: Upstream, set_by: Origin, record: Incoming | Origin) -> int:
        """Count the restarts from a watermark's record to this one. Negative if this is earlier."""
        count = 0
        for key in (upstream, None):
            for restart in self._by_upstream.get(key, ()):
                if restart.topic == record.topic:
                    applied = set_by.topic == restart.topic and set_by.offset >= restart.offset
                    count += (record.offset >= restart.offset) - applied
        return count


class Recovery(Struct, array_like=True):
    """A second reading of part of a topic, which takes only the records of some runs of drops."""

    topic: str
    until: int
    """The first offset that the lane had not read."""
    runs: list[tuple[Upstream, DropRun]]

    def wants(self, upstream: Upstream, record: Incoming) -> bool:
        return any(run.covers(record) and of == upstream for of, run in self.runs)

    def has_begun(self, upstream: Upstream, record: Incoming) -> bool:
        """Say whether a record comes after the start of its upstream's first run."""
        return any(run.first <= record.offset and of == upstream for of, run in self.runs)


RECOVERY = Table("recovery", Recovery, large=True, on_rebuild="clear")
"""One row, from `rewind --recover` until the lane reads a record that it had not read."""


class RereadingEnvelope(Envelope, Protocol):
    """An envelope that can take part in a `Recovery`."""

    def take_again(self, record: Incoming, recovery: Recovery) -> Outcome:
        """Handle a message that was read before. It has no output, unless the recovery wants it."""
        ...


class RecoveringEnvelope:
    """Wraps an envelope while a `Recovery` lasts, so that nothing is output twice."""

    def __init__(self, envelope: RereadingEnvelope, recovery: Recovery, state: State) -> None:
        self._envelope = envelope
        self._recovery = recovery
        self._state = state

    def take(self, record: Incoming) -> Outcome:
        recovery = self._recovery
        if record.topic != recovery.topic:
            return self._envelope.take(record)
        if record.offset >= recovery.until:
            self._state[RECOVERY].delete(b"")
            return self._envelope.take(record)
        try:
            return self._envelope.take_again(record, recovery)
        except BadRecord as error:
            # Only a record that got as far as its value can be rejected for the first time.
            if error.record is None:
                return READ_BEFORE
            raise

    def finish(self) -> bool:
        return self._envelope.finish()
