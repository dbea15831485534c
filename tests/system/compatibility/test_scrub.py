"""State whose names have credentials.

`state.tar.gz` is the state directory that format 2 made of `events.jsonl`, with a sink that writes
a file for DataHub, and `state.export` is its backup. Every secret has `MARK` in it.
"""

import json
import random
import tarfile
from pathlib import Path

import pytest

from streamproc.model.lanes import GRAPH_LANE, is_jobs, jobs_partition
from streamproc.operations.backup.repartition import repartition
from streamproc.operations.lanes.folder import Lanes
from streamproc.stages import scrub
from streamproc.stages.jobs.stage import JobsStage
from streamproc.state.rocks import Database
from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.driver import DAY_MS, Pipeline
from tests.support.paths import FIXTURES

FIXTURE = FIXTURES / "credentials"
MARK = "zq7x"
EVENTS = json_lines((FIXTURE / "events.jsonl").read_text())
ODBC = f"Server=db,Database=shop,Pwd=new{MARK}"
API = f"https://api.example/v1?auth=new{MARK}"


def completed(namespace, job, run, source, target):
    return {
        "eventType": "COMPLETE",
        "eventTime": "2026-03-02T00:00:00Z",
        "run": {"runId": run},
        "job": {"namespace": namespace, "name": job},
        "inputs": [{"namespace": ODBC, "name": source}],
        "outputs": [{"namespace": "hive://meta:9083", "name": target}],
    }


LATER = [
    completed("etl", "load", "3", "other", "raw.orders"),
    completed(API, "static", "2", "other", "raw.rates"),
    completed(API, "slow", "1", "small", "raw.slow"),
]


def unversioned(edges):
    return [{**edge, "version": None} for edge in edges]


def succeeds(*arguments):
    done = streamproc(*map(str, arguments))
    assert done.exit_code == 0, done.output
    return done


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(FIXTURE / "state.tar.gz") as archive:
        archive.extractall(filter="data")
    return Path("state")


@pytest.mark.parametrize("origin", ["directory", "backup"])
def test_the_first_run_leaves_the_graph_of_a_fresh_state_and_no_secret(old, origin):
    state = old
    if origin == "backup":
        state = Path("imported")
        succeeds("state", "import", FIXTURE / "state.export", "--yes", "--state", state)
    assert MARK in succeeds("edges", "--state", state).output
    Path("sinks.toml").write_text((FIXTURE / "streamproc.toml").read_text())

    said = succeeds("run", write_lines("none.jsonl"), "--state", state, "--config", "sinks.toml")
    assert MARK not in said.output
    assert "Sink datahub: up to date" in said.output
    succeeds("run", FIXTURE / "events.jsonl", "--state", "fresh")

    def edges(folder):
        return unversioned(json_lines(succeeds("edges", "--state", folder).stdout))

    assert edges(state) == edges("fresh")
    with Database(state, read_only=True) as database:
        lanes = Lanes(database)
        rows = [row for lane in lanes.names for row in lanes.rows(lane)]
    assert [row for row in rows if MARK in repr(row)] == []
    files = [path for path in state.rglob("*") if path.is_file()]
    assert [path for path in files if MARK.encode() in path.read_bytes()] == []

    later = write_lines("later.jsonl", *(json.dumps(event).encode() for event in LATER))
    for folder in (state, "fresh"):
        succeeds("run", later, "--state", folder)
    assert edges(state) == edges("fresh")


@pytest.mark.parametrize("seed", range(6))
def test_lanes_hand_over_a_job_whose_name_changes(old, seed, monkeypatch):
    monkeypatch.setattr(scrub, "ROWS_PER_BATCH", 1 + seed)
    count = 3
    fleet = Pipeline(jobs_lanes=count, rng=random.Random(seed))
    with Database(old, read_only=True) as database:
        lanes = Lanes(database)
        fleet.graph.store.rows.update(lanes.rows(GRAPH_LANE))
        jobs = [row for lane in filter(is_jobs, lanes.names) for row in lanes.rows(lane)]
    for number, key, value in repartition(jobs, count):
        fleet.jobs[number].store.rows[key] = value
    for number, lane in enumerate(fleet.jobs):
        lane.stage = JobsStage(
            fleet.config, owns=lambda claimant, own=number: jobs_partition(claimant, count) == own
        )
    fresh = Pipeline()
    fresh.send(*EVENTS)

    fleet.drain()
    assert unversioned(fleet.edges()) == unversioned(fresh.edges())
    rows = [row for lane in fleet.lanes for row in lane.store.rows.items()]
    assert [row for row in rows if MARK in repr(row) and not row[0].startswith(b"sink")] == []

    for pipeline in (fleet, fresh):
        pipeline.send(*LATER)
        pipeline.advance(1_000 * DAY_MS)
    assert unversioned(fleet.edges()) == unversioned(fresh.edges())
    assert MARK not in json.dumps(fleet.changes)
