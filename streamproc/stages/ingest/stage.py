"""The ingest stage: drop replays, assemble chunks, then parse or forward each record."""

from collections.abc import Sequence

from streamproc.config.settings import MIB, Config, Source
from streamproc.model.messages import JobsMessage
from streamproc.model.records import DEAD_LETTER, DeadLetter, Incoming
from streamproc.stages.contract import Output
from streamproc.stages.ingest.barriers import due_barriers, rereads
from streamproc.stages.ingest.batch_log import BatchLog, add_to_counters
from streamproc.stages.ingest.chunks import ChunkBuffer
from streamproc.stages.ingest.last_seen import scrub_producers
from streamproc.stages.ingest.payloads import Payloads
from streamproc.stages.ingest.reader import BatchReader, open_venice
from streamproc.stages.ingest.redriver import Redriver, forget_forwarded
from streamproc.stages.ingest.venice.signals import Signal
from streamproc.stages.ingest.venice.store_info import StoreInfo
from streamproc.stages.remembered_settings import RememberedSettings
from streamproc.state.tables import State

_MAX_DECODED_BYTES = 64 * MIB  # a forwarded value counts as Avro, and again as JSON


class IngestStage:
    """Turns one source's messages into reports for the jobs stage, or into forwarded records.

    Every message gets exactly one outcome, and a bad one becomes a dead letter without stopping
    the batch. The lanes of one source may share a `store_info`, to ask the Venice router less.
    """

    def __init__(
        self,
        config: Config,
        source: Source,
        store_info: StoreInfo | None = None,
        *,
        bounded: bool = False,
    ) -> None:
        """If `bounded`, a batch whose values expand too far raises `BatchTooLarge`."""
        self._bounded = bounded
        self.source = source
        self._config = config
        self._settings = RememberedSettings(config)
        self._store_info = store_info or StoreInfo(source)
        self._is_intake = source == config.intake
        # By source id. The router's answers must outlive the batch that asked for them.
        self._redrive_store_infos = {
            each.id: StoreInfo(each, self._store_info.kafka) for each in config.sources
        }
        self._has_scrubbed = False

    def process(self, batch: Sequence[Incoming], state: State, now_ms: int) -> Output[JobsMessage]:
        """Read a batch, expire what has waited too long, and log what became of each message.

        Raises `MissingAnswer` if a Venice record needs something from the router.
        """
        config = self._settings.apply(state, now_ms)
        output: Output[JobsMessage] = Output()
        if self._bounded and len(batch) > 1:
            output.room_bytes = _MAX_DECODED_BYTES
        if not self._has_scrubbed:
            scrub_producers(state)
            self._has_scrubbed = True
        log = BatchLog(state, config.limits, output, now_ms)
        redrive = None
        if self._is_intake:
            redrive = Redriver(config, self._redrive_store_infos, state, output, log, now_ms).take
        reader = BatchReader(
            config,
            self._store_info,
            state,
            output,
            now_ms,
            on_chunk_end=log.add_chunk_end,
            redrive=redrive,
        )

        stretches = reader.read_all(batch)

        reader.expire()
        forget_forwarded(state, now_ms - config.limits.dead_letter_age.ms)

        log.write(stretches)
        output.messages += rereads(state, output.messages)
        output.messages += due_barriers(state)
        return output

    def signal(self, signal: Signal, state: State, now_ms: int) -> Output[JobsMessage]:
        """Tell a Venice lane of a swap, or that it has caught up. Commit it like a batch."""
        output: Output[JobsMessage] = Output()
        chunks = ChunkBuffer(state, self._config.limits, now_ms)
        payloads = Payloads(self._config, self.source, output, now_ms)
        venice = open_venice(self._config, self._store_info, state, chunks, payloads, now_ms)
        venice.signal(signal)
        output.more = venice.finish()
        add_to_counters(state, output)
        return output

    def reject(self, dead_letters: Sequence[DeadLetter], state: State) -> Output[JobsMessage]:
        """Count input that the file reader has already rejected, and pass its dead letters on."""
        output: Output[JobsMessage] = Output(dead_letters=list(dead_letters))
        output.outcomes.update(DEAD_LETTER for _ in dead_letters)
        add_to_counters(state, output)
        return output
