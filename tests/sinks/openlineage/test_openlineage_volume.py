"""How much the openlineage sink sends. `pytest -s` prints the figures in docs/performance.md."""

import json
import uuid
from datetime import datetime, timedelta

import pytest

from tests.support.catalogs.marquez_server import Marquez
from tests.support.catalogs.rig import Rig
from tests.support.parsing import captured

PASSES = 20  # so 95% of the stream is reruns


def rerun(event, hours):
    if "run" in event:
        time = datetime.fromisoformat(event["eventTime"]) + timedelta(hours=hours)
        run_id = str(uuid.uuid5(uuid.UUID(event["run"]["runId"]), str(hours)))
        return event | {"eventTime": time.isoformat(), "run": event["run"] | {"runId": run_id}}
    if "jobId" in event:
        job_id = uuid.uuid5(uuid.UUID(event["jobId"]), str(hours)).hex
        return event | {"timestamp": event["timestamp"] + hours * 3_600_000, "jobId": job_id}
    return event | {"timestamp": event["timestamp"] + hours * 3600}


@pytest.mark.parametrize(
    ("name", "max_share"), [("spark.jsonl.gz", 0.01), ("hive.log.gz", 0.15), ("flink.jsonl", 0.15)]
)
def test_a_stream_of_mostly_reruns_shrinks_to_a_fraction(tmp_path, name, max_share):
    events = [json.loads(line) for line in captured(name)]
    passes = [[rerun(event, n - PASSES) for event in events] for n in range(PASSES)]
    with Marquez() as marquez:
        rig, counts = Rig(tmp_path, marquez), set()
        for each in passes:  # delivered apart, so that coalescing across them hides nothing
            rig.run(*each)
            counts.add(len(marquez.writes))
    compact = (json.dumps(event, separators=(",", ":")) for each in passes for event in each)
    read = sum(len(text.encode()) for text in compact)
    sent = sum(len(write.text.encode()) for write in marquez.writes)
    print(f"\n{name}: {len(events) * PASSES} events, {read} B -> {max(counts)} events, {sent} B")
    assert len(counts) == 1
    assert 0 < sent / read < max_share
