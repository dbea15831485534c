"""One partition of a view whose records are forwarded, in either envelope."""

from pathlib import Path

from streamproc.config.settings import Config, Source
from streamproc.model.records import Record
from tests.support.venice import sources

ABSURD = 10**17


class ViewLog:
    """A record's value is a JSON string of a word and its upstream offset, such as "old 3"."""

    def __init__(self, envelope, topic="rows_v1"):
        self.envelope = envelope
        self.topic = topic
        self._venice = sources.Topic(topic, chunked=True) if envelope == "venice" else None
        self.records = self._venice.records if self._venice else []
        self._read = 0

    @property
    def config(self):
        if self._venice:
            return Config(sources=(sources.source(self.topic),))
        return Config(sources=(Source(topic=self.topic, payload="records", records_topic="out"),))

    def write_config(self, path):
        lines = ["[[sources]]", f'topic = "{self.topic}"', 'payload = "records"']
        lines += ['records_topic = "out"', f'envelope = "{self.envelope}"']
        if self._venice:
            lines += ["key_schema = '\"string\"'", "value_schemas = { 1 = '\"string\"' }"]
        Path(path).write_text("\n".join(lines))

    def write(self, offsets, *, word="old", partition=0, time=None, chunked=False):
        """Append a record for each upstream offset. One of None has no position."""
        for offset in offsets:
            headers = [] if offset is None else sources.from_rt(partition, offset)
            if time is not None:
                headers.append(("sp-upstream-time", b"%d" % time))
            key, text = f"key {offset}", f"{word} {offset}"
            if self._venice:
                self._venice.put(key, text, headers=headers, chunk_bytes=4 if chunked else None)
            elif chunked:
                for index, part in enumerate([f'"{text}', '"']):
                    chunk = {"id": b"c", "index": b"%d" % index, "count": b"2"}
                    named = [(f"sp-chunk-{name}", value) for name, value in chunk.items()]
                    self._append(key, part, headers + named)
            else:
                self._append(key, f'"{text}"', headers)

    def take_unread(self):
        unread, self._read = self.records[self._read :], len(self.records)
        return unread

    def _append(self, key, value, headers):
        at = len(self.records)
        self.records.append(Record(self.topic, 0, at, None, key.encode(), value.encode(), headers))
