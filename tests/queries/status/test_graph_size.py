"""The graph's size is exact, and neither the status route nor the metrics scan the graph."""

import random
from unittest.mock import Mock

import pytest
from aiohttp.test_utils import make_mocked_request

from streamproc.config.loading import load_config
from streamproc.config.settings import Config
from streamproc.embedded import open_database
from streamproc.model.datasets import Dataset
from streamproc.model.lanes import GRAPH_LANE
from streamproc.queries import base
from streamproc.queries.graph.view import GraphView
from streamproc.queries.status.graph import GraphSize, graph_status
from streamproc.server.single import _LocalLaneDirectory
from streamproc.stages.graph import size
from streamproc.state.tables import State
from streamproc.web.api.monitoring import get_metrics, get_status
from streamproc.web.context import AppContext
from streamproc.web.endpoint import route_of
from tests.support.catalogs.rig import makes, makes_nothing
from tests.support.driver import Pipeline
from tests.support.runtime_events import event, load


class CountingStore:
    def __init__(self, store, reads):
        self._store, self._reads = store, reads

    def get(self, key):
        self._reads.append(key)
        return self._store.get(key)

    def scan(self, *bounds):
        for row in self._store.scan(*bounds):
            self._reads.append(row[0])
            yield row


@pytest.mark.parametrize("route", [route_of(get_status), get_metrics], ids=["status", "metrics"])
async def test_the_rows_read_do_not_grow_with_the_graph(route, tmp_path, monkeypatch):
    (tmp_path / "c.toml").write_text('[[sinks]]\ntype = "datahub"\nurl = "http://127.0.0.1:1"')
    config, reads, counts = load_config(tmp_path / "c.toml"), [], []

    def ask_lanes(query, lanes, snapshot, config):
        counting = Mock(lane=lambda lane: CountingStore(snapshot.lane(lane), reads))
        return base.ask_lanes(query, lanes, counting, config)

    monkeypatch.setattr("streamproc.web.query_threads.ask_lanes", ask_lanes)
    for edges in (5, 200):
        with open_database() as database:
            paths = [Dataset("s3://lake", f"t{n}") for n in range(edges)]
            events = (event("a", path, "x>y", symlink=path.name) for path in paths)
            load(database, *events, config=config)
            assert len(list(GraphView(database.lane(GRAPH_LANE)).edges())) == edges
            runtime = Mock(lanes={}, is_stuck=lambda: False)
            context = AppContext(config, database, _LocalLaneDirectory(database, runtime, "url"))
            reads.clear()
            await route.handler(context, make_mocked_request("GET", "/"))
            context.close()
            counts.append(len(reads))
    assert 0 < counts[0] == counts[1]


@pytest.mark.parametrize("seed", range(5))
def test_the_size_is_exact_even_while_older_state_is_being_counted(seed, monkeypatch):
    monkeypatch.setattr(size, "_COUNTED_PER_BATCH", 1)
    rng = random.Random(seed)
    pipeline = Pipeline(rng=rng)
    store = pipeline.graph.store
    for turn in range(150):
        target, *sources = (f"db.t{n}" for n in rng.sample(range(12), rng.randint(1, 4)))
        sources = [source + rng.choice(["", ":x", ":y"]) for source in sources]
        pipeline.enqueue(makes(target, *sources) if sources else makes_nothing(target))
        pipeline.step(6)
        if turn % 50 == 49:  # as an earlier format left it
            store.commit({key: None for key in store.rows if key.startswith(b"graph-size")})
        graph = GraphView(store)
        edges = list(graph.edges())
        links = sum(len(edge.columns) for edge in edges)
        expected = GraphSize(len(list(graph.datasets())), len(edges), links)
        assert graph_status(store, Config(), check_names=False).size == expected
    assert expected.column_links
    pipeline.drain()
    reads = []
    size.whole_count(State(CountingStore(store, reads)))
    assert len(reads) == 1
