"""What a kept set is made of, and what may follow it. Only `make` uses this.

The tests read the follow-ups from the set, so a change here does not alter an older one.
"""

import json
from collections import defaultdict

from streamproc import demo
from streamproc.model.records import Record
from tests.support.events import run_event
from tests.support.fleet_events import position
from tests.support.statements import select, spark, table
from tests.support.venice.stores import lineage
from tests.support.venice.wire import TIME_MS, ZSTD, Partition, avro_string

FILES = [*demo.ENGINE_FILES, demo.RERUN_FILE]
"""The rerun takes away the edge from sales.orders to mart.vips."""

_MARCH_2025_S = 1_741_100_000
_AT = -48_800_000  # the same, as `run_event` counts

SETTINGS = """\
name = "{name}"

[hive]
namespace = "hive://metastore:9083"

[naming]
mounts = {{ "/mnt/raw" = "s3://lake/raw" }}

[jobs]
replace_whole = ["again"]

[goals]
tracks = "tracks"

[[sources]]
name = "plain"
topic = "{name}-plain"

[[sources]]
name = "events"
topic = "{name}-events_v1"
envelope = "venice"
key_schema = '"string"'
value_schemas = {{ 1 = '"string"' }}

[[sources]]
name = "orders"
topic = "{name}-orders_v1"
envelope = "venice"
payload = "records"
records_topic = "{name}-forwarded"
key_schema = '"string"'
value_schemas = {{ 1 = '"string"' }}

[[sinks]]
type = "datahub"
file = "datahub.json"

[kafka]
partitions = 2
edges_topic = "{name}-edges"
dead_letter_topic = "{name}-dead"
"""

MARK = ["goals", "mark", "hourly", "dt=20250302,hour=20", "--track", "clicks"]

QUESTIONS = [
    ["edges"],
    ["upstream", "finance.public.board_report", "--column", "revenue", "--json"],
    ["downstream", "orders.raw", "--json"],
    ["diff", "2020-01-01", "--json"],
    ["check", "mart.revenue", "--column", "total", "--json"],
    ["check", "crm.leads", "--column", "email", "--json"],
    ["unused", "--json"],
    ["explain", "sales.orders", "mart.revenue", "--json"],
    ["explain", "sales.orders", "mart.vips", "--json"],
    ["explain", "{name}-plain:0:7", "--json"],
    ["dead-letters", "list", "--json"],
    ["goals", "status", "day_complete", "dt=20250302", "--track", "clicks", "--json"],
    ["sinks", "status", "--json"],
]


class Story:
    """Three acts of records, and then follow-ups by name, in the order of their offsets."""

    def __init__(self, name):
        self._topic = f"{name}-plain"
        self._offset = 0
        self._events = Partition(
            f"{name}-events_v1", 0, chunked=True, compression=ZSTD, dictionary=b"eventType" * 8
        )
        self._orders = Partition(f"{name}-orders_v1", 0)
        self.follow_ups = defaultdict(list)

        # Its first chunk is too large for one row, and is stored in parts.
        self._slices = [b" " * 800_000 + lineage("sliced").encode()[:99]]
        self._slices.append(lineage("sliced").encode()[99:])
        self.acts = [
            [*self._plain_start(), *self._venice_start()],
            self._more("second", rt_offset=7),
            self._more("third", rt_offset=8),
        ]
        self._follow()

    def _plain_start(self):
        records = [self._plain(r.value, r.headers) for r in demo.view_topic()]
        records += [self._plain(r.value) for r in list(demo.click_writes())[:3]]
        return [
            *records,
            self._plain(select("ann", "crm.leads.email", time_s=_MARCH_2025_S)),
            self._plain(spark("again", ["raw.again"], ["mart.again"], time_s=_MARCH_2025_S)),
            self._plain(b'{"eventType": "COMPLETE", "cut short'),
            self._plain(run_event(["raw.waiting"], job="waiting", at=_AT, state="START")),
            self._slice(0),
        ]

    def _venice_start(self):
        for partition in (self._events, self._orders):
            partition.start_of_segment()
            partition.start_of_push()
            self._put(partition, "pushed")
            partition.end_of_push()
            self._put(partition, "live", footer=(0, 5))
        self._events.delete(avro_string("absent"), footer=(0, 6))
        self._orders.put(avro_string("broken"), b"\xff", footer=(0, 6))
        *chunks, self._manifest = self._events.put_messages(
            avro_string("chunked"), avro_string(lineage("chunked")), chunk_bytes=200, footer=(0, 20)
        )
        self._events.append(*chunks)
        return [*self._events.records, *self._orders.records]

    def _more(self, word, rt_offset):
        """Makes most kinds of internal message."""
        path = f"warehouse/{word}"
        written = table(path, {"id": [(f"raw.{word}", "id")]}, symlink=f"mart.{word}")
        time_s = _MARCH_2025_S + rt_offset
        return [
            self._plain(spark(word, [f"raw.{word}"], [written], time_s=time_s)),
            self._plain(spark(f"{word}_hours", [], [f"{word}/dt=20250302"], time_s=time_s)),
            self._plain(select("bob", f"mart.{word}.id", time_s=time_s)),
            self._plain(spark("again", ["raw.again"], ["mart.again"], time_s=time_s)),
            *self._put(self._events, f"{word}_key", footer=(0, rt_offset)),
        ]

    def _follow(self):
        after = self.follow_ups
        after["replays"] = [  # each would make an edge or be forwarded, if it were let in
            self._plain(lineage("replayed").encode(), position(0, 41)),
            *self._put(self._events, "replayed", footer=(0, 5)),
            *self._put(self._orders, "replayed", footer=(0, 5)),
        ]
        after["last-slice"] = [self._slice(1)]
        after["manifest"] = self._events.append(self._manifest)
        after["run-end"] = [self._plain(run_event([], ["mart.waiting"], job="waiting", at=_AT + 9))]
        after["edge-returns"] = [
            self._plain(spark("vips", ["sales.orders"], ["mart.vips"], time_s=_MARCH_2025_S))
        ]
        after["key-deleted"] = self._events.delete(avro_string("live"), footer=(0, 21))

    def _put(self, partition, word, **options):
        return partition.put(avro_string(word), avro_string(lineage(word)), **options)

    def _slice(self, index):
        chunk = {"sp-chunk-id": b"waits", "sp-chunk-index": b"%d" % index, "sp-chunk-count": b"2"}
        return self._plain(self._slices[index], [*position(2, 3), *chunk.items()])

    def _plain(self, value, headers=()):
        value = json.dumps(value).encode() if isinstance(value, dict) else value
        self._offset += 1
        return Record(self._topic, 0, self._offset - 1, TIME_MS, None, value, tuple(headers))
