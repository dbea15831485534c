"""The bundled examples: a small shop's lineage, in each engine's own format."""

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

FIRST_TOPIC = Dataset("kafka://kafka:9092", "orders.raw")
SHOWN_TABLE = Dataset("hive://metastore:9083", "mart.revenue")
TRACED_COLUMN = Node(Dataset("postgres://bi:5432", "finance.public.board_report"), "revenue")

_SLICE_BYTES = 600

_Message = tuple[bytes, Headers]


def view_topic() -> list[Record]:
    """One partition of a view topic that two RT partitions feed.

    Each sends an event in slices, and the slices interleave. Then the writer restarts, and sends
    the first event again.
    """
    report, alerts = (
        (EXAMPLES / name).read_bytes() for name in ("board-report.json", "fraud-alerts.json")
    )
    pairs = zip_longest(_sliced(report, 0, 41, "a"), _sliced(alerts, 1, 7, "b"))
    interleaved = [message for pair in pairs for message in pair if message]
    messages = [*interleaved, *_sliced(report, 0, 41, "c")]
    return [
        Record(VIEW_TOPIC, 0, offset, None, None, value, record_headers)
        for offset, (value, record_headers) in enumerate(messages)
    ]


def click_writes() -> Iterator[Record]:
    """Two days of an hourly job. One run failed."""
    for number in range(48):
        day, hour = f"2025030{2 + number // 24}", f"{number % 24:02}"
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


def _sliced(event: bytes, rt_partition: int, rt_offset: int, chunk_id: str) -> Iterator[_Message]:
    position = headers.position_headers(Position(Upstream("", "0", "0", rt_partition), rt_offset))
    starts = range(0, len(event), _SLICE_BYTES)
    for index, start in enumerate(starts):
        chunk = [
            (headers.CHUNK_ID, chunk_id.encode()),
            (headers.CHUNK_INDEX, b"%d" % index),
            (headers.CHUNK_COUNT, b"%d" % len(starts)),
        ]
        yield event[start : start + _SLICE_BYTES], [*position, *chunk]
