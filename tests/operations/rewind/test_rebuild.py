"""A rebuild removes nothing for want of input, and still removes what the input no longer gives."""

import asyncio
import json
import random
from pathlib import Path

import pytest

from streamproc.config.rules import JobRules, Rewrite
from streamproc.config.settings import Config
from streamproc.embedded import Runtime
from streamproc.model.lanes import EMBEDDED_JOBS_LANE, GRAPH_LANE, ingest_lane
from streamproc.model.records import FILE_PARTITION, Record
from streamproc.operations.lanes.folder import Lanes
from streamproc.operations.rewind.planner import make_plan
from streamproc.operations.rewind.request import RewindRequest
from streamproc.queries.graph.view import KnownView
from streamproc.stages.graph.partition_writes import partition_keys_of
from streamproc.stages.ingest.skips import Skip, add_skip
from streamproc.stages.jobs.run_history import RUN_HISTORY, runs_of
from streamproc.stages.jobs.runs import remembered_runs
from streamproc.state.folder import open_database
from streamproc.state.tables import State, table_of
from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.driver import DAY_MS, NOW_MS
from tests.support.runtime_events import event, named, table
from tests.support.venice.sources import Topic, source
from tests.system.simulation.graph_world import as_json, generate

RENAMING = Config(jobs=JobRules(rewrites=(Rewrite(r"_\d+$", ""),)))
either_age = pytest.mark.parametrize("days", [0, 30], ids=["remembered", "forgotten"])


def run_event(kind, second, inputs=(), outputs=(), job="load", run="r1", **facets):
    return json.dumps(
        {
            "eventType": kind,
            "eventTime": f"2025-01-01T00:00:{second:02}Z",
            "producer": "tests",
            "run": {"runId": run, "facets": facets},
            "job": {"namespace": "etl", "name": job},
            "inputs": list(map(named, inputs)),
            "outputs": list(map(named, outputs)),
        }
    ).encode()


class Folder:
    """A state that is fed under one file name, as by a log that rotates."""

    def __init__(self, database):
        self.database = database
        self.now_ms = NOW_MS
        self.graph = KnownView(database.lane(GRAPH_LANE))

    def run(self, *events, config=None, path="log", of_files=True):
        changes = []
        runtime = Runtime(
            self.database,
            config or Config(),
            lambda result: changes.extend(result.changes),
            lambda: self.now_ms,
        )
        runtime.run(Record(path, FILE_PARTITION, n, None, None, e) for n, e in enumerate(events))
        runtime.end_input(of_files=of_files)
        assert not runtime.totals.dead_letters
        return sorted((c.op, c.edge.source.name, c.edge.target.name) for c in changes)

    def wait(self, days):
        self.now_ms += days * DAY_MS
        assert self.run(of_files=False) == []

    def rebuild(self, **options):
        async def carry_out():
            lanes = Lanes(self.database)
            plan = await make_plan(Config(), lanes, RewindRequest(rebuild=True, **options))
            for step in plan.steps:
                await step(lanes)

        asyncio.run(carry_out())

    def skip(self, start, stop):
        lane = ingest_lane("intake", 0)
        state = State(self.database.lane(lane))
        add_skip(state, Skip("log", start, stop))
        self.database.write({lane: state.changes()})

    def jobs(self):
        return {job.name for edge in self.graph.edges() for job in edge.jobs}


@pytest.fixture
def folder():
    with open_database() as database:
        yield Folder(database)


def test_a_rotated_log_keeps_its_edges_until_the_rebuild_is_forced(tmp_path, monkeypatch):
    def changes():
        lines = json_lines(streamproc("run", "log", "--state", "state").stdout)
        return [(line["op"], line["source"]["name"]) for line in lines]

    monkeypatch.chdir(tmp_path)
    write_lines("log", event("a", "b"))
    changes()
    Path("log").rename("log.1")
    write_lines("log", event("x", "y"))
    assert streamproc("rewind", "--state", "state", "--rebuild", "--yes").exit_code == 0
    assert changes() == [("add", "x")]
    streamproc("rewind", "--state", "state", "--rebuild", "--force", "--yes")
    assert changes() == [("remove", "a")]


@either_age
@pytest.mark.parametrize("seed", [*range(12), 40, 75])
def test_no_edge_changes_whichever_events_are_lost(folder, seed, days):
    rng = random.Random(seed)
    events = [json.dumps(as_json(each)).encode() for each in generate(rng)]
    folder.run(*events)
    folder.wait(days)
    for _ in range(2):
        folder.rebuild()
        left = rng.sample(events, rng.randrange(len(events) + 1))
        assert folder.run(*left) == []
        assert folder.graph.unsettled() is None
        folder.wait(days)
    rows = folder.database.lane(EMBEDDED_JOBS_LANE).scan(b"\1", b"\xff")
    assert not [key for key, _ in rows if table_of(key).startswith("rebuild")]


@either_age
def test_a_run_whose_start_is_lost_keeps_its_inputs(folder, days):
    end = run_event("COMPLETE", 2, ["b"], ["t"])
    folder.run(run_event("START", 1, ["a"]), end)
    folder.wait(days)
    folder.rebuild()
    assert folder.run(end) == []


@either_age
def test_a_run_whose_failure_is_lost_still_makes_no_edge(folder, days):
    end = run_event("COMPLETE", 3, ["wrong"], ["t"], run="r2")
    folder.run(run_event("COMPLETE", 1, ["a"], ["t"]), run_event("FAIL", 2, run="r2"), end)
    folder.wait(days)
    folder.rebuild()
    assert folder.run(end) == []


def test_a_run_can_complete_after_the_rebuild_that_lost_its_start(folder):
    folder.run(event("x", "y"), run_event("START", 1, ["a"]))
    folder.rebuild()
    folder.run()
    assert folder.run(run_event("COMPLETE", 2, [], ["t"])) == [("add", "a", "t")]


def test_what_was_kept_is_replaced_by_a_newer_run_and_not_by_an_older(folder):
    folder.run(run_event("COMPLETE", 5, ["a"], ["t"]))
    folder.wait(30)
    folder.rebuild()
    assert folder.run(run_event("COMPLETE", 1, ["old"], ["t"], run="r0")) == []
    newer = run_event("COMPLETE", 9, ["new"], ["t"], run="r2")
    assert folder.run(newer) == [("add", "new", "t"), ("remove", "a", "t")]


def test_events_that_came_by_http_are_kept_and_no_file_is_awaited(folder):
    folder.run(event("a", "b"), path="http")
    folder.rebuild()
    assert folder.run(of_files=False) == []
    assert folder.graph.unsettled() is None


def test_a_rebuild_that_starts_over_still_has_what_the_first_saved(folder):
    folder.run(event("a", "b"), event("x", "y"))
    folder.rebuild()
    folder.run(event("x", "y"), of_files=False)
    folder.rebuild()
    assert folder.run(event("x", "y")) == []


def test_reads_columns_and_writes_outlast_their_events(folder):
    window = {"nominalStartTime": "2025-01-01T00:00:00Z"}
    write = run_event("COMPLETE", 1, ["a"], ["t"], nominalTime=window)
    folder.run(write, run_event("COMPLETE", 2, ["t"], job="report", run="r2"))
    folder.wait(30)

    def known():
        graph = folder.graph
        writes = list(partition_keys_of(graph.state(), table("t")))
        return len(graph.reads(table("t"))), len(writes)

    folder.rebuild()
    folder.run()
    assert known() == (1, 1)
    folder.rebuild(force=True)
    folder.run()
    assert known() == (0, 0)


@either_age
def test_a_changed_rule_replaces_the_jobs_that_were_read_again_and_no_other(folder, days):
    first = run_event("COMPLETE", 1, ["a"], ["t"], job="daily_1", run="r1")
    second = run_event("COMPLETE", 2, ["b"], ["t"], job="daily_2", run="r2")
    folder.run(first, second, event("c", "d", job="whole_1"), event("x", "y", job="lost_1"))
    folder.wait(days)
    folder.rebuild()
    changes = folder.run(event("c", "d", job="whole_1"), second, first, config=RENAMING)
    assert ("remove", "a", "t") in changes
    assert folder.jobs() == {"daily", "whole", "lost_1"}


@either_age
def test_skipped_events_go_and_lost_ones_stay(folder, days):
    good = run_event("COMPLETE", 1, ["right"], ["t"])
    bad = run_event("COMPLETE", 2, ["wrong"], ["t"], run="r2")
    folder.run(event("lost", "u"), good, bad, event("bad", "v"))
    folder.wait(days)
    folder.skip(1, 3)
    folder.rebuild()
    assert folder.run(good, bad, event("bad", "v")) == [
        ("add", "right", "t"),
        ("remove", "bad", "v"),
        ("remove", "wrong", "t"),
    ]


def history(folder):
    rows = State(folder.database.lane(EMBEDDED_JOBS_LANE))[RUN_HISTORY].scan()
    return [run for _, run in rows]


@either_age
@pytest.mark.parametrize("left", [slice(0), slice(2, 3), slice(3, 4), slice(4)])
def test_run_history_is_the_same_whichever_events_are_lost(folder, days, left):
    events = [
        run_event("COMPLETE", 1, ["a"], ["t"]),
        run_event("START", 2, run="r2"),
        run_event("FAIL", 3, [], ["u"], run="r2", errorMessage={"message": "no space"}),
        run_event("COMPLETE", 4, run="r2"),
    ]
    folder.run(*events)
    before = runs_of(history(folder))
    assert [run.status for run in before] == ["failed", "succeeded"]
    folder.wait(days)
    folder.rebuild()
    folder.run(*events[left])
    assert runs_of(history(folder)) == before


@either_age
def test_a_skipped_failure_leaves_the_history(folder, days):
    events = [run_event("FAIL", 1), run_event("COMPLETE", 2, ["a"], ["t"])]
    folder.run(*events)
    folder.wait(days)
    folder.skip(0, 1)
    folder.rebuild()
    folder.run(*events)
    assert [run.status for run in history(folder)] == ["succeeded"]


def test_only_a_run_that_withholds_a_claim_outlasts_run_memory(folder):
    folder.run(
        run_event("START", 1, ["a"], run="good"),
        run_event("COMPLETE", 2, [], ["t"], run="good"),
        run_event("FAIL", 3, run="only failed"),
        run_event("FAIL", 4, run="both"),
        run_event("COMPLETE", 5, ["b"], ["t"], run="both"),
    )
    for days, left in [(8, ["both"]), (400, [])]:
        folder.wait(days)
        runs = remembered_runs(folder.database.lane(EMBEDDED_JOBS_LANE))
        assert [run_id for run_id, _ in runs] == left


def test_a_resync_withdraws_a_key_that_a_rebuild_has_restored(folder):
    config = Config(sources=(source(store="orders", payload="lineage", on_swap="resync"),))

    def read(version, *keys):
        topic = Topic(f"orders_v{version}", pushed=False)
        topic.start_of_push()
        for key in keys:
            topic.put(key, json.loads(event(key, "t")))
        topic.end_of_push()
        runtime = Runtime(folder.database, config, lambda _: None, lambda: folder.now_ms)
        runtime.run(topic.records)
        runtime.end_input(of_files=True)
        return {edge.source.name for edge in folder.graph.edges()}

    assert read(1, "stays", "leaves") == {"stays", "leaves"}
    folder.rebuild()
    assert read(1, "stays") == {"stays", "leaves"}
    assert read(2, "stays") == {"stays"}


def test_a_rebuild_does_not_restore_a_key_whose_later_value_it_has_read(folder):
    config = Config(sources=(source(store="orders", payload="lineage"),))
    topic = Topic("orders_v1")
    topic.put("key", json.loads(event("a", "old")))
    topic.put("key", json.loads(event("a", "new")))
    *push, old, new = topic.records
    for record in (old, new):
        runtime = Runtime(folder.database, config, lambda _: None, lambda: folder.now_ms)
        runtime.run([*push, record])
        runtime.end_input(of_files=True)
        targets = {edge.target.name for edge in folder.graph.edges()}
        folder.rebuild()
    assert targets == {"new"}
