"""Awkward graphs, through the OpenLineage sink and a file, to a second streamproc."""

import json
import random

import pytest

from tests.support.catalogs.openlineage_checks import own_graph, run_corpus, shape, validate
from tests.support.catalogs.rig import Rig
from tests.support.catalogs.standins import StandIn, require
from tests.support.commands import json_lines, streamproc
from tests.support.events import START_S, dataset, endpoint, flink, run_event
from tests.support.paths import CAPTURED

NAMES = (
    ("hive://metastore", "db.a"),
    ("hive://metastore", "DB.B"),
    ("snowflake://acme", 'shop.public."Orders"'),
    ("mssql://db\\sales", "[shop].[dbo].[a.b]"),
    ("mssql://db", "COMPLEX"),
    ("flink", "default_catalog.default_database.t"),
    ("s3://lake/wh", "ods.orders"),
    ("s3://lake", "raw/dt=2026-01-31/part-00000.parquet"),
    ("s3://lake", "raw/dt=1/orders.parquet"),
    ("s3://lake", "env=prod/orders"),
    ("s3://lake", "2026/01/31"),
    ("dbfs", "/mnt/day/hour=9"),
)
MOUNTS = {"/mnt/day": "s3://lake/days/dt=1"}
# Read as a bare name, each of the last three is a file in the warehouse.
WAREHOUSE_TABLES = ("ods.orders", "ods.orders$audit_log", "orders", "ods.delta", "ods.my orders")


class Recorder(StandIn):
    """A backend that is not Marquez, so that no namespace is rewritten for it."""

    def __init__(self):
        super().__init__()
        self.events = []

    def settings(self, token):
        return {"type": "openlineage", "url": self.url, "token": token, "endpoint": "/in/events"}

    def answer(self, request):
        require((request.method, request.path) == ("POST", "/in/events"), 404, "no such route")
        require("job" in request.json, 400, "not an event")
        self.events.append(request.json)
        return 200, None


@pytest.fixture
def rig(tmp_path):
    with Recorder() as stand_in:
        rig = Rig(tmp_path, stand_in)
        rig.configure(max_removals=10_000)
        yield rig


def second_graph(rig, rng):
    """Of a new state, which reads all that was sent from a shuffled file."""
    events = rng.sample(rig.stand_in.events, len(rig.stand_in.events))
    state = str(rig.folder / f"second-{rng.getrandbits(64)}")
    result = streamproc("run", rig.file(events), "--state", state)
    assert result.exit_code == 0, result.output
    return shape(json_lines(streamproc("edges", "--state", state).stdout))


def spark_run(rng, at):
    def named():
        return dict(zip(("namespace", "name"), rng.choice(NAMES), strict=True))

    def links():
        kinds = rng.sample(["DIRECT", "INDIRECT"], rng.randint(1, 2))
        steps = [{"type": kind, "masking": rng.random() < 0.4} for kind in kinds]
        field = rng.choice(["x", "Y", "s.z"])
        return [rng.choice(inputs) | {"field": field, "transformations": steps}]

    target = named()
    inputs = [named() for _ in range(3)] + [target] * (rng.random() < 0.3)
    fields = {column: {"inputFields": links()} for column in rng.sample("xYz", rng.randrange(3))}
    lineage = {"fields": fields, "dataset": links() if rng.random() < 0.5 else []}
    output = target | {"facets": {"columnLineage": lineage}}
    job = rng.choice(["daily", "a/b (c)"])
    return run_event(inputs, [output], job=job, run=f"r{at}", at=at, mounts=MOUNTS)


def flink_run(rng, at):
    def table(name, **properties):
        return endpoint(name, rng.choice(["s3://lake/wh", "hdfs://nn/wh"]), "paimon", **properties)

    is_pattern = rng.random() < 0.3
    return flink(
        jobId=f"f{at}",
        timestamp=(START_S + at) * 1000,
        sources=[endpoint("raw"), table(rng.choice(WAREHOUSE_TABLES))],
        sinks=[
            table("ods.*", sinkMode="CDC_COMBINED")
            if is_pattern
            else table(rng.choice(WAREHOUSE_TABLES))
        ],
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_random_graph_arrives_through_changes_a_removal_and_a_return(rig, seed):
    rng = random.Random(seed)
    for start in (0, 20):
        rig.run(*(rng.choice([spark_run, flink_run])(rng, at) for at in range(start, start + 20)))
        assert second_graph(rig, rng) == own_graph(rig) != []
    rig.command("sinks", "withdraw", "--yes")
    assert second_graph(rig, rng) == []
    rig.command("sinks", "resume")
    assert second_graph(rig, rng) == own_graph(rig)


@pytest.mark.parametrize("source", ["captured", "corpus"])
def test_real_events_arrive_through_a_removal_and_a_return(rig, request, source):
    rng = random.Random(0)
    if source == "corpus":
        run_corpus(rig, request.getfixturevalue("corpus"))
    else:
        rig.command("run", str(CAPTURED))
    assert second_graph(rig, rng) == own_graph(rig) != []
    rig.command("sinks", "withdraw", "--yes")
    assert second_graph(rig, rng) == []
    rig.command("sinks", "resume")
    assert second_graph(rig, rng) == own_graph(rig)


def test_a_removal_reaches_an_edge_whose_source_is_on_a_test_server(rig):
    source = {"namespace": "hive://test-hadoop:9083", "name": "db.a"}
    rig.run(run_event([source], ["db.b"]))
    rig.command("sinks", "withdraw", "--yes")
    assert second_graph(rig, random.Random(0)) == []
    rig.command("sinks", "resume")
    assert second_graph(rig, random.Random(0)) == own_graph(rig) != []


@pytest.mark.parametrize("root", ["s3://lake/wh", "hdfs://nn/wh", "file:/wh", "hdfs://nn"])
def test_a_table_that_a_symlink_put_in_a_filesystem_stays_a_table(rig, root):
    table = {"namespace": root, "name": "orders"}
    stored = dataset("/wh/sales.db/orders", namespace="hdfs://nn", symlink=table)
    rig.run(run_event(["db.a"], [stored]), run_event([stored], ["db.b"], job="next", run="r2"))
    assert '"orders"' in json.dumps(own_graph(rig))
    assert second_graph(rig, random.Random(0)) == own_graph(rig)


def test_the_events_of_a_random_graph_are_valid(rig, corpus):
    rng = random.Random(0)
    rig.run(*(rng.choice([spark_run, flink_run])(rng, at) for at in range(60)))
    assert "SymlinksDatasetFacet" in validate(rig.stand_in.events, corpus)
