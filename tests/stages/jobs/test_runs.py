from streamproc.stages.jobs.runs import MAX_DISTINCT_EVENTS
from tests.support.driver import DAY_MS, Pipeline
from tests.support.events import dataset, hive_record, run_event


def test_a_runs_events_add_up_and_count_once_it_completes():
    pipeline = Pipeline()
    assert pipeline.send(run_event(["db.a"], [], state="START")) == []
    assert pipeline.send(run_event([], ["db.b"], state="RUNNING", at=1)) == []
    (change,) = pipeline.send(run_event(at=2))
    assert change == {
        "op": "add",
        "version": 1,
        "source": {"namespace": "hive://metastore:9083", "name": "db.a"},
        "target": {"namespace": "hive://metastore:9083", "name": "db.b"},
        "columns": [],
        "jobs": [{"namespace": "jobs", "name": "etl", "engine": "spark"}],
    }


def test_a_late_fail_brings_back_the_run_before():
    pipeline = Pipeline()
    pipeline.send(run_event(["db.old"], ["db.t"], run="1"))
    pipeline.send(run_event(["db.new"], ["db.t"], run="2", at=10))
    changes = pipeline.send(run_event(run="2", at=9, state="FAIL"))
    assert [(c["op"], c["source"]["name"], c["version"]) for c in changes] == [
        ("remove", "db.new", 2),
        ("add", "db.old", 3),
    ]


def test_a_run_is_remembered_from_its_last_event():
    pipeline = Pipeline()
    pipeline.send(run_event(["db.a"], state="START"))
    pipeline.advance(6 * DAY_MS)
    pipeline.send(run_event(state="RUNNING", at=1))
    pipeline.advance(6 * DAY_MS)
    pipeline.send(run_event([], ["db.b"], at=2))
    assert pipeline.pairs() == {("db.a", "db.b")}


def test_part_of_a_forgotten_run_does_not_replace_the_whole():
    pipeline = Pipeline()
    complete = run_event(["db.b"], ["db.t"], at=1)
    pipeline.send(run_event(["db.a"], state="START"), complete)
    pipeline.advance(8 * DAY_MS)
    assert pipeline.send(complete) == []
    assert pipeline.advance(8 * DAY_MS) == []


def test_reruns_keep_one_copy_of_their_lineage():
    pipeline = Pipeline()
    changes = pipeline.send(*(run_event(["db.a"], ["db.b"], run=str(n), at=n) for n in range(50)))
    tables = pipeline.jobs[0].store.tables()
    assert (len(changes), tables["run"], tables["facts"], tables["claim"]) == (1, 50, 1, 1)


def test_an_endless_run_stays_bounded_and_loses_no_source():
    pipeline, count = Pipeline(), 3 * MAX_DISTINCT_EVENTS
    pipeline.send(
        *(
            run_event([f"db.s{n}"], ["db.t"], at=n, state="RUNNING", streaming=True)
            for n in range(count)
        )
    )
    assert len(pipeline.pairs()) == count
    assert pipeline.jobs[0].store.tables()["facts"] <= MAX_DISTINCT_EVENTS


def test_column_lineage_keeps_a_multi_insert_apart():
    pipeline = Pipeline()
    outputs = [dataset(f"db.{n}_out", columns={"x": [(f"db.{n}", "x")]}) for n in "ab"]
    pipeline.send(run_event(["db.a", "db.b", "db.counted"], outputs))
    assert pipeline.pairs() == {
        ("db.a", "db.a_out"),
        ("db.b", "db.b_out"),
        ("db.counted", "db.a_out"),
        ("db.counted", "db.b_out"),
    }


def test_an_empty_lineage_facet_erases_and_a_run_with_no_sources_does_not():
    pipeline = Pipeline()
    pipeline.send(run_event(["db.a"], ["db.t"], run="1"))
    assert pipeline.send(run_event([], ["db.t"], run="2", at=1)) == []

    declared = run_event(["db.a"], ["db.t"], run="3", at=2)
    entry = {"type": "DATASET", **dataset("db.t"), "inputs": []}
    declared["job"]["facets"]["lineage"] = {"entries": [entry]}
    assert [change["op"] for change in pipeline.send(declared)] == ["remove"]


def test_hive_overwrites_replace_and_inserts_add_up():
    def write(verb, source, at):
        query = f"INSERT {verb} TABLE db.t SELECT x FROM db.{source}"
        return hive_record(query, [(f"db.{source}.x", "db.t.x")], at=at)

    pipeline = Pipeline()
    pipeline.send(write("OVERWRITE", "new", 2), write("OVERWRITE", "old", 1))
    pipeline.send(write("INTO", "a", 3), write("INTO", "b", 4))
    assert pipeline.pairs() == {("db.new", "db.t"), ("db.a", "db.t"), ("db.b", "db.t")}


def test_a_link_to_the_whole_table_is_indirect_whatever_its_producer_says():
    output = dataset("db.t")
    day = {**dataset("db.a"), "field": "day", "transformations": [{"type": "DIRECT"}]}
    output["facets"]["columnLineage"] = {"fields": {}, "dataset": [day]}
    (change,) = Pipeline().send(run_event(["db.a"], [output]))
    assert change["columns"] == [{"source": "day", "target": None, "kind": "indirect"}]


def test_a_run_that_repeats_an_earlier_one_brings_its_lineage_back():
    pipeline = Pipeline()
    for at, source in enumerate(["db.a", "db.b", "db.a"]):
        pipeline.send(run_event([source], ["db.t"], run=str(at), at=at))
    assert pipeline.pairs() == {("db.a", "db.t")}


def test_a_rerun_outranks_an_older_run_that_arrives_late():
    pipeline = Pipeline()
    pipeline.send(run_event(["db.a"], ["db.t"], run="1", at=0))
    assert pipeline.send(run_event(["db.a"], ["db.t"], run="3", at=20)) == []
    assert pipeline.send(run_event(["db.b"], ["db.t"], run="2", at=10)) == []


def test_of_two_runs_that_overlap_the_one_that_ends_later_wins():
    pipeline = Pipeline()
    pipeline.send(
        run_event(["db.long"], ["db.t"], run="1", at=0, state="START"),
        run_event(["db.short"], ["db.t"], run="2", at=10),
        run_event(run="1", at=20),
    )
    assert pipeline.pairs() == {("db.long", "db.t")}
