"""A record that a stage cannot survive becomes a dead letter, and no other record does."""

import json
import signal
import subprocess
from base64 import b64decode
from contextlib import suppress
from itertools import count

import pytest

from streamproc.config.settings import Config
from streamproc.embedded import Runtime, open_database
from streamproc.model.lanes import ingest_lane
from streamproc.model.records import Record
from streamproc.runtime import crash_marker
from streamproc.stages.jobs.stage import JobsStage
from streamproc.state.offsets import LanePosition, stored_position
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


class Killed(BaseException):
    """Stands for the end of the process."""


def restart_until_done(monkeypatch, events, is_killed):
    """Return the number of deaths, the targets, and the offsets of the dead letters.

    A death leaves the marker's file as it was at that moment. A child dies with its parent, as in a
    container that is killed whole.
    """
    process, results, left = JobsStage.process, [], {}
    records = [Record("lineage", 0, n, None, None, value) for n, value in enumerate(events)]
    lane = ingest_lane(Config().source_of("lineage").id, 0)

    def process_or_die(self, batch, state, now_ms):
        if batch and is_killed(repr(batch)):
            left.update({file: file.read_bytes() for file in folder.glob("*/in-progress-*")})
            raise Killed
        return process(self, batch, state, now_ms)

    def run_without_child(work):
        work()
        runtime._start_stages()  # a child's caches end with it
        return False

    with monkeypatch.context() as patch, open_database() as database:
        patch.setattr(JobsStage, "process", process_or_die)
        patch.setattr(crash_marker, "dies_in_child", run_without_child)
        folder = database.folder
        for deaths in range(20):
            position = stored_position(database.lane(lane))
            unread = records[position.offset if position else 0 :]
            with suppress(Killed):
                runtime = Runtime(database, Config(), results.append)
                runtime.process_fetched(unread, lane, LanePosition("lineage", len(records)))
                changes = [json.loads(one.value()) for each in results for one in each.changes]
                offsets = [one.record.offset for each in results for one in each.dead_letters]
                return deaths, added(changes), offsets
            file, content = left.popitem()
            file.write_bytes(content)
    pytest.fail("the lane never passed its batch")


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([edge_event("deadly")], (2, [], [0])),
        (mixed("deadly"), (3, sorted(GOOD), [3])),
        (mixed("deadly1", "deadly2"), (6, sorted(GOOD), [3, 9])),
    ],
)
def test_a_record_kills_a_whole_container_three_times_at_most(monkeypatch, events, expected):
    assert restart_until_done(monkeypatch, events, lambda batch: "deadly" in batch) == expected


def test_records_that_kill_only_together_are_kept(monkeypatch):
    _, targets, rejected = restart_until_done(
        monkeypatch, mixed("x", "heavy1", "heavy2"), lambda b: "heavy1" in b and "heavy2" in b
    )
    assert (targets, rejected) == (sorted([*GOOD, "x", "heavy1", "heavy2"]), [])


@pytest.mark.parametrize(
    ("size", "killed_calls"), [(1, {0}), (4, {0}), *((4, {0, later}) for later in range(1, 7))]
)
def test_kills_from_outside_reject_no_record(monkeypatch, size, killed_calls):
    calls, events = count(), [edge_event(word) for word in GOOD[:size]]
    outcome = restart_until_done(monkeypatch, events, lambda _: next(calls) in killed_calls)
    assert outcome == (len(killed_calls), GOOD[:size], [])


async def test_a_record_that_kills_one_process_on_kafka_is_a_dead_letter(fleet, tmp_path):
    topic = await fleet.create(fleet.topic("lineage"))
    fleet.configure({"topic": topic})
    await fleet.produce(topic, mixed("die_in_ingest"))
    options = ("--kafka", "--config", fleet.config, "--state", tmp_path / "state")
    options += ("--dead-letters-out", tmp_path / "dead")
    command = [*poisoned.COMMAND, "run", *options]
    output = ""
    for _ in range(2):
        done = subprocess.run(command, env=poisoned.ENV, capture_output=True, text=True)
        output += done.stdout
        if done.returncode != -signal.SIGKILL:
            break
    assert done.returncode == 3, done.stderr
    assert added(json_lines(output)) == sorted(GOOD)
    assert [line["offset"] for line in json_lines((tmp_path / "dead").read_text())] == [3]


async def test_a_record_that_kills_a_worker_is_a_dead_letter_and_damaged_state_is_restored(fleet):
    topic = await fleet.create(fleet.topic("lineage"))
    fleet.configure({"topic": topic})
    await fleet.produce(topic, mixed("raise_in_graph", "raise_in_ingest", "die_in_jobs"))
    good = sorted(GOOD)

    def start():
        return fleet.start_worker(env=poisoned.ENV, wrapper=poisoned.WRAPPER)

    async def values(topic):
        return [json.loads(record.value) for record in await fleet.read(topic)]

    async def is_done():
        offsets = {
            line["offset"] for line in await values(fleet.dead_letters) if line["topic"] == topic
        }
        edges = await values(fleet.edges)
        return worker.died or (len(edges) >= len(good) and len(offsets) >= 3)

    worker, deaths = start(), 0
    while await fleet.wait_for(is_done) and worker.died:
        worker.exit_code()
        deaths += 1
        assert deaths == 1
        worker = start()
    assert added(await values(fleet.edges)) == good
    letters = await values(fleet.dead_letters)
    assert sorted(each["offset"] for each in letters if each["topic"] == topic) == [3, 9, 10]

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
