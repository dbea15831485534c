import random

import pytest

from streamproc.config.settings import Config, Duration, Limits
from streamproc.model.datasets import Dataset, Link
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph import history
from streamproc.stages.graph.tables import DOWNSTREAM, NODES
from tests.support.driver import DAY_MS, Pipeline, fold
from tests.support.events import METASTORE, dataset, run_event


def names_a_path(path, table, **facets):
    return run_event([], [dataset(path, symlink=table, **facets)], job="ddl", run=str(table))


def test_a_late_symlink_moves_the_edge_and_a_second_table_moves_it_back():
    pipeline = Pipeline()
    pipeline.send(run_event(["data/orders"], ["db.t"]))
    pipeline.send(names_a_path("data/orders", "db.orders"))
    assert pipeline.pairs() == {("db.orders", "db.t")}
    pipeline.send(names_a_path("data/orders", "db.other"))
    assert pipeline.pairs() == {("data/orders", "db.t")}
    assert fold(pipeline.changes) == pipeline.edges()


def test_a_metastores_symlink_wins_over_a_weak_one():
    pipeline = Pipeline()
    weak = {"namespace": "s3://lake", "name": "weak.orders"}
    pipeline.send(run_event(["data/orders"], ["db.t"]), names_a_path("data/orders", weak))
    assert pipeline.pairs() == {("weak.orders", "db.t")}
    pipeline.send(names_a_path("data/orders", "db.orders"))
    assert pipeline.pairs() == {("db.orders", "db.t")}


def test_the_symlink_of_a_drop_names_no_other_events_path():
    pipeline = Pipeline()
    pipeline.send(run_event(["data/orders"], ["db.t"]))
    assert pipeline.send(names_a_path("data/orders", "db.gone", lifecycle="DROP")) == []


def test_the_indexes_list_only_live_edges():
    pipeline = Pipeline()
    pipeline.send(run_event(["db.a", "db.b"], ["db.t"]), run_event(["db.b"], ["db.u"], job="2"))
    pipeline.send(run_event(["db.c"], ["db.t"], run="r2", at=1))
    state = pipeline.graph.state
    assert [node.name for _, node in state[NODES].scan()] == ["db.b", "db.c", "db.t", "db.u"]
    assert [end.name for _, end in state[DOWNSTREAM].scan()] == ["db.u", "db.t"]


@pytest.mark.parametrize("idle_jobs", [0, 120], ids=["few jobs", "a crowded target"])
def test_edges_read_without_their_links_follow_each_change_of_jobs(idle_jobs):
    rng, pipeline = random.Random(1), Pipeline()
    pipeline.send(*(run_event(["db.c"], ["db.t"], job=f"idle{n}") for n in range(idle_jobs)))
    sources = {}
    for at in range(60):
        job, source = rng.choice(["x", "y", "z"]), rng.choice(["db.a", "db.b"])
        sources[job] = source
        pipeline.send(run_event([source], ["db.t"], job=job, run=f"r{at}", at=at))
        graph = GraphView(pipeline.graph.state.store)
        found = {
            job.name: node.name
            for node in graph.datasets()
            for edge in graph.edges_out_of(node, needs_links=False)
            for job in edge.jobs
        }
        assert found == sources | {f"idle{n}": "db.c" for n in range(idle_jobs)}


def test_history_keeps_each_change_until_its_retention_ends():
    def copies(column, at):
        output = dataset("db.t", columns={"x": [("db.a", column)]})
        return run_event(["db.a"], [output], run=column, at=at)

    pipeline = Pipeline(Config(limits=Limits(history=Duration("90d"))))
    pipeline.send(copies("old", 0))
    pipeline.advance(50 * DAY_MS)
    pipeline.send(copies("new", 1))
    pipeline.advance(50 * DAY_MS)
    ((_, change),) = pipeline.graph.state[history.CHANGES].scan()
    links = [(Link(column, "x", "direct"),) for column in ("new", "old")]
    assert change.edges == (history.EdgeDelta(Dataset(METASTORE, "db.a"), "update", 2, *links),)
    assert [job.name for job in change.jobs] == ["etl"]


def test_idle_lanes_write_nothing():
    pipeline = Pipeline()
    pipeline.send(run_event([dataset("data/a", symlink="db.a")], ["db.b"]))
    pipeline.advance(1000)
    assert [lane.changed for lane in pipeline.lanes] == [{}, {}, {}]


def test_a_rerun_under_one_name_of_a_table_replaces_the_run_under_its_other_name():
    by_table, by_path = ("db.a", "db.t"), ("db.b", dataset("data/t", symlink="db.t"))
    pipeline = Pipeline()
    for at, (source, target) in enumerate([by_table, by_table, by_path, by_table, by_path]):
        pipeline.send(run_event([source], [target], run=f"r{at}", at=at))
        assert pipeline.pairs() == {(source, "db.t")}
