"""An ingest lane's bookkeeping for one batch: counters, the outcome log and last-seen times."""

from collections.abc import Sequence
from operator import attrgetter

from streamproc.config.settings import Limits
from streamproc.model.messages import JobsMessage
from streamproc.model.records import PROCESSED, REPLAY, Incoming
from streamproc.stages.contract import Output
from streamproc.stages.ingest.last_seen import update_last_seen
from streamproc.stages.ingest.outcome_log import OutcomeLog, Stretch
from streamproc.stages.ingest.outcomes import ChunkEnd, Outcome
from streamproc.state.tables import State, Table

OUTCOME_COUNTS = Table("outcome-count", int, on_rebuild="keep")
"""The lane's running totals of `Output.outcomes`."""

NOTE_COUNTS = Table("note-count", int, on_rebuild="keep")
"""The lane's running totals of `Output.notes`."""


class BatchLog:
    """Counts and logs what became of the messages of one batch, for `status` and `explain`."""

    def __init__(
        self, state: State, limits: Limits, output: Output[JobsMessage], now_ms: int
    ) -> None:
        self._state = state
        self._output = output
        self._now_ms = now_ms
        self._outcome_log = OutcomeLog(state, limits, now_ms)
        self._chunk_ends: list[tuple[bytes, ChunkEnd, int | None]] = []

    def add_chunk_end(self, attempt: bytes, how: ChunkEnd, offset: int | None) -> None:
        """Remember that chunks left the buffer, because of the message at `offset` if any."""
        self._chunk_ends.append((attempt, how, offset))

    def add_redrive(self, record: Incoming, outcome: Outcome) -> None:
        """Log a redriven record under its original offset. Only its wrapper is counted."""
        stretch = Stretch(record.topic, record.partition, [record.offset], {0: outcome})
        self._outcome_log.add(stretch, resent=True)

    def write(self, stretches: Sequence[Stretch]) -> None:
        """Store it all, once the batch is read."""
        output, log = self._output, self._outcome_log
        for stretch in stretches:
            if replays := sum(map(len, stretch.replays.values())):
                output.outcomes[REPLAY] += replays
            if processed := len(stretch.offsets) - len(stretch.outcomes) - replays:
                output.outcomes[PROCESSED] += processed
            output.outcomes.update(map(attrgetter("name"), stretch.outcomes.values()))
            log.add(stretch)
        add_to_counters(self._state, output)

        # After the batch's rows, because `end_of` searches forward from a chunk's row.
        for attempt, how, offset in self._chunk_ends:
            log.add_end(attempt, how, offset)
        if log.trim():
            output.more = True

        if stretches:
            update_last_seen(self._state, output.messages, self._now_ms)


def add_to_counters(state: State, output: Output[JobsMessage]) -> None:
    """Add an output's outcomes and notes to the lane's running totals."""
    for table, counts in ((OUTCOME_COUNTS, output.outcomes), (NOTE_COUNTS, output.notes)):
        for name, count in counts.items():
            key = name.encode()
            state[table].put(key, (state[table].get(key) or 0) + count)
