"""Hive's records name no metastore: their tables join the one that is set, or the only one."""

import json
from itertools import permutations

import pytest

from streamproc.config.rules import Naming
from streamproc.config.settings import Config, Hive
from streamproc.model.datasets import Dataset
from tests.support.commands import streamproc, write_lines
from tests.support.driver import Pipeline, fold, shuffled_pipeline
from tests.support.runtime_events import event

ONE, TWO, DEFAULT = "hive://one:9083", "hive://two:9083", "hive://default"
SET = Config(hive=Hive(ONE))


def overwrite(source, second=0):
    return {
        "version": "1.0",
        "engine": "tez",
        "database": "db",
        "timestamp": 1_750_000_000 + second,
        "duration": 1,
        "queryText": f"insert overwrite table db.t select x from db.{source}",
        "edges": [{"sources": [1], "targets": [0], "edgeType": "PROJECTION"}],
        "vertices": [
            {"id": 0, "vertexType": "COLUMN", "vertexId": "db.t.x"},
            {"id": 1, "vertexType": "COLUMN", "vertexId": f"db.{source}.x"},
        ],
    }


def spark(metastore, name="db.t"):
    return json.loads(event(Dataset(metastore, name), "report", job=f"from {metastore}"))


def into_t(pipeline):
    edges = [edge for edge in pipeline.edges() if edge["target"]["name"] == "db.t"]
    return [(edge["source"]["name"], edge["target"]["namespace"]) for edge in edges]


@pytest.mark.parametrize(("metastores", "joined"), [([ONE], ONE), ([ONE, TWO], DEFAULT)])
def test_the_only_metastore_is_joined_in_any_order(metastores, joined):
    for seed, events in enumerate(permutations([overwrite("a"), *map(spark, metastores)])):
        pipeline = shuffled_pipeline(seed)
        for each in events:
            pipeline.send(each)
        assert into_t(pipeline) == [("db.a", joined)]
        assert fold(pipeline.changes) == pipeline.edges()


def test_two_names_of_one_metastore_count_as_one():
    pipeline = Pipeline(Config(naming=Naming(aliases={TWO: ONE})))
    pipeline.send(overwrite("a"), spark(ONE), spark(TWO))
    assert into_t(pipeline) == [("db.a", ONE)]


def test_a_state_that_has_noted_no_metastores_finds_them():
    pipeline = Pipeline()
    pipeline.send(overwrite("a"), spark(ONE), spark(TWO))
    rows = pipeline.graph.store.rows
    pipeline.graph.store.commit({key: None for key in rows if key.startswith(b"servers")})
    assert pipeline.send(spark(ONE, "db.other"))[0]["op"] == "add"
    assert into_t(pipeline) == [("db.a", DEFAULT)]


def test_the_namespace_is_remembered():
    pipeline = Pipeline(SET)
    pipeline.send(overwrite("a"), spark(TWO))
    pipeline.reconfigure(Config())
    assert pipeline.send(overwrite("a", 1)) == []
    assert pipeline.send(overwrite("a", 2), partition=1) == []  # a lane that never had it
    pipeline.send(overwrite("b", 3), partition=1)
    assert into_t(pipeline) == [("db.b", ONE)]
    pipeline.send(overwrite("a", 4))
    assert into_t(pipeline) == [("db.a", ONE)]


def test_setting_the_namespace_later_gives_the_graph_of_having_had_it():
    late, always = Pipeline(), Pipeline(SET)
    for pipeline in (late, always):
        pipeline.send(overwrite("a"), spark(ONE), spark(TWO))
    late.reconfigure(SET)
    late.drain()
    assert into_t(late) == [("db.a", ONE)]
    assert late.send(overwrite("a", 1)) == []
    late.send(overwrite("b", 2))
    assert into_t(late) == [("db.b", ONE)]


@pytest.mark.parametrize(
    ("setting", "name"),
    [('expire_after = "9999d"', "expire_after"), ('limits.reads = "900d"', "limits.reads")],
)
def test_a_run_without_a_setting_that_the_state_needs_is_refused(tmp_path, setting, name):
    state = ("--state", str(tmp_path / "state"))
    events = str(write_lines(tmp_path / "events", event("a", "b")))
    config = str(write_lines(tmp_path / "config.toml", setting.encode()))
    assert streamproc("run", events, *state, "--config", config).exit_code == 0
    result = streamproc("run", events, *state)
    assert (result.exit_code, name in result.stderr) == (2, True)


def test_a_table_that_the_split_could_affect_is_unknown_and_no_other(tmp_path):
    written = json.loads(event("x", Dataset(ONE, "db.a")))
    alone = json.loads(event("x", Dataset(ONE, "db.alone")))
    events = [overwrite("a"), spark(TWO), written, alone]
    path = write_lines(tmp_path / "events", *(json.dumps(each).encode() for each in events))
    state = ("--state", str(tmp_path / "state"))
    streamproc("run", str(path), *state)
    for table in (f"{DEFAULT}/db.t", f"{ONE}/db.a"):
        result = streamproc("check", table, *state)
        assert (result.exit_code, "hive.namespace" in result.stdout) == (3, True)
    assert streamproc("check", "db.alone", *state).exit_code == 0
    result = streamproc("unused", *state)
    assert (result.exit_code, "hive.namespace" in result.output) == (3, True)
