"""What one event costs must not grow with what came before. Cost is bytes read and written."""

import random
from collections import Counter

import pytest

from streamproc.config.rules import Naming
from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.times import Duration
from streamproc.queries.graph import explain_edge
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph import edges, shares
from streamproc.stages.graph.claim_reader import ClaimReader
from streamproc.state.tables import table_of
from tests.support.driver import DAY_MS, MemoryStore, Pipeline
from tests.support.events import LAKE, dataset, run_event


def writes(n, source="db.a", target="db.t", job=None):
    output = dataset(target, columns={"x": [(source, "y")]})
    return run_event([source], [output], job=job or f"load_{n:06}", run=f"r{n}", at=n)


def names_the_path(n):
    reader = run_event(["data/p"], [f"db.r{n}"], job=f"read_{n}")
    return [reader, run_event([], [dataset("data/p", symlink=f"db.t{n:06}")], job=f"ddl_{n}")]


HISTORIES = {
    "jobs on one edge": lambda n: [writes(n)],
    "jobs with a source each": lambda n: [writes(n, source=f"db.a{n}")],
    "targets of one source": lambda n: [writes(n, target=f"db.t{n}")],
    "targets of one job": lambda n: [writes(n, target=f"db.t{n}", job="etl")],
    "runs of one job": lambda n: [writes(n, source=f"db.a{n % 2}", job="etl")],
    "tables on one path": names_the_path,
}


def cost_of_one_more(monkeypatch, history, count):
    pipeline = Pipeline()
    pipeline.send(*(event for n in range(count) for event in history(n)))
    sizes = []
    get, scan, commit = MemoryStore.get, MemoryStore.scan, MemoryStore.commit

    def counted(rows):
        for key, value in rows:
            sizes.append(len(key) + len(value or b""))
            yield key, value

    with monkeypatch.context() as patch:
        patch.setattr(MemoryStore, "get", lambda s, key: next(counted([(key, get(s, key))]))[1])
        patch.setattr(MemoryStore, "scan", lambda *args: counted(scan(*args)))
        patch.setattr(MemoryStore, "commit", lambda s, new: commit(s, dict(counted(new.items()))))
        pipeline.send(*history(count))
    return sum(sizes)


@pytest.mark.parametrize("history", HISTORIES)
def test_the_cost_of_an_event_is_flat(monkeypatch, history):
    small, large = (cost_of_one_more(monkeypatch, HISTORIES[history], n) for n in (120, 600))
    assert large < 1.2 * small


def test_a_new_job_takes_one_scan(monkeypatch):
    pipeline = Pipeline()
    pipeline.send(writes(0))
    scanned, scan = Counter(), MemoryStore.scan

    def counted(store, start, *rest):
        scanned[table_of(start)] += store is pipeline.graph.store
        return scan(store, start, *rest)

    monkeypatch.setattr(MemoryStore, "scan", counted)
    pipeline.send(*(writes(n, target=f"db.t{n}") for n in range(1, 51)))
    assert {table: count for table, count in scanned.items() if count > 10} == {"into": 50}


@pytest.mark.parametrize("seed", range(3))
def test_a_crowded_target_has_the_edges_and_changes_of_any_other(monkeypatch, seed):
    def story():
        rng = random.Random(seed)
        config = Config(expire_after=Duration("30d"))
        pipeline = Pipeline(config)
        graphs = []
        for step in range(12):
            for n in range(60):
                source = rng.choice(["db.a"] * 6 + ["db.b", "data/c"])
                output = dataset("db.t", columns={"x": [(source, f"y{rng.randrange(40)}")]})
                job, at = f"load_{rng.randrange(260)}", step * 4 * 86_400 + n
                pipeline.enqueue(run_event([source], [output], job=job, run=f"r{at}", at=at))
            if step == 6:
                pipeline.enqueue(run_event([], [dataset("data/c", symlink="db.b")], job="ddl"))
            if step == 8:
                naming = Naming(ignore=("db.b",))
                pipeline.reconfigure(Config(expire_after=config.expire_after, naming=naming))
            pipeline.drain()
            pipeline.advance(4 * DAY_MS)
            graphs.append(list(GraphView(pipeline.graph.store).edges()))
        crowded = shares.is_crowded(pipeline.graph.state, graphs[-1][0].target)
        pipeline.advance(60 * DAY_MS)
        assert not {"share", "crowded", "edge-job", "edge-counts", "target-jobs"} & set(
            pipeline.graph.store.tables()
        )
        return crowded, graphs, pipeline.changes

    crowded, graphs, changes = story()
    assert crowded and any("jobs" in change.get("truncated", ()) for change in changes)
    monkeypatch.setattr(edges, "are_many", lambda _: False)
    assert story() == (False, graphs, changes)


@pytest.mark.parametrize("history", ["jobs on one edge", "jobs with a source each"])
def test_explaining_an_edge_reads_a_bounded_number_of_claims(monkeypatch, history):
    pipeline = Pipeline()
    pipeline.send(*(event for n in range(150) for event in HISTORIES[history](n)))
    monkeypatch.setattr(explain_edge, "_MAX_JOBS", 5)
    read, claim_at = [], ClaimReader._claim_at
    monkeypatch.setattr(ClaimReader, "_claim_at", lambda *a: read.append(a) or claim_at(*a))

    is_one = history == "jobs on one edge"
    query = explain_edge.ExplainEdgeQuery("db.a" if is_one else "db.a149", "db.t")
    found = query.answer("graph", pipeline.graph.store, Config()).found
    expected = [f"load_{n:06}" for n in range(149, 144 if is_one else 148, -1)]
    assert [each.job.name for each in found.jobs] == expected
    assert (found.job_count, len(read)) == (150 if is_one else 1, len(expected))
    assert (found.last_seen_ms is None) == is_one


def test_every_table_on_a_path_is_listed():
    pipeline = Pipeline()
    pipeline.send(*(event for n in reversed(range(40)) for event in names_the_path(n)))
    tables = GraphView(pipeline.graph.store).tables_at(Dataset(LAKE, "data/p"))
    assert [table.name for table in tables] == [f"db.t{n:06}" for n in range(40)]
    assert {source for source, _ in pipeline.pairs()} == {"data/p"}
