"""What is true now: which runs count, and what they replace."""

from itertools import permutations

import pytest

from streamproc.config.rules import JobRules, Rewrite
from streamproc.config.settings import Config, Source
from streamproc.model.datasets import Dataset
from streamproc.model.times import Duration
from streamproc.stages.graph.claim_reader import ClaimReader, is_dropped
from tests.support.driver import DAY_MS, Pipeline
from tests.support.events import METASTORE, START_S, dataset, hive_record, run_event


def at_the_start(config):
    pipeline = Pipeline(config)
    pipeline.now_ms = START_S * 1000
    return pipeline


def dropped(pipeline, name):
    return is_dropped(pipeline.graph.state, Dataset(METASTORE, name))


@pytest.mark.parametrize("end", ["FAIL", "ABORT"])
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_failed_run_adds_nothing_and_erases_nothing(end, order):
    pipeline = Pipeline()
    pipeline.send(run_event(["db.good"], ["db.t"], run="1"))
    states = ("START", end, "COMPLETE")
    for n in order:
        pipeline.send(run_event(["db.bad"], ["db.t"], run="2", at=1 + n, state=states[n]))
    assert pipeline.pairs() == {("db.good", "db.t")}


def test_a_stream_counts_from_its_first_event_and_its_micro_batches_change_nothing():
    def micro_batch(number, state):
        source = f"landing/clicks/part-{number:05}-c000.json"
        return run_event(
            [source], ["db.t"], run=str(number), at=number, state=state, streaming=True
        )

    pipeline = Pipeline()
    pipeline.send(micro_batch(0, "START"))
    assert pipeline.pairs() == {("landing/clicks", "db.t")}
    assert not any(pipeline.send(micro_batch(n, "COMPLETE")) for n in range(1000))


def test_a_notebook_that_swaps_an_input_loses_the_old_one():
    pipeline = Pipeline()
    pipeline.send(run_event(["db.a", "db.b"], ["db.t"], run="1"))
    pipeline.send(run_event(["db.a", "db.c"], ["db.t"], run="2", at=1))
    assert pipeline.pairs() == {("db.a", "db.t"), ("db.c", "db.t")}


@pytest.mark.parametrize(("patterns", "targets"), [((), 3), (("other",), 3), (("e*",), 1)])
def test_a_job_keeps_each_runs_table_unless_it_is_replaced_whole(patterns, targets):
    pipeline = Pipeline(Config(jobs=JobRules(replace_whole=patterns)))
    for n in range(3):
        pipeline.send(run_event(["db.a"], [f"db.t{n}"], run=str(n), at=n))
    assert len(pipeline.pairs()) == targets and ("db.a", "db.t2") in pipeline.pairs()


def test_a_late_fail_brings_back_the_whole_job():
    pipeline = Pipeline(Config(jobs=JobRules(replace_whole=("*",))))
    pipeline.send(run_event(["db.a"], ["db.x", "db.y"], run="1"))
    pipeline.send(run_event(["db.b"], ["db.z"], run="2", at=2))
    pipeline.send(run_event(run="2", at=1, state="FAIL"))
    assert pipeline.pairs() == {("db.a", "db.x"), ("db.a", "db.y")}


def test_a_job_that_is_replaced_whole_keeps_no_old_slots():
    pipeline = Pipeline(Config(jobs=JobRules(replace_whole=("*",))))
    pipeline.send(*(run_event(["db.a"], [f"db.t{n}"], run=str(n), at=n) for n in range(9)))
    pipeline.advance(8 * DAY_MS)
    assert pipeline.jobs[0].store.tables()["slot"] == 1


def test_a_job_rewrite_makes_dated_jobs_one():
    rewrite = Rewrite(match=r"_\d{8}$", to="")
    pipeline = Pipeline(Config(jobs=JobRules(rewrites=(rewrite,))))
    pipeline.send(run_event(["db.old"], ["db.t"], job="load_20260101"))
    pipeline.send(run_event(["db.new"], ["db.t"], job="load_20260102", run="2", at=1))
    (edge,) = pipeline.edges()
    assert (edge["source"]["name"], edge["jobs"][0]["name"]) == ("db.new", "load")


def test_expiry_is_per_source_and_off_by_default():
    pipeline = at_the_start(Config(sources=(Source(topic="adhoc", expire_after=Duration("30d")),)))
    pipeline.send(run_event(["db.a"], ["db.kept"]))
    pipeline.send(run_event(["db.a"], ["db.stopped"], job="2"), topic="adhoc")
    pipeline.send(run_event(["db.a"], ["db.rerun"], job="3"), topic="adhoc")
    assert pipeline.advance(30 * DAY_MS - 1) == []
    pipeline.send(run_event(["db.a"], ["db.rerun"], job="3", run="2", at=86_400), topic="adhoc")
    (change,) = pipeline.advance(1)
    assert (change["op"], change["target"]["name"]) == ("remove", "db.stopped")
    pipeline.advance(1000 * DAY_MS)
    assert pipeline.pairs() == {("db.a", "db.kept")}


def test_a_record_with_no_time_expires_by_its_last_arrival():
    record = hive_record("INSERT INTO db.t SELECT x FROM db.a", [("db.a.x", "db.t.x")])
    del record["timestamp"], record["duration"]
    pipeline = Pipeline(Config(expire_after=Duration("30d")))
    pipeline.send(record)
    pipeline.advance(20 * DAY_MS)
    pipeline.send(record)
    assert pipeline.advance(20 * DAY_MS) == []
    assert [change["op"] for change in pipeline.advance(10 * DAY_MS)] == ["remove"]


def drop(name, **options):
    return run_event([], [dataset(name, lifecycle="DROP")], job="drop", **options)


def test_a_dropped_table_is_marked_and_keeps_its_edges_until_it_is_written_again():
    pipeline = Pipeline()
    pipeline.send(run_event(["db.a"], ["db.tmp"]), run_event(["db.tmp"], ["db.t"], job="2"))
    assert pipeline.send(drop("db.tmp", at=5)) == []
    assert dropped(pipeline, "db.tmp") and not dropped(pipeline, "db.t")
    assert pipeline.send(run_event([], ["db.tmp"], job="create", at=6)) == []
    assert not dropped(pipeline, "db.tmp")


def test_a_failed_drop_marks_nothing():
    pipeline = Pipeline()
    pipeline.send(run_event(["db.a"], ["db.t"]), drop("db.t", at=5))
    pipeline.send(drop("db.t", at=4, state="FAIL"))
    assert not dropped(pipeline, "db.t")


def test_a_rename_is_an_edge_also_when_the_new_table_keeps_the_old_path():
    renamed = dataset("data/t", symlink="db.new", lifecycle="RENAME")
    renamed["facets"]["lifecycleStateChange"]["previousIdentifier"] = dataset("data/t")
    renamed["facets"]["schema"] = {"fields": [{"name": "id"}]}
    events = [
        run_event(["db.a"], [dataset("data/t", symlink="db.old")], job="create"),
        run_event([], [renamed], job="rename"),
        run_event([dataset("data/t", symlink="db.new")], ["db.z"], job="read"),
    ]
    for order in permutations(events):
        pipeline = Pipeline()
        for event in order:
            pipeline.send(event)
        assert pipeline.pairs() == {("db.a", "db.old"), ("db.old", "db.new"), ("db.new", "db.z")}
    assert pipeline.edges()[0]["columns"] == [{"source": "id", "target": "id", "kind": "direct"}]


def test_a_hive_write_with_empty_lineage_is_counted_apart_and_erases_nothing():
    query = "INSERT OVERWRITE TABLE db.t SELECT x FROM db.a"
    pipeline = Pipeline()
    pipeline.send(hive_record(query, [("db.a.x", "db.t.x")]))
    select = hive_record("SELECT x FROM db.a", [("db.a.x", "x")])
    assert pipeline.send(hive_record(f"{query} WHERE (", [], at=9), select) == []
    assert (pipeline.notes["empty write"], pipeline.notes["select"]) == (1, 1)


def test_the_text_of_a_hive_write_with_empty_lineage_adds_edges_and_erases_none_of_hives():
    query = "INSERT OVERWRITE TABLE db.t SELECT x FROM db.%s"
    pipeline = Pipeline()
    pipeline.send(hive_record(query % "a", [("db.a.x", "db.t.x")]))
    pipeline.send(hive_record(query % "old_view", [], at=5), hive_record(query % "v", [], at=9))
    assert pipeline.pairs() == {("db.a", "db.t"), ("db.v", "db.t")}
    assert pipeline.send(hive_record(query % "v", [], at=20)) == []


def test_a_partition_folder_is_its_dataset_and_its_values_stay_with_the_write():
    pipeline = Pipeline()
    pipeline.send(run_event(["db.a"], ["sales/dt=2026-01-01/hour=07"], at=2))
    pipeline.send(run_event(["db.a"], ["sales/dt=2026-01-01/hour=08"], at=1, state="RUNNING"))
    assert pipeline.pairs() == {("db.a", "sales")} and len(pipeline.changes) == 1
    state = pipeline.graph.state
    write = ClaimReader(state).latest_claim(Dataset("s3://lake", "sales"))
    assert [dict(values)["hour"] for values in write.run_info.partitions] == ["07", "08"]


def test_the_query_placeholders_of_two_jobs_do_not_join():
    synapse = "sqlserver://ws.sql.azuresynapse.net:1433;database=pool"
    query = dataset("COMPLEX", namespace=synapse)
    pipeline = Pipeline()
    pipeline.send(run_event([query], ["db.x"], job="1"), run_event([query], ["db.y"], job="2"))
    assert len({source for source, _ in pipeline.pairs()}) == 2


def test_an_expired_run_that_is_read_again_without_expiry_comes_back():
    pipeline, event = Pipeline(Config(expire_after=Duration("1h"))), run_event(["db.a"], ["db.t"])
    assert pipeline.send(event) == []
    pipeline.reconfigure(Config())
    assert [change["op"] for change in pipeline.send(event)] == ["add"]
