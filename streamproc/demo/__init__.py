"""The bundled examples: a small shop's lineage, in each engine's own format.

`examples` has the events, `tracks` the goals and `incident` a job that failed last night.
`cli.commands.demo` runs and narrates them.
"""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import zip_longest
from pathlib import Path

from streamproc.config.goals import Goals
from streamproc.config.settings import Config, Hive, Source
from streamproc.envelopes import headers
from streamproc.envelopes.headers import Position, Upstream
from streamproc.model.datasets import Dataset
from streamproc.model.records import FILE_PARTITION, Headers, Record
from streamproc.queries.graph.trace import Node

EXAMPLES = Path(__file__).parent / "examples"
VIEW_TOPIC = "lineage-view"

TRACKS = Path(__file__).parent / "tracks"

CONFIG = Config(
    goals=Goals(tracks=str(TRACKS)),
    hive=Hive(namespace="hive://metastore:9083"),
    sources=(Source(topic=VIEW_TOPIC),),
)

ENGINE_FILES = (EXAMPLES / "flink.jsonl", EXAMPLES / "spark.json", EXAMPLES / "hiveserver2.log")
RERUN_FILE = EXAMPLES / "hiveserver2-next-day.log"
SQL_SOURCES = (EXAMPLES / "dbt-target", EXAMPLES / "postgres-log.json")

FIRST_TOPIC = Dataset("kafka://kafka:9092", "orders.raw")
SHOWN_TABLE = Dataset("hive://metastore:9083", "mart.revenue")
TRACED_COLUMN = Node(Dataset("postgres://bi:5432", "finance.public.board_report"), "revenue")

_CHUNK_BYTES = 600

_Message = tuple[bytes, Headers]


def view_topic() -> list[Record]:
    """One partition of a view topic that two RT partitions feed.

    Each sends an event in chunks, and the chunks interleave. Then the writer restarts, and sends
    the first event again.
    """
    report = (EXAMPLES / "board-report.json").read_bytes()
    alerts = (EXAMPLES / "fraud-alerts.json").read_bytes()
    pairs = zip_longest(
        _chunks(report, rt_partition=0, rt_offset=41, chunk_id="a"),
        _chunks(alerts, rt_partition=1, rt_offset=7, chunk_id="b"),
    )
    interleaved = [message for pair in pairs for message in pair if message]
    messages = [*interleaved, *_chunks(report, rt_partition=0, rt_offset=41, chunk_id="c")]
    return [
        Record(VIEW_TOPIC, 0, offset, None, None, value, record_headers)
        for offset, (value, record_headers) in enumerate(messages)
    ]


def click_writes() -> Iterator[Record]:
    """The events of an hourly job over two days. One of its runs failed."""
    for number in range(48):
        day = f"2025030{2 + number // 24}"
        hour = f"{number % 24:02}"
        event = {
            "eventType": "FAIL" if (day, hour) == ("20250303", "07") else "COMPLETE",
            "eventTime": (
                datetime(2025, 3, 2, 1, 5, tzinfo=UTC) + timedelta(hours=number)
            ).isoformat(),
            "producer": "https://example.com/integration/spark",
            "run": {"runId": f"clicks-{day}-{hour}"},
            "job": {"namespace": "etl", "name": "load_clicks"},
            "outputs": [{"namespace": "s3://lake", "name": f"clicks/dt={day}/hour={hour}"}],
        }
        yield Record(
            "clicks.jsonl", FILE_PARTITION, number + 1, None, None, json.dumps(event).encode()
        )


def _chunks(event: bytes, rt_partition: int, rt_offset: int, chunk_id: str) -> Iterator[_Message]:
    """An event as small chunks, each with the headers of its upstream position."""
    position = headers.position_headers(Position(Upstream("", "0", "0", rt_partition), rt_offset))
    starts = range(0, len(event), _CHUNK_BYTES)
    for index, start in enumerate(starts):
        chunk = [
            (headers.CHUNK_ID, chunk_id.encode()),
            (headers.CHUNK_INDEX, b"%d" % index),
            (headers.CHUNK_COUNT, b"%d" % len(starts)),
        ]
        yield event[start : start + _CHUNK_BYTES], [*position, *chunk]
