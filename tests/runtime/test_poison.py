"""A record that a stage cannot survive becomes a dead letter, and no other record does."""

import json
import subprocess
from base64 import b64decode

import pytest

from streamproc.config.settings import Config
from streamproc.embedded import Runtime, open_database
from streamproc.stages.jobs.stage import JobsStage
from streamproc.state.store import StateError
from tests.support import poisoned
from tests.support.commands import json_lines
from tests.support.damage import file_of, flip, flip_middle
from tests.support.fleet_events import edge_event, event
from tests.support.runtime_events import from_file

GOOD = [f"good{n}" for n in range(12)]


def mixed(*bad):
    return [edge_event(word) for word in (*GOOD[:3], bad[0], *GOOD[3:8], *bad[1:], *GOOD[8:])]


def added(changes):
    return sorted(change["target"]["name"].removeprefix("mart.") for change in changes)


@pytest.mark.parametrize("stage", poisoned.STAGES)
def test_a_record_that_raises_is_a_dead_letter_in_run(monkeypatch, stage):
    monkeypatch.setattr(poisoned.STAGES[stage], "process", poisoned.poisoned(stage))
    events, results = mixed(f"raise_in_{stage}"), []
    with open_database() as database:
        runtime = Runtime(database, Config(), results.append)
        runtime.run(from_file(*events))
    changes = [json.loads(change.value()) for each in results for change in each.changes]
    assert added(changes) == sorted(GOOD)
    [letter] = [letter for each in results for letter in each.dead_letters]
    assert (letter.record.value, letter.cause) == (events[3], "stage failed")
    assert "ValueError" in letter.message and "secret" not in letter.message
    assert runtime.totals.outcomes == {"processed": 12, "dead letter": 1}


@pytest.mark.parametrize(
    ("error", "also_when_empty"), [(StateError, False), (OSError, False), (MemoryError, True)]
)
def test_a_failure_that_is_no_records_fault_rejects_none(monkeypatch, error, also_when_empty):
    process, results = JobsStage.process, []

    def fail(self, batch, state, now_ms):
        if batch or also_when_empty:
            raise error
        return process(self, batch, state, now_ms)

    monkeypatch.setattr(JobsStage, "process", fail)
    with open_database() as database, pytest.raises(error):
        Runtime(database, Config(), results.append).run(from_file(*mixed("other")))
    assert not any(each.dead_letters for each in results)


async def test_a_record_that_kills_one_process_on_kafka_is_a_dead_letter(fleet, tmp_path):
    topic = await fleet.create(fleet.topic("lineage"))
    fleet.configure({"topic": topic})
    await fleet.produce(topic, mixed("die_in_ingest", "die_in_graph", "heavy1", "heavy2"))
    options = ("--kafka", "--config", fleet.config, "--state", tmp_path / "state")
    options += ("--dead-letters-out", tmp_path / "dead")
    command = [*poisoned.COMMAND, "run", *options]
    done = subprocess.run(command, env=poisoned.ENV, capture_output=True, text=True)
    assert done.returncode == 3, done.stderr
    assert added(json_lines(done.stdout)) == sorted([*GOOD, "heavy1", "heavy2"])
    assert [line["offset"] for line in json_lines((tmp_path / "dead").read_text())] == [3, 9]


async def test_no_record_kills_a_worker_twice_and_damaged_state_is_restored(fleet):
    topic = await fleet.create(fleet.topic("lineage"))
    fleet.configure({"topic": topic})
    bad = [f"{how}_in_{stage}" for how in ("raise", "die") for stage in ("jobs", "ingest")]
    await fleet.produce(topic, mixed(*bad, "die_in_graph", "heavy1", "heavy2"))
    good = sorted([*GOOD, "heavy1", "heavy2"])

    def start():
        return fleet.start_worker(env=poisoned.ENV, wrapper=poisoned.WRAPPER)

    async def values(topic):
        return [json.loads(record.value) for record in await fleet.read(topic)]

    async def is_done():
        offsets = {
            line["offset"] for line in await values(fleet.dead_letters) if line["topic"] == topic
        }
        edges = await values(fleet.edges)
        return worker.died or (len(edges) >= len(good) and len(offsets) >= 5)

    worker, deaths = start(), 0
    while await fleet.wait_for(is_done) and worker.died:
        worker.exit_code()
        deaths += 1
        assert deaths <= 3  # once in each stage
        worker = start()
    assert added(await values(fleet.edges)) == good
    letters = await values(fleet.dead_letters)
    assert sorted(each["offset"] for each in letters if each["topic"] == topic) == [
        3,
        9,
        10,
        11,
        12,
    ]

    worker.kill()
    flip_middle(file_of(worker.state, "*.log"))
    await fleet.produce(topic, [edge_event("good0"), edge_event("later")])
    good = sorted([*good, "later"])
    worker = start()
    await fleet.wait_for(is_done)
    worker.stop()
    assert added(await values(fleet.edges)) == good
    assert all(b"_in_" in b64decode(each["value"]) for each in await values(fleet.dead_letters))
    [kept] = worker.state.glob("rocksdb.damaged-*")
    assert str(kept) in worker.log


async def test_a_running_worker_that_reads_damage_restores_its_lanes(fleet):
    worker = fleet.start_worker()
    await fleet.wait_for(lambda: fleet.partitions(fleet.intake))
    events = [edge_event(f"t{n}") for n in range(200)]
    await fleet.produce(fleet.intake, events)
    await fleet.read_at_least(fleet.edges, 200)
    worker.stop()
    table = file_of(worker.state, "*.sst")
    for offset in range(table.stat().st_size // 20, table.stat().st_size // 4, 500):
        flip(table, offset)

    worker = fleet.start_worker()
    await fleet.wait_for(lambda: "Lane graph runs" in worker.log)
    reruns = [event(f"t{n}", ["raw.other"], f"mart.t{n}", second=1) for n in range(200)]
    await fleet.produce(fleet.intake, reruns)
    assert len(await fleet.read_at_least(fleet.edges, 600)) == 600
    worker.stop()
    assert ".sst" in worker.log and list(worker.state.glob("rocksdb.damaged-*"))
    assert not await fleet.read(fleet.dead_letters)
