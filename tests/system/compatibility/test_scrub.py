"""State whose names have credentials.

`state.tar.gz` is the state directory that format 2 made of `events.jsonl`, with a sink that writes
a file for DataHub, and `state.export` is its backup. `topics.jsonl.gz` has the changelogs and other
topics that a fleet of format 2 made of the same events. Every secret has `MARK` in it.
"""

import gzip
import json
import random
import tarfile
from pathlib import Path

import pytest
from msgspec import msgpack

from streamproc.model.datasets import Dataset
from streamproc.model.dumps import load_record
from streamproc.model.lanes import GRAPH_LANE, is_jobs, jobs_partition
from streamproc.model.messages import JobsMessage
from streamproc.model.records import Record
from streamproc.operations.backup.repartition import repartition
from streamproc.operations.lanes.folder import Lanes
from streamproc.queries.base import BEING_SCRUBBED
from streamproc.stages import scrub
from streamproc.stages.graph import sink_tables
from streamproc.stages.graph.resolver import RULES
from streamproc.stages.graph.tables import GOAL_MARKS
from streamproc.stages.ingest.stage import IngestStage
from streamproc.stages.jobs.stage import JOB_RULES, JobsStage
from streamproc.state.keys import dataset_key, text_key
from streamproc.state.rocks import Database
from streamproc.state.store import CHECKPOINT_KEY
from streamproc.state.tables import State
from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.driver import DAY_MS, Lane, Pipeline
from tests.support.paths import FIXTURES
from tests.system.compatibility.kept import CONFIG, Fleet, keep_everything, put_back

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


def rows_with_secrets(state):
    with Database(state, read_only=True) as database:
        lanes = Lanes(database)
        return [row for lane in lanes.names for row in lanes.rows(lane) if MARK in repr(row)]


def assert_no_secret_in(state):
    assert rows_with_secrets(state) == []
    files = [path for path in state.rglob("*") if path.is_file()]
    assert [path for path in files if MARK.encode() in path.read_bytes()] == []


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
    assert rows_with_secrets(state)
    Path("sinks.toml").write_text((FIXTURE / "streamproc.toml").read_text())

    said = succeeds("run", write_lines("none.jsonl"), "--state", state, "--config", "sinks.toml")
    assert MARK not in said.output
    assert "Sink datahub: up to date" in said.output
    succeeds("run", FIXTURE / "events.jsonl", "--state", "fresh")

    def edges(folder):
        return unversioned(json_lines(succeeds("edges", "--state", folder).stdout))

    assert edges(state) == edges("fresh")
    assert_no_secret_in(state)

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


QUESTIONS = [
    ["edges"],
    ["edges", "--format", "csv"],
    ["upstream", "raw.orders"],
    ["downstream", "raw.orders", "--json"],
    ["check", "raw.orders"],
    ["explain", "raw.plain", "raw.orders"],
    ["unused"],
    ["diff", "9999d"],
    ["status"],
    ["status", "--json"],
    ["resolve", "s3://lake", "out/sales"],
    ["sinks", "status"],
    ["sinks", "plan", "--config", FIXTURE / "streamproc.toml"],
    ["validate", "--offline", "--config", FIXTURE / "streamproc.toml"],
]


def test_commands_that_only_read_answer_under_clean_names(old):
    before = rows_with_secrets(old)
    for question in QUESTIONS:
        done = streamproc(*map(str, question), "--state", str(old))
        assert BEING_SCRUBBED in done.output if "plan" in question else done.stdout, done.output
        assert MARK not in done.output, question
    succeeds("run", FIXTURE / "events.jsonl", "--state", "fresh")
    shown, fresh = (json_lines(succeeds("edges", "--state", s).stdout) for s in (old, "fresh"))
    assert unversioned(shown) == unversioned(fresh)
    assert rows_with_secrets(old) == before


def test_no_backup_or_plan_has_an_old_name_before_the_sink_has_delivered(old):
    refused = streamproc("state", "export", "backup", "--state", str(old))
    assert refused.exit_code and "and then export" in refused.output
    assert not Path("backup").exists()

    config = ("--config", FIXTURE / "streamproc.toml")
    nothing = write_lines("none.jsonl")
    succeeds("run", nothing, "--no-sinks", "--state", old, *config)
    undelivered = rows_with_secrets(old)
    plan = succeeds("sinks", "plan", "--json", "--state", old, *config).output
    assert undelivered and MARK not in plan and "an item with an old name" in plan

    assert "It leaves out" in succeeds("state", "export", "backup", "--state", old).output
    assert rows_with_secrets(old) == undelivered
    succeeds("state", "import", "backup", "--yes", "--state", "imported")
    assert rows_with_secrets(Path("imported")) == []
    states = []
    for state in (old, "imported"):
        assert (
            "Sink datahub: up to date" in succeeds("run", nothing, "--state", state, *config).output
        )
        states.append(succeeds("sinks", "plan", "--json", "--state", state, *config).stdout)
    assert states[0] == states[1]


def test_a_workers_folder_withholds_only_the_answers_with_old_names(old):
    with Database(old) as database:
        database.write({GRAPH_LANE: {CHECKPOINT_KEY: b"\1"}})
    for question in QUESTIONS:
        assert MARK not in streamproc(*map(str, question), "--state", str(old)).output, question
    refused = streamproc("edges", "--state", str(old))
    assert refused.exit_code and BEING_SCRUBBED in refused.output
    assert "raw.plain" in succeeds("upstream", "mart.plain", "--state", old).stdout


def test_marks_rules_and_errors_of_sinks_are_scrubbed(old):
    secret = Dataset(ODBC, "refused")
    error = f"404 for urn:li:dataset:(urn:li:dataPlatform:oracle,ada/{MARK}@ora.hr,PROD)"
    sink = text_key("datahub")
    rules = {"aliases": {API: "https://rates"}, "ignore": [{"namespace": ODBC, "name": "tmp*"}]}
    with Database(old) as database:
        graph = State(database.lane(GRAPH_LANE))
        graph[RULES].put(b"", rules)
        graph[GOAL_MARKS].put(text_key("t", "g", f"db=Server=db;Pwd={MARK},dt=1"), (True, 5))
        progress = graph[sink_tables.PROGRESS].get(sink)
        progress.error, progress.refused = error, 2
        graph[sink_tables.PROGRESS].put(sink, progress)
        for target in (secret, Dataset("hive://meta:9083", "raw.orders")):
            refusal = sink_tables.RefusedTarget(target, error, 0, ())
            graph[sink_tables.REFUSED].put(sink + dataset_key(target), refusal)
        (jobs,) = filter(is_jobs, database.lane_names())
        job_rules = {JOB_RULES.prefix: msgpack.encode({"replace_whole": [{"namespace": API}]})}
        database.write({GRAPH_LANE: graph.changes(), jobs: job_rules})
    said = succeeds("sinks", "status", "--state", old).output
    assert MARK not in said and "raw.orders" in said

    Path("rules.toml").write_text(
        (FIXTURE / "streamproc.toml").read_text()
        + f'[naming]\naliases = {{ "{API}" = "https://rates" }}\n'
        + f'ignore = [{{ namespace = "{ODBC}", name = "tmp*" }}]\n'
        + f'[jobs]\nreplace_whole = [{{ namespace = "{API}" }}]\n'
    )
    ignored = json.dumps(completed("etl", "new", "1", "tmp1", "raw.ignored")).encode()
    said = succeeds(
        "run", write_lines("a.jsonl", ignored), "--state", old, "--config", "rules.toml"
    )
    assert "raw.ignored" not in said.stdout
    assert_no_secret_in(old)
    with Database(old, read_only=True) as database:
        marks = list(State(database.lane(GRAPH_LANE))[GOAL_MARKS].scan())
    assert marks == [(text_key("t", "g", "db=Server=db,dt=1"), (True, 5))]


@pytest.mark.parametrize("seed", range(3))
def test_unread_messages_of_format_2_leave_no_secret_in_any_table(seed):
    """The parser would drop a credential, so one replaces a folder of equal length afterwards."""
    folder, secret = "/aaaaaaaaa", f"?auth={MARK}"
    address = f"https://api.example{folder}"
    lifecycle = {"lifecycleStateChange": {"lifecycleStateChange": "OVERWRITE"}}
    events = []
    for number in range(40):
        event = completed(address, f"job {number}", "1", f"in{folder}", f"out{folder}")
        event["outputs"][0] |= {"namespace": f"hive://meta{folder}", "facets": lifecycle}
        event["inputs"][0]["namespace"] = address
        if number % 2:
            event["eventTime"] = "2026-09-21T23:00:00Z"  # ahead of the clock
        events.append(json.dumps(event).encode())
    fleet = Pipeline(rng=random.Random(seed))
    records = [Record("lineage", 0, n, None, None, event) for n, event in enumerate(events)]
    ingest = Lane(IngestStage(fleet.config, fleet.config.source_of("lineage")))
    sent = msgpack.encode(ingest.process(records).messages)
    assert folder.encode() in sent
    sent = sent.replace(folder.encode(), secret.encode())

    (jobs,) = fleet.jobs
    for message in msgpack.decode(sent, type=list[JobsMessage]):
        state = jobs.state
        scrub.start_pass(state)  # as reading a message of that format does
        jobs.store.commit(state.changes())
        fleet.queues[jobs].append(message)
        fleet.drain()
        rows = [row for lane in fleet.lanes for row in lane.store.rows.items()]
        assert [row for row in rows if MARK in repr(row)] == []
    tables = {table for lane in fleet.lanes for table in lane.store.tables()}
    assert {"input-use", "partition-clearing", "ahead-run", "uses-sent", "servers"} <= tables


async def test_a_fleet_scrubs_what_it_restores_from_changelogs(broker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(CONFIG).write_text(
        'name = "credentials"\n[kafka]\npartitions = 3\nedges_topic = "credentials-edges"\n'
    )
    keep_everything()
    fleet = Fleet(broker.address, "credentials")
    lines = gzip.decompress((FIXTURE / "topics.jsonl.gz").read_bytes()).splitlines()
    dump = [*map(load_record, lines)]
    topics = {record.topic: 1 if "-graph" in record.topic else 3 for record in dump}
    compacted = [topic for topic in topics if topic.endswith(("-changelog", "-edges"))]
    fresh = Pipeline()
    fresh.send(*EVENTS)

    async def live(topic):
        last = {(record.partition, record.key): record.value for record in await fleet.read(topic)}
        return {place: value for place, value in last.items() if value is not None}

    async def is_clean():
        return not any([MARK in repr(await live(topic)) for topic in compacted])

    try:
        await put_back(fleet, dump, topics)
        assert not await is_clean()
        worker = fleet.start_worker()
        url = f"http://127.0.0.1:{worker.port}"

        def answered():
            done = streamproc("edges", "--url", url)
            assert MARK not in done.output
            return not done.exit_code and unversioned(json_lines(done.stdout)) == expected

        expected = unversioned(fresh.edges())
        await fleet.wait_for(answered)
        await fleet.wait_for(is_clean)
        worker.stop()
        changes = map(json.loads, (await live(fleet.edges)).values())
        published = [change for change in changes if change.pop("op") != "remove"]
        assert sorted(unversioned(published), key=repr) == sorted(expected, key=repr)
        assert MARK not in worker.log
        assert_no_secret_in(worker.state)
    finally:
        fleet.close()
