"""Collects what the stages make of one batch, until it is committed."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from streamproc.config.settings import Limits, Source
from streamproc.embedded.results import Result
from streamproc.model.lanes import (
    DEAD_LETTER_LANE,
    source_id_of,
)
from streamproc.model.messages import JobsMessage
from streamproc.model.records import Incoming
from streamproc.runtime.batch_stats import BatchStats
from streamproc.runtime.dead_letters import (
    expire_dead_letters,
    remove_dead_letter,
    store_dead_letter,
)
from streamproc.stages.contract import Output, Stage
from streamproc.stages.ingest.stage import IngestStage
from streamproc.stages.ingest.unread import reject_unread
from streamproc.stages.ingest.venice.signals import Signal
from streamproc.state.offsets import LanePosition, position_row
from streamproc.state.rocks import Database
from streamproc.state.tables import State

In = TypeVar("In")
Out = TypeVar("Out")

Positions = Mapping[str, LanePosition]
"""By lane: where it reads next in Kafka, once the batch is committed."""


class Transaction:
    """The changes and outputs of all lanes for one commit, while they are only in memory."""

    def __init__(self, database: Database, now_ms: int) -> None:
        self.now_ms = now_ms
        self.result = Result()
        self.stats = BatchStats()
        self.lanes_with_more: set[str] = set()
        self._database = database
        self._states: dict[str, State] = {}

    def state(self, lane: str) -> State:
        if lane not in self._states:
            self._states[lane] = State(self._database.cached_lane(lane))
        return self._states[lane]

    def process(self, lane: str, stage: Stage[In, Out], batch: Sequence[In]) -> list[Out]:
        """Run a stage on a batch, and return its messages for the next stage."""
        return self._collect(lane, stage.process(batch, self.state(lane), self.now_ms))

    def signal(self, lane: str, stage: IngestStage, signal: Signal) -> list[JobsMessage]:
        return self._collect(lane, stage.signal(signal, self.state(lane), self.now_ms))

    def reject_unread(
        self, lane: str, record: Incoming, error: str, source: Source, limits: Limits
    ) -> None:
        self._collect(
            lane, reject_unread(record, error, source, limits, self.state(lane), self.now_ms)
        )

    def update_dead_letters(self, redriven_keys: Sequence[bytes], max_age_ms: int) -> None:
        """Remove the redriven dead letters, store the new ones, and expire the old ones.

        In that order, a redriven record that fails again is kept.
        """
        state = self.state(DEAD_LETTER_LANE)
        for key in redriven_keys:
            remove_dead_letter(state, key)
        for dead_letter in self.result.dead_letters:
            store_dead_letter(state, dead_letter, self.now_ms)
        if expire_dead_letters(state, self.now_ms - max_age_ms):
            self.lanes_with_more.add(DEAD_LETTER_LANE)

    def changes(self, positions: Positions) -> dict[str, dict[bytes, bytes | None]]:
        """The rows to write, by lane, with the lanes' new positions among them."""
        changes = {lane: rows for lane, state in self._states.items() if (rows := state.changes())}
        for lane, position in positions.items():
            changes.setdefault(lane, {}).update(position_row(position))
        return changes

    def _collect(self, lane: str, output: Output[Out]) -> list[Out]:
        self.result.add(output)
        self.stats.count_outcomes(source_id_of(lane), output.outcomes)
        if output.more:
            self.lanes_with_more.add(lane)
        return output.messages
