"""A whole Venice value, from its stored bytes to a forwarded record or a key's lineage."""

from collections.abc import Callable
from functools import cache
from typing import Literal

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.envelopes.headers import HeaderMap, read_number
from streamproc.envelopes.venice.avro import Schema, schema_of
from streamproc.envelopes.venice.compression import MISSING_DICTIONARY, decompress
from streamproc.envelopes.venice.topics import VIEW_SUFFIX, VeniceTopic
from streamproc.model.digests import digest_of
from streamproc.model.messages import Replaced
from streamproc.model.records import BadRecord, Headers, Incoming, Origin, Record
from streamproc.model.reports import Parsed
from streamproc.stages.contract import RESYNC_WITHDRAWAL, BatchTooLarge
from streamproc.stages.ingest.outcomes import PROCESSED_OUTCOME, REPLAY_OUTCOME, Outcome
from streamproc.stages.ingest.payloads import Payloads
from streamproc.stages.ingest.venice.keys import LineageKeys
from streamproc.stages.ingest.venice.placement import KeyPlacement
from streamproc.stages.ingest.venice.store_info import StoreInfo
from streamproc.stages.ingest.venice.versions import Generation
from streamproc.state.keys import key_number, number_key, text_key
from streamproc.state.tables import State, Table

# A dead letter has its value as far as it was decoded. These headers let a redrive resume there.
FORM_HEADER = "sp-venice-form"
_SCHEMA_HEADER = "sp-venice-schema"
_RANK_HEADER = "sp-venice-rank"

_RANK_BYTES = 32

_LAST_SENT = Table("venice-last-sent", bytes, on_rebuild="clear")
"""The rank of the last forwarded write, kept only for keys that have had a dead letter.

A redriven dead letter that does not outrank it is dropped, since it would overwrite a newer value.
"""

Form = Literal["stored", "avro", "event"]
"""How far a value is decoded: as Venice stored it, decompressed, or as a lineage event."""
_FORMS: dict[bytes | None, Form] = {b"stored": "stored", b"avro": "avro", b"event": "event"}


class KeyWrite(Struct):
    """A put of one key, or a delete if it has no value. Its value is decoded in place."""

    key: bytes
    value: bytes | None
    schema_id: int
    rank: bytes
    """Orders the writes of one key. See `Version.rank`."""
    form: Form = "stored"
    from_dead_letter: bool = False
    time_ms: int | None = None
    """Its message's own time. The time in `rank` may be that of another key's producer."""

    @classmethod
    def of_dead_letter(cls, record: Incoming, headers: HeaderMap) -> "KeyWrite":
        """Restore the write that `as_dead_letter` saved."""
        try:
            form = _FORMS[headers[FORM_HEADER]]
            rank = bytes.fromhex((headers[_RANK_HEADER] or b"").decode())
        except (KeyError, ValueError):
            rank = b""
        if len(rank) != _RANK_BYTES:
            raise BadRecord("invalid header", f"{FORM_HEADER} or {_RANK_HEADER} was changed")
        schema_id = read_number(headers, _SCHEMA_HEADER)
        return cls(record.key or b"", record.value, schema_id, rank, form, from_dead_letter=True)

    def as_dead_letter(self, record: Incoming) -> Record:
        headers = (
            (FORM_HEADER, self.form.encode()),
            (_SCHEMA_HEADER, b"%d" % max(self.schema_id, 0)),
            (_RANK_HEADER, self.rank.hex().encode()),
        )
        place = (record.topic, record.partition, record.offset, record.timestamp)
        return Record(*place, self.key, self.value, headers)

    @property
    def generation(self) -> Generation:
        return key_number(self.rank), key_number(self.rank[8:])

    @property
    def rank_between_partitions(self) -> bytes:
        """The generation and the time."""
        if self.time_ms is None:
            return self.rank[:24]
        return self.rank[:16] + number_key(max(self.time_ms, 0))


class ValueHandler:
    """Decodes whole Venice values, and forwards them or turns them into their key's lineage."""

    def __init__(self, config: Config, info: StoreInfo, state: State, payloads: Payloads) -> None:
        self._limit = config.limits.event_bytes
        self._info = info
        self._source = info.source
        self._store = self._source.venice_store or self._source.id
        self._payloads = payloads
        self._last_sent = state[_LAST_SENT]
        self.keys = LineageKeys(state)
        self.placement = KeyPlacement(self._source.id, state, payloads.output)

    def key_schema(self) -> Schema:
        return schema_of(self._info.key_schema())

    def value_schema(self, schema_id: int) -> Schema:
        text = self._info.value_schema(schema_id)
        try:
            return schema_of(text)
        except ValueError as error:
            raise BadRecord("unknown schema", f"value schema {schema_id}: {error}") from None

    def deliver(
        self,
        write: KeyWrite,
        record: Incoming,
        headers: Headers,
        compression: int | None,
        dictionary: bytes | None,
    ) -> Outcome:
        """Decompress a write, and forward or parse it. `headers` go on a forwarded record."""
        output = self._payloads.output
        if output.room_bytes < 0:
            raise BatchTooLarge
        try:
            if write.form == "stored" and write.value is not None:
                write.value = self._decompress(write.value, record.topic, compression, dictionary)
                write.form = "avro"
            self._payloads.check_size(write.value)
            if self._source.payload == "records":
                return self._forward(write, record, headers)
            return self._replace_lineage(write, record)
        except BadRecord as error:
            error.record = write.as_dead_letter(record)
            if self._source.payload == "records" and not self._last_sent.get(digest_of(write.key)):
                self._last_sent.put(digest_of(write.key), b"\0")  # below every rank
            raise
        finally:
            output.room_bytes -= len(write.value or b"")

    def converter(
        self, topic: str, compression: int | None, dictionary: bytes | None
    ) -> Callable[[bytes, bytes | None, int], tuple[bytes, bytes | None]]:
        """For the kernel: turns a key, a stored value and its schema id into what is forwarded."""
        output = self._payloads.output
        key_schema, value_schema = cache(self.key_schema), cache(self.value_schema)

        def convert(key: bytes, value: bytes | None, schema_id: int) -> tuple[bytes, bytes | None]:
            if output.room_bytes < 0:
                raise BatchTooLarge
            if value is None:
                return key_schema().to_json(key), None
            value = self._decompress(value, topic, compression, dictionary)
            converted = key_schema().to_json(key), value_schema(schema_id).to_json(value)
            output.room_bytes -= len(value) + len(converted[1])
            return converted

        return convert

    def knows(self, digest: bytes) -> bool:
        """Say whether a key has had a dead letter."""
        return self._last_sent.get(digest) is not None

    def knows_keys(self) -> bool:
        return any(self._last_sent.scan())

    def withdraw_stale_keys(self) -> None:
        """Remove the lineage of some of the keys that a resync did not find in the store."""
        for claimant, generation in self.keys.sweep():
            # Below every put of that generation, since the key may be in another partition now.
            rank = b"".join(map(number_key, generation))
            origin = Origin(self._source.topic_pattern, 0, 0)
            self._payloads.output.messages.append(
                Replaced(claimant, rank, (), origin, self._source.id)
            )
            self._payloads.output.notes[RESYNC_WITHDRAWAL] += 1

    def _decompress(
        self, value: bytes, topic: str, compression: int | None, dictionary: bytes | None
    ) -> bytes:
        """Fall back on the version topic's dictionary.

        In a store of several regions, a view's StartOfPush has a placeholder in its place. A
        change-capture topic has no StartOfPush.
        """
        try:
            return decompress(value, compression, dictionary, self._limit)
        except BadRecord as error:
            named = VeniceTopic.parse(topic)
            if error.cause != MISSING_DICTIONARY or named is None:
                raise
            dictionary = self._info.dictionary(named.version)
            if dictionary is None:
                raise BadRecord(
                    MISSING_DICTIONARY,
                    f'{error}; it is in the topic "{named.store}_v{named.version}", '
                    "which was not found at kafka.brokers with its StartOfPush",
                ) from None
        return decompress(value, compression, dictionary, self._limit)

    def _forward(self, write: KeyWrite, record: Incoming, headers: Headers) -> Outcome:
        key = self.key_schema().to_json(write.key, "the key")
        value = write.value
        if value is not None:
            value = self.value_schema(write.schema_id).to_json(value)
            self._payloads.output.room_bytes -= len(value)
        digest = digest_of(write.key)
        last_sent = self._last_sent.get(digest)
        if last_sent and write.from_dead_letter and write.rank <= last_sent:
            return REPLAY_OUTCOME
        outcome = self._payloads.forward(record, key, value, headers)
        if record.topic.endswith(VIEW_SUFFIX):
            self.placement.add(record.topic, write.key, write.rank_between_partitions)
        if last_sent:
            self._last_sent.put(digest, max(last_sent, write.rank))
        return outcome

    def _replace_lineage(self, write: KeyWrite, record: Incoming) -> Outcome:
        claimant = text_key("key", self._store, digest_of(write.key).hex())
        if write.value is None:
            parsed = Parsed(())
            self.keys.delete(claimant, write.generation)
        else:
            if write.form == "avro":
                write.value = self.value_schema(write.schema_id).to_event(write.value)
                write.form = "event"
            parsed = self._payloads.parse(write.value)
            self.keys.put(claimant, write.generation)
        self._payloads.output.messages.append(
            Replaced(claimant, write.rank, parsed.reports, Origin.of(record), self._source.id)
        )
        return PROCESSED_OUTCOME if write.value is None else self._payloads.outcome(parsed)
