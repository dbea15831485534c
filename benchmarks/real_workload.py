"""Reruns of the events that real Spark, Hive, Flink, dbt and Airflow sent for our own jobs."""

import gzip
import re
from collections.abc import Iterator
from datetime import date, timedelta
from hashlib import sha256
from pathlib import Path

_FIXTURES = Path(__file__).resolve().parents[1] / "tests" / "fixtures"
_FILES = (
    "captured/spark.jsonl.gz",
    "captured/hive.log.gz",
    "captured/flink.jsonl",
    "shop/events/02-dbt-build-with-catalog.jsonl.gz",
    "shop/events/03-airflow-1224.jsonl.gz",
)
_HIVE_RECORD = b"LineageLogger: "
_DAY_S = 86_400

_ID = re.compile(rb"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{32}\b")
_DATE = re.compile(rb"(?<!\d)(2026)(-?)([01]\d)\2([0-3]\d)(?!\d)")
_TIMESTAMP = re.compile(rb'("timestamp": ?)(\d{10})')
_AMOUNT = re.compile(rb'("(?:rowCount|size|duration)": ?)(\d+)')


def captured_events() -> list[bytes]:
    """Every event of one run of each engine's jobs."""
    events = []
    for name in _FILES:
        content = (_FIXTURES / name).read_bytes()
        lines = (gzip.decompress(content) if name.endswith(".gz") else content).splitlines()
        if ".log" in name:
            lines = [line.partition(_HIVE_RECORD)[2] for line in lines]
        events += [line for line in lines if line.startswith(b"{")]
    return events


def rerun(events: list[bytes], days_ago: int) -> Iterator[bytes]:
    """The events as an earlier day's run would have sent them.

    Ids, times, counts and durations differ. So does every date: in SQL, in a partition's path, and
    in the name of Airflow's staging table, which makes some of the lineage new each day.
    """

    def other_id(found: re.Match[bytes]) -> bytes:
        digits = iter(sha256(b"%b %d" % (found[0], days_ago)).hexdigest().encode())
        return bytes(each if each == ord("-") else next(digits) for each in found[0])

    def earlier(found: re.Match[bytes]) -> bytes:
        day = date(int(found[1]), int(found[3]), int(found[4])) - timedelta(days_ago)
        return day.isoformat().encode().replace(b"-", found[2])

    for event in events:
        event = _ID.sub(other_id, _DATE.sub(earlier, event))
        event = _TIMESTAMP.sub(lambda m: b"%b%d" % (m[1], int(m[2]) - days_ago * _DAY_S), event)
        yield _AMOUNT.sub(lambda m: b"%b%d" % (m[1], int(m[2]) + days_ago), event)
