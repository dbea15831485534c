"""How long a year of hourly witnesses takes to answer."""

import json
import statistics
import time
from datetime import UTC, datetime, timedelta
from typing import Any

from benchmarks.bench import Bench, Figures
from streamproc.config.settings import Config
from streamproc.embedded import Runtime, open_database
from streamproc.goals import Goal, Need, Track
from streamproc.goals.evidence.collect import EvidenceCollector
from streamproc.goals.partitions import GoalPartitions
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.records import FILE_PARTITION, Record
from streamproc.queries.base import Answers, Query, ask_lanes
from streamproc.state.rocks import Database

START = datetime(2025, 1, 1, tzinfo=UTC)
TRACK = Track(
    "clicks",
    (
        Goal("hourly", dataset="s3://lake/clicks", variables=("dt", "hour")),
        Goal("daily", variables=("dt",), needs=(Need("hourly"),)),
    ),
)


def write_of(number: int) -> Record:
    hour = START + timedelta(hours=number)
    event = {
        "eventType": "COMPLETE",
        "eventTime": (hour + timedelta(minutes=65)).isoformat(),
        "run": {"runId": str(number)},
        "job": {"namespace": "etl", "name": "load"},
        "outputs": [{"namespace": "s3://lake", "name": f"clicks/dt={hour:%Y%m%d}/hour={hour:%H}"}],
    }
    return Record("writes", FILE_PARTITION, number, None, None, json.dumps(event).encode())


async def days_not_ready(database: Database, days: int) -> int:
    async def ask(query: Query[Any]) -> Answers[Any]:
        return ask_lanes(query, [GRAPH_LANE], database.snapshot(), Config())

    daily = GoalPartitions(TRACK, TRACK.goal("daily"))
    roots = daily.parse(f"dt={START:%Y%m%d}..{START + timedelta(days - 1):%Y%m%d}")
    verdicts = await EvidenceCollector(TRACK, ask, None).assess(roots)
    return sum(verdict.state != "ready" for verdict in verdicts)


async def measure(bench: Bench) -> Figures:
    days = bench.sized(365)
    seconds = []
    with open_database() as database:
        writes = (write_of(number) for number in range(days * 24) if number != 7)
        Runtime(database, Config(), lambda _: None).run(writes)
        for _ in range(bench.rounds):
            began = time.perf_counter()
            missing = await days_not_ready(database, days)
            seconds.append(time.perf_counter() - began)
            assert missing == 1
    return {"goals_status_ms": statistics.median(seconds) * 1000}
