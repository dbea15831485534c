"""Nothing is ok while its failure may be in the backlog or in a dead letter."""

import json
import time
from urllib.parse import urlencode

import pytest

from streamproc.queries.datasets import health_endpoints as health
from streamproc.queries.unprocessed import NamingDeadLetters
from tests.support.alerting import run_at
from tests.support.answers import Folder
from tests.support.commands import streamproc
from tests.support.driver import Pipeline
from tests.support.events import METASTORE
from tests.support.health import PipelineDeployment
from tests.support.serving import serving
from tests.support.statements import HIVE_SETTINGS

NAMED = "1 dead letter names db.b; see `streamproc dead-letters`, and replay or purge them"
EXPECTED = {"db.a": "ok", "db.b": "unknown", "db.c": "unknown"}


def assert_doubted(answers):
    assert {name: each["status"] for name, each in answers.items()} == EXPECTED
    assert answers["db.b"]["reason"] == answers["db.c"]["reason"] == NAMED


def assert_commands_doubt(ask):
    done = {name: ask("health", name, "--json") for name in EXPECTED}
    assert_doubted({name: json.loads(each.stdout) for name, each in done.items()})
    assert [each.exit_code for each in done.values()] == [0, 3, 3]
    incidents = ask("health", "--json")
    assert (incidents.exit_code, json.loads(incidents.stdout)["unavailable"]) == (
        3,
        {"input": NAMED},
    )
    assert_doubted({n: json.loads(ask("describe", n, "--json").stdout)["health"] for n in EXPECTED})


def test_a_rejected_failure_makes_its_table_and_those_below_unknown(tmp_path):
    folder, now = Folder(tmp_path), int(time.time())
    steps = [("db.raw", "db.a"), ("db.a", "db.b"), ("db.b", "db.c")]
    folder.run(*(run_at(now - 60, f"load-{to[-1]}", [source], [to]) for source, to in steps))
    failure = run_at(now, "load-b", [], ["db.b"], "FAIL") | {"eventTime": "yesterday"}
    (tmp_path / "bad.jsonl").write_text(json.dumps(failure))
    folder("run", tmp_path / "bad.jsonl")
    assert_commands_doubt(folder)

    with serving(tmp_path, HIVE_SETTINGS) as server:

        def get(path, **parameters):
            query = urlencode(parameters, doseq=True)
            return json.loads(server.request("GET", f"/api/v1/{path}?{query}")[2])

        assert_commands_doubt(lambda *arguments: streamproc(*arguments, "--url", server.url))
        each = {name: get("health", dataset=name) for name in EXPECTED}
        assert_doubted(each)
        assert_doubted({name: get("describe", dataset=name)["health"] for name in EXPECTED})
        namespaces = [answer["dataset"]["namespace"] for answer in each.values()]
        several = get("statuses", dataset=list(EXPECTED), namespace=namespaces)
        assert_doubted(dict(zip(EXPECTED, several["statuses"], strict=True)))
        assert not several["complete"]

    assert folder("dead-letters", "purge").exit_code == 0
    assert folder.json("health", "db.c")["status"] == "ok"
    assert folder.json("health")["complete"]


@pytest.mark.parametrize(
    ("letter", "most", "doubt"),
    [(None, 1, ""), ("db.x", 9, ""), ("db.c", 9, "names db.c"), ("db.c", 1, "was not searched")],
)
def test_incidents_search_for_a_bounded_number_of_names(tmp_path, monkeypatch, letter, most, doubt):
    monkeypatch.setattr(health, "_SEARCHED_DATASETS", (1, most))
    folder = Folder(tmp_path)
    folder.run(run_at(int(time.time()) - 60, "load", ["db.a", "db.b"], ["db.c"]))
    if letter:
        failure = run_at(0, "load", [], [letter], "FAIL") | {"eventTime": "yesterday"}
        (tmp_path / "bad.jsonl").write_text(json.dumps(failure))
        folder("run", tmp_path / "bad.jsonl")
    found = folder.json("health", exit_code=3 if doubt else 0)
    assert doubt in found["unavailable"].get("input", "")


class Unprocessed(PipelineDeployment):
    """One run has written db.a. It records the datasets for which dead letters are searched."""

    def __init__(self, state, backlog, unread):
        pipeline = Pipeline()
        pipeline.now_ms = int(time.time() * 1000)
        pipeline.send(run_at(int(time.time()) - 60, "load", ["db.raw"], ["db.a"], state))
        super().__init__(pipeline)
        self._backlog, self._unread, self.searched = backlog, unread, set()

    async def await_backlog(self):
        return self._backlog

    async def dead_letters_naming(self, datasets):
        self.searched |= {each.name for each in datasets}
        return NamingDeadLetters([0] * len(datasets), self._unread)


@pytest.mark.parametrize(
    ("state", "backlog", "unread", "status", "searched"),
    [
        ("COMPLETE", [], [], "ok", {"db.a", "db.raw"}),
        ("COMPLETE", [], ["the topic is down"], "unknown", {"db.a", "db.raw"}),
        ("COMPLETE", ["it is behind"], [], "unknown", set()),
        ("FAIL", [], [], "failed", set()),
    ],
)
async def test_only_ok_is_doubted_and_costs_a_search(state, backlog, unread, status, searched):
    deployment = Unprocessed(state, backlog, unread)
    one = await health.get_health.function(deployment, health.HealthParameters(dataset="db.a"))
    names = health.StatusesParameters(dataset=["db.a"], namespace=[METASTORE])
    several = await health.get_statuses.function(deployment, names)
    name = health.DescribeParameters(dataset="db.a")
    described = await health.get_description.function(deployment, name)
    assert {one.status, several.statuses[0].status, described.health.status} == {status}
    assert {each.complete for each in (one, several, described)} == {status != "unknown"}
    assert deployment.searched == searched
    incidents = await health.get_incidents.function(deployment, health.IncidentsParameters())
    assert incidents.complete == (not backlog and not unread)
