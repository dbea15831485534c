"""The ingest stage: drop replays, assemble chunks, then parse or forward each record."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from streamproc.config.settings import Config, Source
from streamproc.envelopes.headers import POSITION_HEADERS, room_for_value
from streamproc.formats import Parser
from streamproc.model.messages import Admitted, JobsMessage
from streamproc.model.records import (
    DEAD_LETTER,
    FILE_PARTITION,
    NO_LINEAGE,
    PROCESSED,
    BadRecord,
    DeadLetter,
    Incoming,
    Origin,
    Record,
)
from streamproc.model.reports import Parsed
from streamproc.stages.chunks import ChunkBuffer
from streamproc.stages.plain import PlainEnvelope, Whole
from streamproc.stages.stage import Output
from streamproc.stages.watermarks import Watermarks
from streamproc.state.keys import text_key
from streamproc.state.tables import State, Table

OUTCOME_COUNTS = Table("outcome-count", int)
NOTE_COUNTS = Table("note-count", int)

UNFILTERED = "unfiltered"

_SURELY_SMALL_KEY_BYTES = 64 * 1024

_shared_parser = lru_cache(maxsize=32)(
    Parser
)  # each has a cache of reruns, too large for every lane


class Ingest:
    def __init__(self, config: Config, source: Source) -> None:
        self._source = source
        self._limits = config.limits
        self._parser = _shared_parser((source.hive or config.hive).namespace, config.limits)

    def process(self, batch: Sequence[Incoming], state: State, now_ms: int) -> Output[JobsMessage]:
        output: Output[JobsMessage] = Output()
        chunks = ChunkBuffer(state, self._limits, now_ms)
        envelope = PlainEnvelope(Watermarks(state, output.alarms), chunks, self._limits)
        for record in batch:
            try:
                opened = envelope.open(record)
                if isinstance(opened, str):
                    outcome = opened
                else:
                    record = opened.record
                    outcome = self._deliver(opened, now_ms, output)
            except BadRecord as error:
                rejected = error.record or Record.of(record)
                output.dead_letters.append(DeadLetter(rejected, error.cause, str(error)))
                outcome = DEAD_LETTER
            output.outcomes[outcome] += 1

        # Their pieces were counted when they were buffered, so these are no new outcome.
        given_up, output.more = chunks.give_up()
        output.notes.update(letter.cause for letter in given_up)
        output.dead_letters = [
            replace(letter, source=self._source.id) for letter in output.dead_letters + given_up
        ]
        for table, counts in ((OUTCOME_COUNTS, output.outcomes), (NOTE_COUNTS, output.notes)):
            for name, count in counts.items():
                state[table].put(name.encode(), (state[table].get(name.encode()) or 0) + count)
        return output

    def _deliver(self, whole: Whole, now_ms: int, output: Output[JobsMessage]) -> str:
        record, limit = whole.record, self._limits.event_bytes
        if whole.position is None and record.partition != FILE_PARTITION:
            output.notes[UNFILTERED] += 1
        if (size := len(record.value or b"")) > limit:
            raise BadRecord("too large", f"{size:,} bytes is over limits.event_bytes ({limit:,})")
        if self._source.records_topic:
            output.forwarded.append(_forwarded(whole, self._source.records_topic))
            return PROCESSED

        parsed = self._parse(record.value, now_ms)
        for report in parsed.reports:
            owner = text_key("job", report.job_namespace, report.job_name)
            output.messages.append(Admitted(owner, report, Origin.of(record), self._source.id))
        if parsed.no_lineage:
            output.notes[parsed.no_lineage] += 1
            return NO_LINEAGE
        return PROCESSED

    def _parse(self, value: bytes | None, now_ms: int) -> Parsed:
        if value is None:
            return Parsed((), no_lineage="tombstone")
        parsed = self._parser.parse(value)
        # A run from the future would outrank every real one until that time came.
        ahead = self._limits.time_ahead
        for report in parsed.reports:
            if report.time_us is not None and report.time_us > (now_ms + ahead.ms) * 1000:
                raise BadRecord(
                    "time in the future",
                    f"the event's time is more than limits.time_ahead ({ahead}) after the clock",
                )
        return parsed


def _forwarded(whole: Whole, topic: str) -> Record:
    record = whole.record
    headers = [item for item in dict(record.headers).items() if item[0] in POSITION_HEADERS]
    if whole.position is None or len(record.key or b"") > _SURELY_SMALL_KEY_BYTES:
        room_for_value(record.key, headers)  # refuses what no message could carry
    return Record(
        topic, record.partition, record.offset, record.timestamp, record.key, record.value, headers
    )
