"""`jobs retire` on a state directory and on a server."""

import csv
import json
import os
import pty
import time

import pytest

from tests.support.commands import spawn, streamproc
from tests.support.serving import ONE, serving
from tests.support.statements import DAY_S, spark

NOW_S = int(time.time())
RETIRE = "/api/v1/jobs/retire"


def task(name, source, target, *parents, days_ago=1):
    for number, parent in enumerate(parents or [None]):
        event = spark(name, [source], [target], time_s=NOW_S - days_ago * DAY_S + number)
        if parent:
            job = {"namespace": "jobs", "name": parent}
            event["run"]["facets"] = {"parent": {"job": job, "run": {"runId": f"{parent}-1"}}}
        yield event


DAG = [
    *task("dag.copy", "db.old", "db.copy", "dag"),
    *task("dag.copy.inner", "db.old", "db.inner", "dag.copy"),
    *task("other", "db.a", "db.b"),
]


def targets(folder):
    return sorted(
        json.loads(line)["target"]["name"] for line in folder("edges").stdout.splitlines()
    )


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_a_parent_ends_with_its_children_and_no_rebuild_brings_them_back(folder, force):
    folder.run(*DAG)
    done = folder("jobs", "retire", "dag", "--reason", "replaced", "--yes")
    assert [json.loads(line)["op"] for line in done.stdout.splitlines()] == ["remove"] * 2
    assert "db.old → db.inner" in done.stderr
    assert folder("rewind", "--rebuild", "--yes", *force).exit_code == 0
    assert folder.run(*DAG) == []
    assert targets(folder) == ["db.b"]
    assert folder.check("db.old")["verdict"] == "safe"
    assert folder.json("job", "dag.copy")["job"]["retired"]["reason"] == "replaced"

    folder.run(spark("dag.copy", ["db.old"], ["db.copy"], time_s=int(time.time()) + 2))
    assert targets(folder) == ["db.b", "db.copy"]
    assert folder.json("job", "dag.copy")["job"]["retired"] is None


def test_a_retired_job_is_not_late(folder):
    folder.run(*(e for days in range(5, 20) for e in task("daily", "db.a", "db.b", days_ago=days)))

    def status(*options):
        return json.loads(folder("health", "db.b", "--json", *options).stdout)["status"]

    assert status() == "late"
    folder("jobs", "retire", "daily", "--reason", "replaced", "--yes")
    assert (status(), status("--now", "1d")) == ("unknown", "late")
    assert json.loads(folder("health", "--json").stdout)["incidents"] == []


@pytest.mark.parametrize("arguments", [["--reason", "replaced"], ["--reason", " ", "--yes"]])
def test_it_refuses_with_no_terminal_or_no_reason(folder, arguments):
    folder.run(*DAG)
    assert folder("jobs", "retire", "dag", *arguments, input="y\n").exit_code == 2
    assert len(targets(folder)) == 3


@pytest.mark.parametrize(("answer", "exit_code", "left"), [(b"\n", 1, 3), (b"y\n", 0, 1)])
def test_it_asks_on_a_terminal(folder, answer, exit_code, left):
    folder.run(*DAG)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    places = ("--state", folder.path / "state", "--config", folder.path / "settings.toml")
    with spawn("jobs", "retire", "dag", "--reason", "old", *places, stdin=terminal) as process:
        _, said = process.communicate()
    os.close(keyboard)
    os.close(terminal)
    assert b"Retire 3 jobs?" in said
    assert (process.returncode, len(targets(folder))) == (exit_code, left)


def test_only_the_admin_token_retires_on_a_server(folder):
    folder.run(*DAG)
    tokens = {role: f"{role}-0123456789abcdef" for role in ("intake", "read", "admin")}
    settings = "".join(f'{role}_token = "{token}"\n' for role, token in tokens.items())
    with serving(folder.path, f"[web]\n{settings}") as server:

        def command(role, *arguments):
            return streamproc(
                *arguments, "--url", server.url, env={"STREAMPROC_TOKEN": tokens[role]}
            )

        def post(role, path, body):
            bearer = f"Bearer {tokens[role]}"
            return server.request("POST", path, json.dumps(body), Authorization=bearer)[0]

        job = {"namespace": "jobs", "name": "dag.copy"}
        event = {"retiredJob": job, "reason": "old", "time": "2026-01-01T00:00:00Z"}
        assert post("intake", ONE, event) == 400
        assert post("admin", RETIRE, {"jobs": [job], "reason": ""}) == 400
        retire = ("jobs", "retire", "dag", "--reason", "replaced", "--yes")
        assert command("read", *retire).exit_code == 1
        assert command("read", "check", "db.old").exit_code == 1
        assert command("admin", *retire).exit_code == 0
        assert command("read", "check", "db.old").exit_code == 0


def test_the_csv_of_jobs_says_which_are_retired(folder):
    folder.run(*DAG)
    folder("jobs", "retire", "other", "--reason", "replaced", "--yes")
    rows = csv.DictReader(folder("jobs", "--format", "csv").stdout.splitlines())
    assert [row["name"] for row in rows if row["retired"]] == ["other"]


def test_a_job_whose_answer_is_cut_exits_with_3(folder):
    folder.run(*DAG)
    assert [folder("job", "dag", "--limit", limit).exit_code for limit in "12"] == [3, 0]


def test_the_csv_of_check_and_unused_has_the_verdict_and_every_doubt(folder):
    folder.run(*DAG)

    def rows(*arguments, exit_code):
        done = folder(*arguments, "--format", "csv")
        assert done.exit_code == exit_code
        return list(csv.DictReader(done.stdout.splitlines()))

    def checked(name, exit_code):
        found = rows("check", name, exit_code=exit_code)
        return [(row["verdict"], row["kind"], row["name"], row["jobs"]) for row in found]

    assert checked("db.a", 1) == [
        ("breaks", "checked", "db.a", ""),
        ("breaks", "dependant", "db.b", "other"),
    ]
    assert checked("db.b", 0)[1] == ("safe", "writer", "db.b", "other")
    assert checked("db.none", 3)[1][:2] == ("unknown", "incomplete")
    assert [row["name"] for row in rows("unused", exit_code=0)] == ["db.b", "db.copy", "db.inner"]
    last = rows("unused", "--since", "90d", exit_code=3)[-1]
    assert last["kind"] == "incomplete"
    assert last["reason"]
