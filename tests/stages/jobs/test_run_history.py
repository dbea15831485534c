import asyncio
import gzip
import json
import random
from itertools import permutations
from pathlib import Path

import pytest

from streamproc.config.settings import Limits
from streamproc.files import read_paths
from streamproc.model.records import Record
from streamproc.naming.jobs import dbt_job_name
from streamproc.queries.base import Answers
from streamproc.queries.datasets.runs import RunsParameters, get_runs
from streamproc.stages.jobs.run_history import MAX_RUNS
from tests.support.driver import DAY_MS, NOW_MS, Pipeline, shuffled_pipeline
from tests.support.events import START_S, hive_record, run_event
from tests.support.query_logs import as_csv, at, jsonlog, records

SHOP = Path(__file__).parents[2] / "fixtures" / "shop"
DAY_S = 86_400


class InMemory:
    def __init__(self, pipeline):
        self.config, self.lanes = pipeline.config, pipeline.jobs

    async def ask(self, query):
        stores = {f"jobs-{n}": lane.store for n, lane in enumerate(self.lanes)}
        return Answers({name: query.answer(name, stores[name], self.config) for name in stores})


def runs(pipeline, job="etl", namespace="jobs"):
    parameters = RunsParameters(namespace=namespace, job=job, limit=MAX_RUNS)
    return asyncio.run(get_runs.function(InMemory(pipeline), parameters)).runs


def summary(pipeline, *job):
    return [(r.run, r.status, [o.dataset.name for o in r.outputs]) for r in runs(pipeline, *job)]


def after(*events, now_ms=NOW_MS):
    pipeline = Pipeline()
    pipeline.now_ms = now_ms
    for event in events:
        pipeline.send(event)
    assert not pipeline.dead_letters
    return pipeline


def in_any_order(*events):
    first, *others = (after(*order, order[0]) for order in permutations(events))
    assert all(runs(other) == runs(first) for other in others)
    return first


def shop(*events):
    return after(*events, now_ms=1_800_000_000_000)


def shop_events(prefix):
    (path,) = (SHOP / "events").glob(f"{prefix}*")
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def artifacts(folder, which="build", **changes):
    """The records of the shop's artifacts, with other results for the nodes of these names."""
    for path in (SHOP / "dbt-artifacts").iterdir():
        content = json.loads(gzip.decompress(path.read_bytes()))
        if "results" in content:
            content["args"]["which"] = which
            for result in content["results"]:
                result |= changes.get(result["unique_id"].split(".")[2], {})
        (folder / path.stem).write_text(json.dumps(content))
    items = read_paths(sorted(map(str, folder.iterdir())), Limits())
    return [json.loads(item.value) for item in items if isinstance(item, Record)]


def test_a_complete_after_a_fail_is_one_failed_run():
    fail = run_event(state="FAIL", at=5)
    fail["run"]["facets"] = {"errorMessage": {"message": "Key (email)=(a@b.c) already exists"}}
    pipeline = in_any_order(run_event(["db.a"], ["db.t"], state="START"), fail, run_event(at=6))
    assert summary(pipeline) == [("r1", "failed", ["db.t"])]
    (run,) = runs(pipeline)
    assert (run.duration_seconds, run.error) == (6, "Key (email)=(?) already exists")
    assert "a@b.c" not in repr(list(pipeline.jobs[0].store.scan(b"", b"\xff")))


def test_a_failure_that_names_nothing_was_to_write_what_its_job_last_wrote():
    pipeline = in_any_order(
        run_event(["db.a"], ["db.old"], run="1"),
        run_event(["db.a"], ["db.t"], run="2", at=10),
        run_event(run="3", at=20, state="ABORT"),
        run_event(["db.a"], ["db.new"], run="4", at=30),
    )
    assert summary(pipeline)[1] == ("3", "aborted", ["db.t"])


def test_a_late_fail_changes_what_a_later_failure_was_to_write():
    pipeline = in_any_order(
        run_event(["db.a"], ["db.old"], run="1"),
        run_event(["db.a"], ["db.t"], run="2", at=10),
        run_event(run="2", at=11, state="FAIL"),
        run_event(run="3", at=20, state="FAIL"),
    )
    assert summary(pipeline)[:2] == [("3", "failed", ["db.old"]), ("2", "failed", ["db.t"])]


def test_a_start_that_never_ends_is_running_until_its_end_comes():
    pipeline = after(run_event(["db.a"], ["db.t"], state="START"))
    for _ in range(2):
        assert summary(pipeline) == [("r1", "running", ["db.t"])]
        pipeline.advance(8 * DAY_MS)
    pipeline.send(run_event(["db.a"], ["db.t"], at=9 * DAY_S))
    assert [(r.status, r.duration_seconds) for r in runs(pipeline)] == [("succeeded", 9 * DAY_S)]


def test_a_complete_that_is_repeated_after_its_run_is_forgotten_clears_no_failure():
    complete = run_event(["db.a"], ["db.t"], at=6)
    pipeline = after(run_event(state="FAIL", at=5), complete)
    pipeline.advance(pipeline.config.limits.reads.ms)
    for _ in range(2):
        pipeline.send(complete)
        assert summary(pipeline) == [("r1", "failed", ["db.t"])]


def test_a_failure_with_a_time_ahead_does_not_outrank_a_later_success():
    now = NOW_MS // 1000 - START_S
    pipeline = after(run_event([], ["db.t"], run="1", state="FAIL", at=now + 7200))
    pipeline.advance(60_000)
    pipeline.send(run_event([], ["db.t"], run="2", at=now + 60))
    assert [run.status for run in runs(pipeline)] == ["succeeded", "failed"]


def test_a_hive_record_is_a_run_and_a_job_event_is_none():
    record = hive_record("INSERT OVERWRITE TABLE db.t SELECT x FROM db.a", [("db.a.x", "db.t.x")])
    pipeline = after(record, record, run_event(["db.a"], ["db.t"], run=None))
    assert summary(pipeline, "db.t", "hive://default") == [("", "succeeded", ["db.t"])]
    assert runs(pipeline) == []


def test_history_is_bounded_by_count_and_by_the_jobs_own_newest_run():
    events = [run_event([], ["db.t"], run=str(n), at=-n) for n in range(2 * MAX_RUNS)]
    events += [run_event([], ["db.u"], job="old", run=str(n), at=-n * DAY_S) for n in (9, 409, 410)]
    random.Random(1).shuffle(events)
    pipeline = Pipeline()
    for start in range(0, len(events), 100):
        pipeline.send(*events[start : start + 100])
    assert [run.run for run in runs(pipeline)] == list(map(str, range(MAX_RUNS)))
    assert [run.run for run in runs(pipeline, "old")] == ["9", "409"]
    assert pipeline.jobs[0].store.tables()["run-history"] < 1.6 * MAX_RUNS


@pytest.mark.parametrize("seed", range(20))
def test_history_does_not_depend_on_order_batches_or_lanes(seed):
    rng = random.Random(seed)
    events = [
        run_event(
            [],
            rng.sample(["db.t", "db.u"], rng.choice([0, 0, 1])),
            run=str(run),
            state=state,
            at=10 * run + rng.randrange(25),
        )
        for run in range(8)
        for state in rng.sample(
            ["START", "COMPLETE", "COMPLETE", "FAIL", "ABORT"], rng.randint(1, 3)
        )
    ]
    shuffled = shuffled_pipeline(seed)
    shuffled.send(*rng.sample(events * 2, 2 * len(events)))
    assert len(runs(shuffled)) == 8
    assert runs(shuffled) == runs(after(*events))


def test_the_shops_failed_build_has_a_failed_model_and_tests_that_were_only_skipped():
    pipeline = shop(*shop_events("01"), *shop_events("06"))
    failed, built = runs(pipeline, "shop.fct_orders", "dbt-shop")
    assert (failed.status, failed.outputs[0].dataset.name) == (
        "failed",
        "shop.analytics.fct_orders",
    )
    assert (built.status, built.outputs[0].rows) == ("succeeded", 3)
    skipped, passed = runs(pipeline, "shop.fct_orders.test", "dbt-shop")
    assert (skipped.status, skipped.assertions, skipped.outputs) == ("skipped", [], [])
    assert {each.result for each in passed.assertions} == {"passed"}
    partly, _ = runs(pipeline, "shop.stg_customers.test", "dbt-shop")
    assert (partly.status, {each.result for each in partly.assertions}) == ("skipped", {"passed"})


@pytest.mark.parametrize(("severity", "result"), [("error", "failed"), ("WARN", "warned")])
def test_a_dbt_test_belongs_to_its_table(severity, result):
    text = json.dumps(shop_events("05")).replace('"severity": "error"', f'"severity": "{severity}"')
    (run,) = runs(shop(*json.loads(text)), "shop.dim_customers.test", "dbt-shop")
    worst = run.assertions[0]
    assert (worst.dataset.name, worst.column) == ("shop.analytics.dim_customers", "country")
    assert (worst.result, run.outputs) == (result, [])


def test_dbts_artifacts_tell_errors_skips_and_tests(tmp_path):
    nodes = artifacts(
        tmp_path,
        fct_orders={"status": "error", "message": "column \"x\" has 'Ada'\n  LINE 2: Ada"},
        dim_customers={"status": "skipped", "timing": [], "compiled_code": None},
        unique_stg_customers_customer_id={"status": "warn"},
        not_null_stg_customers_customer_id={"status": "fail"},
    )
    pipeline = shop(*nodes)
    (failed,) = runs(pipeline, "shop.fct_orders", "dbt")
    assert (failed.status, failed.error) == ("failed", 'column "x" has ?')
    assert [each[1:] for each in summary(pipeline, "shop.dim_customers", "dbt")] == [
        ("skipped", ["shop.analytics.dim_customers"])
    ]
    tests = [
        n["dbt_unique_id"] for n in nodes if "_stg_customers_customer_id" in n["dbt_unique_id"]
    ]
    found = {
        (each.dataset.name, each.name.split("_stg")[0], each.result)
        for test in tests
        for each in runs(pipeline, dbt_job_name(test), "dbt")[0].assertions
    }
    table = "shop.analytics.stg_customers"
    assert found == {(table, "unique", "warned"), (table, "not_null", "failed")}


def test_compiling_is_no_run(tmp_path):
    assert runs(shop(*artifacts(tmp_path, "generate")), "shop.fct_orders", "dbt") == []


def test_dbts_events_and_artifacts_of_one_command_are_one_run(tmp_path):
    events = json.loads(json.dumps(shop_events("alt")).replace('"dbt-shop"', '"dbt"'))
    for sent in (events, nodes := artifacts(tmp_path), events + nodes, nodes + events):
        assert [run.status for run in runs(shop(*sent), "shop.fct_orders", "dbt")] == ["succeeded"]


def test_a_failed_statement_in_a_log_is_a_failed_run_and_a_rollback_is_none(tmp_path):
    insert = "insert into t select * from a where name = 'Ada'"
    error = {"error_severity": "ERROR", "statement": insert, "message": 'bad date: "Ada"'}
    undone = [(1, 2, sql) for sql in ("begin", "insert into u select * from a", "rollback")]
    (tmp_path / "log.json").write_text(jsonlog((1, 1, insert), (1, 1, error), *undone))
    found = records(tmp_path / "log.json")
    (run,) = runs(
        shop(*({**each, "job_namespace": "log"} for each in found)), found[0]["user"], "log"
    )
    assert (run.status, run.error) == ("failed", "bad date: ?")
    assert run.outputs[0].dataset.name.endswith("public.t")


def test_a_query_history_gives_durations_and_row_counts(tmp_path):
    row = {"QUERY_ID": "1", "QUERY_TEXT": "insert overwrite into d.s.t select * from d.s.a"}
    row |= {"START_TIME": at(0), "END_TIME": at(90), "EXECUTION_STATUS": "SUCCESS"}
    (tmp_path / "history.csv").write_text(as_csv([row | {"ROWS_INSERTED": "7"}]))
    (record,) = records(tmp_path / "history.csv")
    (run,) = runs(shop(record | {"job": "load", "job_namespace": "log"}), "load", "log")
    assert (run.duration_seconds, run.outputs[0].rows) == (90, 7)
