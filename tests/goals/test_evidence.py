"""What counts as evidence, through the command line."""

import asyncio
import json
from pathlib import Path

import pytest

from streamproc.model.dumps import dump_record
from streamproc.model.records import Record
from tests.support.catalogs.rig import wait_for
from tests.support.commands import spawn, streamproc
from tests.support.deployment import Deployment
from tests.support.driver import DAY_MS, Pipeline
from tests.support.events import dataset, hive_record, run_event
from tests.support.serving import serving

TRACK = """
name = "clicks"
[[goals]]
name = "hourly"
dataset = "s3://lake/raw/clicks"
variables = ["dt", "hour"]
[[goals]]
name = "day"
variables = ["dt"]
needs = [{ goal = "hourly" }]
[[goals]]
name = "report"
dataset = "mart.report"
variables = ["dt"]
"""
DAY = "dt=20260301"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tracks").mkdir()
    Path("tracks/t.toml").write_text(TRACK)


def hour(number, run=None, folders="dt=20260301/hour={:02}", **options):
    return run_event(
        ["src.log"], [f"raw/clicks/{folders.format(number)}"], run=run or f"h{number}", **options
    )


def report(at, source="raw/clicks"):
    output = dataset("mart.report")
    output["outputFacets"] = {
        "subset": {"outputCondition": {"partitions": [{"dimensions": {"date": "2026-03-01"}}]}}
    }
    return run_event([source], [output], job="report", run=f"r{at}", at=at)


def feed(*events):
    assert (
        streamproc("run", "-", "--state", "s", input="\n".join(map(json.dumps, events))).exit_code
        == 0
    )


def goals(*words, where=("--state", "s", "--track", "tracks/t.toml")):
    return streamproc("goals", *words, *where)


def state(goal, witness=DAY, **where):
    result = goals("status", goal, witness, "--json", **where)
    answer = json.loads(result.stdout)
    assert result.exit_code == (answer["status"] != "ready")
    return answer["status"]


def test_only_a_completed_write_counts_and_a_late_failure_takes_it_back():
    feed(
        *(hour(n) for n in range(24) if n != 7),
        hour(7, state="START"),
        hour(7, "stream", state="RUNNING", streaming=True),
    )
    assert goals("status", "day", DAY).stdout.startswith(
        f"day {DAY} is not ready: 23 of 24 hours; missing hour=07\n"
    )
    for event, expected in (
        (hour(7), "ready"),
        (hour(7, state="FAIL"), "not ready"),
        (hour(7, "again"), "ready"),
    ):
        feed(event)
        assert state("day") == expected
    feed(run_event([], [dataset("raw/clicks", lifecycle="DROP")], job="drop", at=5))
    assert state("hourly", f"{DAY},hour=00") == "not ready"


def test_needs_come_from_lineage_through_datasets_that_are_no_goals():
    feed(
        *map(hour, range(24)),
        run_event(["raw/clicks"], ["tmp.between"], job="between"),
        report(10, "tmp.between"),
    )
    assert state("report") == "ready"
    feed(hour(3, "rewrite", at=20))
    assert "hourly dt=20260301,hour=03 was rewritten" in goals("status", "report", DAY).stdout
    feed(hour(3, "rewrite", at=20, state="FAIL"))
    assert state("report") == "ready"


def test_one_hour_does_not_stand_for_its_day():
    Path("tracks/t.toml").write_text(TRACK.replace('["dt", "hour"]', '["dt"]'))
    feed(hour(3))
    assert "which is written by dt,hour and not by dt" in goals("status", "hourly", DAY).stdout


def test_a_partition_may_come_from_hive_from_date_folders_or_from_the_schedule():
    slot = run_event(["src.log"], ["raw/clicks"], run="slot")
    slot["run"]["facets"] = {
        "nominalTime": {
            "nominalStartTime": "2026-03-01T06:00:00+01:00",
            "nominalEndTime": "2026-03-01T06:00:00Z",
        }
    }
    query = "INSERT OVERWRITE TABLE mart.report PARTITION (dt='2026-03-01') SELECT x FROM a.b"
    feed(
        slot, hour(4, folders="2026/03/01/{:02}"), hive_record(query, [("a.b.x", "mart.report.x")])
    )
    assert [state("hourly", f"{DAY},hour=0{n}") for n in (4, 5, 6)] == [
        "ready",
        "ready",
        "not ready",
    ]
    assert state("report") == "ready"


def test_a_repeated_hour_may_share_its_partition():
    Path("tracks/t.toml").write_text('zone = "Europe/Berlin"' + TRACK)
    feed(hour(2, folders="dt=20251026/hour={:02}"))
    assert state("hourly", "dt=20251026,hour=02+0100") == "ready"


def test_writes_are_kept_for_400_days_from_their_arrival():
    pipeline = Pipeline()
    pipeline.send(hour(1))
    pipeline.advance(399 * DAY_MS)
    assert all(pipeline.graph.store.tables()[name] for name in ("partition-write", "spelling"))
    pipeline.advance(2 * DAY_MS)
    assert not any(pipeline.graph.store.tables()[name] for name in ("partition-write", "spelling"))


def test_a_mark_overrules_until_it_is_taken_away():
    feed(*map(hour, range(23)))
    for mark, expected in ("ready", "ready"), ("none", "not ready"):
        assert goals("mark", "hourly", f"{DAY},hour=23", "--as", mark).exit_code == 0
        assert state("day") == expected
    goals("mark", "hourly", f"{DAY},hour=01", "--as", "not-ready")
    assert state("hourly", f"{DAY},hour=01") == "not ready"


def test_a_path_may_need_a_success_file_and_a_size():
    Path("tracks/t.toml").write_text(
        'name = "t"\n[[goals]]\nname = "g"\nvariables = ["dt"]\n'
        'evidence = [{ path = "out/${dt:%Y/%m/%d}", success_file = true, min_bytes = 3 }]'
    )
    out, alone = Path("out/2026/03/01"), ("--track", "tracks/t.toml")
    for step, said in (
        (lambda: None, "does not exist"),
        (lambda: out.mkdir(parents=True), "has no _SUCCESS"),
        ((out / "_SUCCESS").touch, "0 of 3 bytes"),
        (lambda: (out / "part").write_text("abc"), "is ready"),
    ):
        step()
        assert said in goals("status", "g", DAY, where=alone).stdout


def test_a_watermark_must_have_passed_in_every_lane():
    Path("tracks/t.toml").write_text(
        'name = "t"\n[variables]\nn = {}\n'
        '[[goals]]\nname = "offset"\nvariables = ["n"]\n'
        'evidence = [{ watermark = "view", partition = 3, offset = "${n}" }]\n'
        '[[goals]]\nname = "time"\nvariables = ["dt"]\nevidence = [{ watermark = "view" }]\n'
    )

    def record(lane, offset, time_ms):
        headers = {"partition": 3, "offset": offset, "time": time_ms}
        headers = [(f"sp-upstream-{name}", b"%d" % value) for name, value in headers.items()]
        return json.loads(
            dump_record(
                Record("view", lane, offset, None, None, json.dumps(hour(1)).encode(), headers)
            )
        )

    midnight = 1_772_409_600_000
    feed(record(0, 10, midnight - 1), record(1, 20, midnight))
    assert [state("offset", "n=10"), state("offset", "n=11"), state("time")] == [
        "ready",
        "not ready",
        "not ready",
    ]
    feed(record(0, 21, midnight))
    assert [state("offset", "n=11"), state("time")] == ["ready", "ready"]

    feed(record(2, 5_000, 2 * midnight))  # a first record with a wrong offset and time
    assert [state("offset", "n=11"), state("time")] == ["not ready", "not ready"]
    feed(record(2, 11, midnight), record(2, 12, midnight))
    assert [state("offset", "n=11"), state("time")] == ["ready", "ready"]


def test_the_latest_version_is_the_default_and_tracks_keep_their_marks_apart():
    for name, head in {
        "a": 'version = "1.9.0"',
        "b": 'version = "1.10.0"',
        "c": 'version = "2"\nvariant = "beta"',
    }.items():
        Path(f"tracks/{name}.toml").write_text(head + TRACK)
    Path("c.toml").write_text('[goals]\ntracks = "tracks"')
    feed(hour(1))
    where = ("--state", "s", "--config", "c.toml")
    goals("mark", "day", DAY, where=where)
    for track, expected in (
        ((), ("1.10.0", "ready")),
        (("--track", "clicks@1.9.0"), ("1.9.0", "ready")),
        (("--track", "clicks~~beta"), ("2", "not ready")),
    ):
        answer = json.loads(goals("status", "day", DAY, "--json", *track, where=where).stdout)
        assert (answer["version"], answer["status"]) == expected


def test_exit_codes_tell_wrong_usage_from_no_answer():
    assert goals("status", "nope", DAY).exit_code == goals("status", "day", "dt=1").exit_code == 2
    assert goals("status", "day", DAY).exit_code == 3
    feed(hour(1))
    assert goals("status", "day", DAY, "--wait", "--timeout", "1ms").exit_code == 1


def test_wait_is_a_sensor_on_a_folder_that_a_server_writes(tmp_path):
    with serving(tmp_path) as server:
        options = (
            "--wait",
            "--every",
            "50ms",
            "--state",
            str(server.state),
            "--track",
            "tracks/t.toml",
        )
        with spawn("goals", "status", "hourly", f"{DAY},hour=01", *options) as sensor:
            assert sensor.stderr.readline().startswith(b"Waiting")
            server.request("POST", "/api/v1/lineage", json.dumps(hour(1)))
            assert sensor.wait() == 0


def test_a_fleet_gives_the_same_answer(broker, tmp_path):
    events = [*(hour(n) for n in range(24) if n != 7), report(10), hour(3, "rewrite", at=20)]
    feed(*events)
    fleet, own = Deployment(broker.address, tmp_path), ("--track", "tracks/t.toml")
    fleet.add_settings(f'[goals]\ntracks = "{tmp_path / "tracks"}"')

    def until(exit_code, stdout, *words):
        def is_so():
            result = goals(*words, where=())
            return result.exit_code == exit_code and result.stdout.startswith(stdout)

        wait_for(is_so)

    try:
        urls = [("--url", f"http://127.0.0.1:{fleet.start_worker(name).port}") for name in "ab"]
        asyncio.run(fleet.wait_for(lambda: fleet.partitions(fleet.intake)))
        asyncio.run(fleet.produce(fleet.intake, [json.dumps(event).encode() for event in events]))
        for goal in "day", "report":
            expected = goals("status", goal, DAY, "--json").stdout
            for where in urls[0], (*urls[1], *own):
                until(1, expected, "status", goal, DAY, "--json", *where)
        for url, mark, exit_code in zip(urls, ("ready", "none"), (0, 1), strict=True):
            until(0, "Marked", "mark", "hourly", f"{DAY},hour=07", "--as", mark, *url, *own)
            until(exit_code, "day", "status", "day", DAY, *url)
    finally:
        fleet.close()


def test_waving_an_hour_through_makes_nothing_stale():
    feed(*map(hour, range(23)), report(10))
    goals("mark", "hourly", f"{DAY},hour=23")
    assert state("report") == "ready"
    feed(hour(3, "rewrite", at=20))
    assert state("report") == "stale"
    goals("mark", "report", DAY)
    assert state("report") == "ready"
