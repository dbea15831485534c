"""Processing a record that an operator has sent again, in an intake lane."""

from collections.abc import Sequence

from msgspec.structs import replace

from streamproc.config.settings import Config, Source
from streamproc.envelopes.headers import POSITION_HEADERS
from streamproc.model.messages import JobsMessage, Ranked
from streamproc.model.records import REPLAY, BadRecord, Incoming, Record
from streamproc.stages.contract import Output
from streamproc.stages.ingest.batch_log import BatchLog
from streamproc.stages.ingest.outcomes import PROCESSED_OUTCOME, Outcome, Reason
from streamproc.stages.ingest.reader import BatchReader
from streamproc.stages.ingest.redrive import REDRIVE_HEADER, Redrive
from streamproc.stages.ingest.venice.store_info import StoreInfo
from streamproc.state.memory import memory_state
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

_FORWARDED = Table("resent-forwarded", bool, on_rebuild="clear")
"""By `Redrive.identity`. No watermark drops a redrive, so this stops it being forwarded twice."""
_FORWARDED_BY_TIME = TimerQueue("resent-forwarded-by-time", bytes, on_rebuild="clear")
_MAX_FORGOTTEN_PER_BATCH = 1_000

_ALREADY_FORWARDED = Outcome(REPLAY, Reason("it was sent again before, and forwarded then"))


class Redriver:
    """Reads the redriven records of one batch, each with the envelope of its own source.

    That source's state belongs to another lane, so each record is read on an empty state in
    memory. `store_infos` is by source id, and is filled as sources are met.
    """

    def __init__(
        self,
        config: Config,
        store_infos: dict[str, StoreInfo],
        state: State,
        output: Output[JobsMessage],
        log: BatchLog,
        now_ms: int,
    ) -> None:
        self._config = config
        self._store_infos = store_infos
        self._state = state
        self._output = output
        self._log = log
        self._now_ms = now_ms

    def take(self, wrapped: Incoming) -> Outcome:
        """Unwrap and read a record. Its outcome is the wrapper's outcome too."""
        redrive = Redrive.unwrap(wrapped.value)
        source = redrive.source_in(self._config)
        record = redrive.unfiltered
        is_nested = REDRIVE_HEADER in dict(record.headers)
        if is_nested or (redrive.before and source.envelope != "venice"):
            raise BadRecord("invalid header", f"{REDRIVE_HEADER} holds more than one record")
        if self._state[_FORWARDED].get(redrive.identity):
            outcome = _ALREADY_FORWARDED
        else:
            outcome = self._process(redrive, source, record)
        self._log.add_redrive(record, outcome)
        return outcome

    def _process(self, redrive: Redrive, source: Source, record: Record) -> Outcome:
        state = memory_state()
        self._read(source, redrive.before, state, Output())
        produced: Output[JobsMessage] = Output()
        outcomes = self._read(source, [record], state, produced)

        self._output.dead_letters += produced.dead_letters
        # Whether a newer value was forwarded was checked, or overruled, when it was sent again.
        produced.forwarded += (m.record for m in produced.messages if isinstance(m, Ranked))
        if produced.forwarded:
            # Without its old position, so that a watermark downstream does not drop it.
            self._output.forwarded += (
                replace(each, headers=[h for h in each.headers if h[0] not in POSITION_HEADERS])
                for each in produced.forwarded
            )
            identity = redrive.identity
            self._state[_FORWARDED].put(identity, True)
            _FORWARDED_BY_TIME.add(self._state, self._now_ms, identity, identity)
        # A forwarding source's only messages describe its topology, which its own lanes announce.
        if not source.records_topic:
            self._output.messages += produced.messages
        return outcomes.get(0, PROCESSED_OUTCOME)

    def _read(
        self, source: Source, records: Sequence[Record], state: State, output: Output[JobsMessage]
    ) -> dict[int, Outcome]:
        store_info = self._store_infos.setdefault(source.id, StoreInfo(source))
        reader = BatchReader(self._config, store_info, state, output, self._now_ms)
        outcomes = reader.read(records)
        reader.expire()
        return outcomes


def forget_forwarded(state: State, until_ms: int) -> None:
    """Forget a bounded number of the redrives that were forwarded up to that time."""
    for identity in _FORWARDED_BY_TIME.take(state, until_ms, _MAX_FORGOTTEN_PER_BATCH):
        state[_FORWARDED].delete(identity)
