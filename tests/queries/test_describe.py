"""Owners, tags and schema history: what events say, whatever their order."""

import gzip
import json
import random
from itertools import permutations

import pytest

from streamproc.model.dataset_facts import Described
from streamproc.model.datasets import Dataset
from streamproc.model.descriptions import Tag
from streamproc.stages.graph.columns import schema_history
from streamproc.stages.graph.labels import owners_of, tags_of
from tests.support.answers import Folder
from tests.support.driver import Pipeline, shuffled_pipeline
from tests.support.events import START_S, raw_dataset, run_event
from tests.support.paths import SHOP

TABLE = Dataset("pg://db", "t")
DAY_MS = 86_400_000


def owned(*names):
    return {"owners": [{"name": name} for name in names]}


def tagged(*keys, field=None):
    return {"tags": [{"key": key, "value": "true", "field": field} for key in keys]}


def schema(**types):
    return {"fields": [{"name": name, "type": kind} for name, kind in types.items()]}


def writes(at, job="etl", job_facets=(), state="COMPLETE", **facets):
    output = raw_dataset("t", **facets)
    event = run_event([raw_dataset("s")], [output], job=job, run=f"r{at}", at=at, state=state)
    event["job"]["facets"].update(job_facets)
    return event


def labels(pipeline):
    state, config = pipeline.graph.state, pipeline.config
    return owners_of(state, config, TABLE), tags_of(state, config, TABLE)


def history(pipeline):
    return [
        (each.time_us // 10**6 - START_S, {column.name: column.type for column in each.columns})
        for each in schema_history(pipeline.graph.state, TABLE)
    ]


def one_by_one(*events):
    pipeline = Pipeline()
    for event in events:
        pipeline.send(event)
    return pipeline


def test_a_late_event_between_two_repeats_is_history_and_not_the_present():
    a = {"ownership": owned("a"), "tags": tagged("pii"), "schema": schema(x="int")}
    b = {"ownership": owned("b"), "tags": tagged(), "schema": schema(x="text", y="int")}
    for events in permutations([writes(1, **a), writes(3, **a), writes(4, **a), writes(2, **b)]):
        pipeline = one_by_one(*events)
        assert labels(pipeline) == (["a"], [Tag("pii")])
        assert history(pipeline) == [
            (1, {"x": "int"}),
            (2, {"x": "text", "y": "int"}),
            (3, {"x": "int"}),
        ]


@pytest.mark.parametrize("seed", range(25))
def test_each_jobs_latest_word_counts_in_any_order(seed):
    rng = random.Random(seed)
    events, latest, schemas = [], {}, []
    for at in range(1, 30):
        job, facets = rng.choice("jjjk"), {}
        state = rng.choice(["COMPLETE", "COMPLETE", "START", "FAIL"])
        if rng.random() < 0.7:
            latest[job] = rng.choice([["a"], ["a"], ["a"], ["b"], []])
            facets["ownership"] = owned(*latest[job])
        if job == "j":
            columns = rng.choice([{"x": "int"}] * 4 + [{"y": "int"}])
            facets["schema"] = schema(**columns)
            if state == "COMPLETE" and (not schemas or schemas[-1][1] != columns):
                schemas.append((at, columns))
        events.append(writes(at, job, state=state, **facets))
    events += rng.sample(events, 5)
    events.sort(key=lambda event: int(event["run"]["runId"][1:]) + rng.expovariate(0.2))
    pipeline = shuffled_pipeline(seed)
    pipeline.send(*events)
    assert labels(pipeline)[0] == sorted({name for names in latest.values() for name in names})
    assert history(pipeline) == schemas


def test_a_rerun_tells_the_graph_no_description(monkeypatch):
    def run(at):
        facets = {"ownership": owned("a"), "schema": schema(x="int")}
        end = writes(at + 1, **facets) | {"run": {"runId": f"r{at}"}}
        return writes(at, state="START", **facets), end

    pipeline, seen = one_by_one(*run(0)), []
    process = pipeline.graph.process
    monkeypatch.setattr(pipeline.graph, "process", lambda b, *a: seen.extend(b) or process(b, *a))
    assert pipeline.send(*run(10), *run(20)) == []
    assert seen
    assert not any(isinstance(message, Described) for message in seen)


def test_a_repeat_still_counts_once_the_jobs_lane_has_forgotten_it():
    pipeline = one_by_one(writes(1, ownership=owned("a")), writes(3, ownership=owned("a")))
    pipeline.advance(50 * DAY_MS)
    assert not any(lane.store.tables().get("described-again") for lane in pipeline.lanes)
    pipeline.send(writes(2, ownership=owned("b")))
    assert labels(pipeline)[0] == ["a"]


@pytest.mark.parametrize(
    ("facet", "left"),
    [({"_deleted": True}, []), ({"owners": []}, []), (None, ["a"]), ({"owners": 7}, ["a"])],
)
def test_only_an_empty_or_deleted_facet_removes(facet, left):
    pipeline = one_by_one(writes(1, ownership=owned("a")), writes(2, ownership=facet))
    assert labels(pipeline)[0] == left


@pytest.mark.parametrize(
    ("job", "own", "owners"),
    [
        ("ops", (), ["ops"]),
        ("ops", ("sales",), ["sales"]),
        ("airflow", (), []),
        ("***", (), []),
        ("airflow, ops", (), ["ops"]),
    ],
)
def test_a_jobs_owner_stands_in_for_what_it_writes(job, own, owners):
    pipeline = one_by_one(writes(1, job_facets={"ownership": owned(job)}, ownership=owned(*own)))
    assert labels(pipeline)[0] == owners
    assert owners_of(pipeline.graph.state, pipeline.config, Dataset("pg://db", "s")) == []


def test_the_last_writers_schema_is_current_though_it_only_repeated_it():
    a, b = schema(x="int4"), schema(x="integer", y="text")
    for events in permutations(
        [writes(1, schema=a), writes(2, "k", schema=b), writes(3, schema=a)]
    ):
        changes = schema_history(one_by_one(*events).graph.state, TABLE)
        assert [(len(c.added), len(c.removed), c.retyped) for c in changes] == [
            (1, 0, []),
            (1, 0, []),
            (0, 1, []),
        ]


def test_the_command_gives_the_configuration_changes_and_no_secret(folder):
    folder.configure('[[datasets]]\nmatch = "t"\nowners = ["ops"]\ncolumn_tags = {"E*" = ["pii"]}')
    text = {
        "description": "From postgres://bob:hunter2@db/x\nUse password=hunter2\nPassword: hunter2"
    }
    tags = {"tags": [{"key": "password", "value": "hunter2"}, {"key": "gold", "value": "false"}]}
    folder.run(
        writes(1, schema=schema(id="int", email="text", old="int")),
        writes(
            2, schema=schema(id="bigint", email="text", new="int"), documentation=text, tags=tags
        ),
    )
    found = folder.json("describe", "t")
    assert "hunter2" not in json.dumps(found)
    assert found["description"].startswith("From postgres://db/x")
    assert (found["owners"], found["tags"]) == (["ops"], ["password"])
    assert [(c["name"], c["type"], c["tags"]) for c in found["columns"]] == [
        ("id", "bigint", []),
        ("email", "text", ["pii"]),
        ("new", "int", []),
    ]
    change = found["schema_history"][0]
    assert (change["added"][0]["name"], change["removed"][0]["name"]) == ("new", "old")
    assert change["retyped"] == [{"name": "id", "before": "int", "after": "bigint"}]
    assert [run["run"] for run in found["runs"]] == ["r2", "r1"]
    assert folder.json("describe", "t", "--runs", "1")["truncated"] == ["runs"]
    assert "retyped id from int to bigint" in folder("describe", "t").stdout


def test_a_job_that_has_only_failed_has_its_run_shown(folder):
    folder.run(writes(1), writes(2, "new", state="FAIL"))
    assert [run["status"] for run in folder.json("describe", "t")["runs"]] == [
        "failed",
        "succeeded",
    ]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("shop"))
    events = sorted((SHOP / "events").glob("0[2356]*"))
    assert folder("run", *events, SHOP / "dbt-artifacts").exit_code == 0
    return folder


def test_the_shop_is_described(shop):
    found = shop.json("describe", "shop.analytics.stg_customers")
    assert (found["owners"], found["tags"]) == (["crm-team@example.com"], ["pii", "staging"])
    assert found["description"] == "One row per customer."
    (email,) = (column for column in found["columns"] if column["name"] == "email")
    assert email == {
        "name": "email",
        "type": "text",
        "description": "Login address",
        "tags": ["classification=email", "pii"],
    }
    renamed = found["schema_history"][0]
    assert [c["name"] for c in renamed["removed"] + renamed["added"]] == [
        "full_name",
        "customer_name",
    ]
    assert shop.json("describe", "shop.finance.web_sales")["owners"] == ["ingest-team"]
    orders = shop.json("describe", "shop.analytics.fct_orders")
    runs = orders["runs"]
    assert orders["health"]["status"] == "failed"
    assert runs[0]["status"] == "failed"
    assert all(run["duration_seconds"] for run in runs)
    assert runs[-1]["outputs"][0]["rows"] == 1


def test_checks_name_the_owners_of_what_breaks(shop):
    (finding,) = shop.check("shop.analytics.dim_customers")["findings"]
    owners = {each["name"]: each.get("owners") for each in finding["dependants"]}
    assert owners["shop.finance.web_sales"] == ["ingest-team"]
    assert ["cfo@example.com"] in [each.get("owners") for each in finding["readers"]]
    (file := shop.path / "drop.sql").write_text("drop table shop.analytics.dim_customers")
    namespace = finding["dataset"]["namespace"]
    done = shop("check", "--changed", file, "--namespace", namespace)
    assert "shop_load.publish (owned by ingest-team)" in done.stdout


def test_a_later_manifest_replaces_what_dbts_events_said(folder):
    manifest = json.loads(gzip.decompress((SHOP / "dbt-artifacts/manifest.json.gz").read_bytes()))
    manifest["metadata"]["generated_at"] = "2026-12-27T14:00:00Z"
    for name in ("stg_customers", "fct_orders"):
        node = manifest["nodes"][f"model.shop.{name}"]
        node.update(tags=[], meta={}, compiled_code=None)
        node["config"].update(tags=[], meta={})
    source = {"resource_type": "source", "name": "people", "database": "shop", "schema": "crm"}
    source |= {"source_meta": {"owner": "crm"}, "columns": {"ssn": {"meta": {"pii": True}}}}
    manifest["sources"] = {"source.shop.crm.people": source}
    (file := folder.path / "manifest.json").write_text(json.dumps(manifest))
    assert folder("run", file, SHOP / "events/01-dbt-build.jsonl.gz").exit_code == 0
    found = folder.json("describe", "shop.analytics.stg_customers")
    assert (found["owners"], found["tags"]) == ([], [])
    of_group = folder.json("describe", "shop.analytics.fct_orders")["owners"]
    assert of_group == ["finance-data@example.com"]
    people = folder.json("describe", "shop.crm.people")
    assert (people["owners"], people["columns"][0]["tags"]) == (["crm"], ["pii"])
