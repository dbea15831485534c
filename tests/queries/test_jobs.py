"""`jobs` and `job`: on the shop, and on made-up pipelines spread over several lanes."""

import asyncio
import csv
import json
import random

import pytest

from streamproc.config.settings import Config
from streamproc.model.lanes import GRAPH_LANE, jobs_lane
from streamproc.queries.base import ask_lanes
from streamproc.queries.endpoint import ApiError
from streamproc.queries.jobs import datasets, family
from streamproc.queries.jobs.endpoints import JobParameters, JobsParameters, get_job, get_jobs
from streamproc.queries.unprocessed import NamingDeadLetters
from tests.support.commands import streamproc
from tests.support.driver import DAY_MS, Pipeline, shuffled_pipeline
from tests.support.events import run_event
from tests.support.paths import SHOP
from tests.support.serving import serving

ARTIFACTS = sorted(SHOP.glob("dbt-artifacts/*"))


def loaded(folder, *files):
    state = ("--state", str(folder / "state"))
    assert streamproc("run", *map(str, files), *state).exit_code == 0
    return state


def ask(state, *arguments):
    result = streamproc(*arguments, "--json", *state)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def ends(listed):
    return {each["name"].rpartition(".")[2] for each in listed}


@pytest.fixture(scope="module")
def shop_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shop")


@pytest.fixture(scope="module")
def shop(shop_folder):
    return loaded(shop_folder, *sorted(SHOP.glob("events/0[1-3]*")))


def test_a_dag_sums_up_its_tasks_and_an_invocation_its_models_and_tests(shop):
    dag = ask(shop, "job", "shop_load")
    tasks = {"stage", "publish", "drop_tmp", "rollup", "check_daily_sales", "export"}
    assert ends(dag["children"]) == tasks
    outside = {"web_orders", "dim_customers", "revenue_by_category"}
    assert ends(dag["reads"]) == outside | {"tmp_20261224", "web_sales", "daily_sales"}
    made = {"tmp_20261224", "web_sales", "daily_sales", "category_sales", "csv"}
    assert ends(dag["writes"]) == made
    (checked,) = (each for each in dag["reads"] if each["name"].endswith("daily_sales"))
    assert "shop_load.check_daily_sales" in checked["jobs"]
    assert (dag["job"]["owners"], dag["complete"]) == (["ingest-team"], True)
    assert [run["status"] for run in dag["runs"]] == ["succeeded"]

    dbt = ask(shop, "job", "dbt-run-shop")
    assert "shop.fct_orders.test" in {each["name"] for each in dbt["children"]}
    assert ends(dbt["downstream"]) == made - {"tmp_20261224"}
    assert {"weekly_revenue_dashboard", "check_daily_sales"} <= ends(dbt["readers"])


def test_a_drop_is_no_write(shop):
    found = ask(shop, "job", "drop_tmp")
    assert (ends(found["writes"]), ends(found["drops"])) == (set(), {"tmp_20261224"})
    assert "Drops (1)" in streamproc("job", "shop_load", *shop).stdout
    assert "\ndrops," in streamproc("job", "shop_load", "--format", "csv", *shop).stdout


def test_a_retired_task_leaves_the_sum_of_its_dag(tmp_path):
    def load(*events):
        (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
        return loaded(tmp_path, tmp_path / "events.jsonl")

    def touched(job):
        found = ask(state, "job", job)
        return ends(found["reads"] + found["writes"])

    state = load(task("old", "dag", ["db.a"], ["db.b"]), task("new", "dag", ["db.c"], ["db.d"]))
    assert streamproc("jobs", "retire", "old", "--reason", "moved", "--yes", *state).exit_code == 0
    assert (touched("dag"), touched("old")) == ({"c", "d"}, {"a", "b"})


def test_the_command_line_finds_a_job_or_suggests_one(shop):
    assert ask(shop, "job", "ROLLUP")["job"]["name"] == "shop_load.rollup"
    assert ends(ask(shop, "jobs", "ROLL")["jobs"]) == {"rollup"}
    assert ask(shop, "jobs", "list") == ask(shop, "jobs")
    typo = streamproc("job", "shop_lod", *shop)
    assert (typo.exit_code, "shop_load --namespace airflow-prod" in typo.stderr) == (1, True)
    several = streamproc("job", "test", *shop)
    assert (several.exit_code, "shop.stg_orders.test" in several.stderr) == (2, True)


def test_the_routes_give_the_commands_json_and_csv(shop, shop_folder):
    asked = {"jobs?text=load": ("jobs", "load"), "job?name=rollup": ("job", "rollup")}
    with serving(shop_folder) as server:
        for path, arguments in asked.items():
            assert json.loads(server.request("GET", f"/api/v1/{path}")[2]) == ask(shop, *arguments)
            body = server.request("GET", f"/api/v1/{path}&format=csv")[2].decode()
            assert body == streamproc(*arguments, "--format", "csv", "--url", server.url).stdout
            assert len({len(row) for row in csv.reader(body.splitlines())}) == 1
            assert "shop_load.rollup" in body
        _, headers, _ = server.request("GET", "/api/v1/jobs?limit=1&format=csv")
        assert 'rel="next"' in headers["Link"]
        assert server.request("GET", "/api/v1/jobs?format=dot")[0] == 400
        status, _, body = server.request("GET", "/api/v1/job?name=test")
        assert (status, len(json.loads(body)["choices"])) == (409, 3)


def test_a_model_known_from_artifacts_and_events_is_one_job_under_both_parents(tmp_path):
    state = loaded(tmp_path, *ARTIFACTS)
    project = ask(state, "job", "shop")
    assert {"fct_orders", "stg_orders"} <= ends(project["children"]) & ends(project["writes"])
    assert ends(project["readers"]) == {"weekly_revenue_dashboard"}
    assert not ask(state, "jobs", "source.")["jobs"]

    loaded(tmp_path, *SHOP.glob("events/alt-*"))
    (model,) = ask(state, "jobs", "shop.fct_orders")["jobs"]
    assert (model["namespace"], ends(model["parents"])) == ("dbt-shop", {"shop", "dbt-run-shop"})
    assert model["owners"] == ["finance-data@example.com"]
    found = ask(state, "job", "fct_orders", "--namespace", "dbt")
    assert (found["job"], ends(found["reads"]) - {"fct_orders"}) == (
        model,
        {"stg_orders", "stg_payments"},
    )
    assert not ask(state, "jobs", ".sql.")["jobs"]


def test_released_state_says_that_parents_are_not_known(tmp_path):
    state = ("--state", str(tmp_path / "state"))
    assert (
        streamproc("state", "import", str(SHOP / "format-2.export"), "--yes", *state).exit_code == 0
    )
    loaded(tmp_path, "/dev/null")
    listed = ask(state, "jobs")["jobs"]
    assert {each["parents"] for each in listed} == {None}
    done = streamproc("job", "shop.stg_orders", "--json", *state)
    found = json.loads(done.stdout)
    assert done.exit_code == 3
    assert ends(found["writes"]) == {"stg_orders"}
    assert (found["complete"], list(found["unavailable"])) == (False, ["parents"])
    assert "an earlier release" in streamproc("job", "dbt-run-shop", *state).stderr


class InMemory:
    """A pipeline's lanes as a `Deployment`, of which some may be `down`."""

    def __init__(self, pipeline, down=()):
        self.config, self._down = Config(), set(down)
        self._lanes = {jobs_lane(n): lane for n, lane in enumerate(pipeline.jobs)}
        self._lanes[GRAPH_LANE] = pipeline.graph

    def lane(self, name):
        return self._lanes[name].store

    async def ask(self, query):
        answers = ask_lanes(query, self._lanes.keys() - self._down, self, self.config)
        answers.unavailable |= dict.fromkeys(filter(query.wants, self._down), "it is down")
        return answers

    async def await_backlog(self):
        return []

    async def dead_letters_naming(self, datasets):
        return NamingDeadLetters([0] * len(datasets))

    def job(self, name, **parameters):
        return asyncio.run(get_job.function(self, JobParameters(name=name, **parameters)))

    def jobs(self, **parameters):
        return asyncio.run(get_jobs.function(self, JobsParameters(**parameters)))


def task(job, parent=None, inputs=(), outputs=(), *, root=None, owner=None, at=0, **rest):
    event = run_event(inputs, outputs, job=job, at=at, **{"run": f"{job}-{at}"} | rest)
    if parent:
        facet = {"run": {"runId": "p"}, "job": {"namespace": "jobs", "name": parent}}
        if root:
            facet["root"] = {"run": {"runId": "r"}, "job": {"namespace": "jobs", "name": root}}
        event["run"]["facets"] = {"parent": facet}
    if owner:
        event["job"]["facets"]["ownership"] = {"owners": [{"name": owner}]}
    return event


def deployed(*events, **options):
    pipeline = Pipeline(jobs_lanes=3)
    pipeline.send(*events)
    return InMemory(pipeline, **options)


def names(listed):
    return [each.name for each in listed]


@pytest.mark.parametrize("seed", range(6))
def test_the_sum_has_any_depth_and_no_order(seed):
    rng, pipeline = random.Random(seed), shuffled_pipeline(seed)
    events = [
        *(task("dag", owner=owner, at=at) for at, owner in enumerate(["a", "a", "b", "a"])),
        task("dag.spark", "dag"),
        task("app", "dag.spark"),
        task("app.write", "app", ["db.raw"], ["db.clean"]),
        task("dag.check", "dag", ["db.rules"]),
        task("dag.broken", "dag", ["db.in"], ["db.out"], state="FAIL"),
        task("under_silent", "dag.silent", ["db.clean"], ["db.mart"], root="dag"),
        task("other", None, ["db.mart"], ["db.report"]),
        task("dashboard", None, ["db.report"]),
    ]
    for event in rng.sample(events, len(events)):
        pipeline.send(event)
    found = InMemory(pipeline).job("dag")
    assert names(found.children) == ["dag.broken", "dag.check", "dag.silent", "dag.spark"]
    assert names(found.reads) == ["db.clean", "db.in", "db.raw", "db.rules"]
    assert names(found.writes) == ["db.clean", "db.mart", "db.out"]
    assert (names(found.downstream), names(found.readers)) == (["db.report"], ["dashboard"])
    assert (found.job.owners, found.job.last_run.run, found.complete) == (["a"], "dag-3", True)
    assert found.children[0].last_run.status == "failed"
    silent = InMemory(pipeline).job("silent")
    assert (silent.job.last_run, names(silent.job.parents)) == (None, ["dag"])
    assert names(silent.writes) == ["db.mart"]


def test_two_dags_that_run_one_project_each_have_their_own_models():
    lanes = deployed(
        *(task("project", f"{dag}.dbt", root=dag, run=dag) for dag in ("hourly", "nightly")),
        task("quick", "project", ["db.a"], ["db.quick"], root="hourly"),
        task("slow", "project", ["db.a"], ["db.slow"], root="nightly"),
    )
    for name in ("hourly", "hourly.dbt"):
        assert names(lanes.job(name).writes) == ["db.quick"]
    assert names(lanes.job(name="hourly").children) == ["hourly.dbt"]
    assert names(lanes.job("project").writes) == ["db.quick", "db.slow"]


def test_jobs_with_no_datasets_or_in_a_circle():
    lanes = deployed(task("a", "b"), task("b", "a"), task("declared", run=None))
    assert names(lanes.jobs().jobs) == ["a", "b", "declared"]
    assert (names(lanes.job("a").children), lanes.job("declared").reads) == (["b"], [])


def test_whatever_is_cut_is_said(monkeypatch):
    chain = [task(f"next{n}", None, [f"db.t{n}"], [f"db.t{n + 1}"]) for n in range(9)]
    lanes = deployed(*(task(f"t{n}", "dag", ["db.a"], ["db.t0"]) for n in range(30)), *chain)
    cut = lanes.job("dag", limit=5)
    assert (len(cut.children), cut.totals.children, cut.totals.downstream) == (5, 30, 9)
    assert (cut.complete, set(cut.unavailable)) == (False, {"children", "downstream"})
    monkeypatch.setattr(family, "MAX_DESCENDANTS", 10)
    monkeypatch.setattr(datasets, "MAX_DOWNSTREAM", 3)
    assert set(lanes.job("dag").unavailable) == {"descendants", "trace"}


def test_pages_give_each_job_once_and_a_namespace_settles_a_name():
    events = [task(f"j{n}") for n in range(7) for _ in range(2)]
    for event in events[::2]:
        event["job"]["namespace"] = "elsewhere"
    lanes, listed, cursor = deployed(*events), [], ""
    while cursor is not None:
        page = lanes.jobs(limit=3, cursor=cursor)
        listed, cursor = listed + [(each.name, each.namespace) for each in page.jobs], page.next
    assert listed == [(f"j{n}", each) for n in range(7) for each in ("elsewhere", "jobs")]
    assert len(lanes.jobs(namespace="jobs").jobs) == 7
    assert lanes.job("j1", namespace="elsewhere").job.namespace == "elsewhere"
    with pytest.raises(ApiError, match="several"):
        lanes.job("j1")


def test_a_lane_that_is_down_is_never_taken_for_no_job():
    lanes = deployed(*(task(f"dag.t{n}", "dag") for n in range(9)), down=[jobs_lane(1)])
    assert not lanes.jobs().complete
    assert list(lanes.job("dag").unavailable) == [jobs_lane(1)]
    with pytest.raises(ApiError) as raised:
        lanes.job("t1")
    assert raised.value.status == 503


def test_a_former_parent_is_forgotten_and_an_idle_job_keeps_its_own():
    pipeline = Pipeline()
    pipeline.send(task("idle", "old", ["db.a"], ["db.b"]), task("moved", "old", ["db.a"], ["db.c"]))
    pipeline.advance(300 * DAY_MS)
    pipeline.send(task("moved", "new", ["db.a"], ["db.c"], at=1))
    pipeline.advance(200 * DAY_MS)
    found = InMemory(pipeline).job("old")
    assert (names(found.children), found.complete) == (["idle"], True)


def test_a_scope_chooses_between_two_environments_of_one_dag():
    def environment(name):
        events = task("dag", run=name), task("dag.load", "dag", [f"{name}.a"], [f"{name}.b"])
        return json.loads(json.dumps(events).replace('"jobs"', f'"{name}"'))

    others = [task(f"a{n}", None, ["staging.a"], [f"staging.t{n}"]) for n in range(5)]
    lanes = deployed(*environment("prod"), *environment("staging"), *others)
    with pytest.raises(ApiError, match="several"):
        lanes.job("dag")
    for name in ("dag", "load"):
        found = lanes.job(name, scope="prod.*")
        assert (found.job.namespace, names(found.writes)) == ("prod", ["prod.b"])
        assert found.scope.jobs_left_out == (2 if name == "dag" else 1)  # with staging's DAG
    first = lanes.jobs(limit=1, scope="prod.*")
    assert (names(first.jobs), bool(first.next)) == (["dag"], True)
    assert [each.namespace for each in lanes.jobs(text="load", scope="prod.*").jobs] == ["prod"]
