import json

import pytest
from click import unstyle
from msgspec import to_builtins

from streamproc.cli.output.tree import summary_lines, tree_lines
from streamproc.model.datasets import Dataset
from streamproc.queries.graph.trace import Node
from streamproc.queries.graph.trace_json import trace_json
from streamproc.queries.graph.traversal import traverse
from tests.support.events import METASTORE, dataset, run_event
from tests.support.runtime_events import event, table

WAREHOUSE = "s3://lake/wh"
ODS = Dataset(WAREHOUSE, "ods.*")


def topic(name):
    return Dataset("kafka://k:9092", name)


def cdc(job, database="ods", **rules):
    properties = {"sinkMode": "CDC_COMBINED", "targetTable": "*", **rules}
    if database:
        properties["targetDatabase"] = database
    name = f"{database}.*" if database else "*"
    sink = {"connector": "paimon", "namespace": WAREHOUSE, "name": name, "properties": properties}
    source = {"connector": "kafka", "namespace": "k:9092", "name": f"{job}-topic"}
    flink = {"engineType": "flink", "jobName": job, "sources": [source], "sinks": [sink]}
    return json.dumps(flink).encode()


def trace(graph, root, direction):
    return traverse(graph, Node(root), direction, 100)


def reached(graph, root, direction):
    return {node.dataset for node in trace(graph, root, direction).reached()}


def folder(name):
    return Dataset("s3://lake", f"wh/{name}")


@pytest.mark.parametrize("database", ["ods", None])
@pytest.mark.parametrize(
    ("spelled", "symlink", "linked"),
    [
        (Dataset(WAREHOUSE, "ods.a_orders"), None, True),
        (folder("ods.db/a_orders"), None, True),
        (folder("ods.db/a_orders"), Dataset(METASTORE, "ods.a_orders"), True),
        (folder("ods.db/a_orders"), Dataset(METASTORE, "lake.orders"), True),
        (Dataset(WAREHOUSE, "ods.orders"), None, False),
        (folder("ods.db/orders"), Dataset(METASTORE, "ods.a_orders"), False),
        (Dataset(METASTORE, "ods.a_orders"), None, False),
        (Dataset("s3://lake/other", "ods.a_orders"), None, False),
        (Dataset("s3://lake", "wh2/ods.db/a_orders"), None, False),
    ],
)
def test_a_table_is_linked_both_ways_only_where_the_rule_allows(
    graph_of, database, spelled, symlink, linked
):
    graph = graph_of(cdc("a", database, tableNamePrefix="a_"), event("x", spelled, symlink=symlink))
    node = symlink or spelled
    assert (node in reached(graph, topic("a-topic"), "downstream")) == linked
    assert (topic("a-topic") in reached(graph, node, "upstream")) == linked
    assert len(list(graph.edges())) == 2


def test_a_table_of_another_database_is_not_linked(graph_of):
    other = Dataset(WAREHOUSE, "dwd.orders")
    graph = graph_of(cdc("a"), event("x", other))
    assert reached(graph, topic("a-topic"), "downstream") == {ODS}
    assert reached(graph, other, "upstream") == {table("x")}


def test_a_configured_warehouse_leads_to_the_table(graph_of):
    orders = Dataset(METASTORE, "ods.orders")
    graph = graph_of(cdc("a"), event(orders, "report"), warehouses={WAREHOUSE: METASTORE})
    assert reached(graph, topic("a-topic"), "downstream") == {ODS, orders, table("report")}
    assert reached(graph, orders, "upstream") == {ODS, topic("a-topic")}


def test_a_warehouse_follows_its_buckets_alias(graph_of):
    orders = Dataset("s3://moved", "wh/ods.db/orders")
    graph = graph_of(cdc("a"), event(orders, "report"), aliases={"s3://lake": "s3://moved"})
    assert orders in reached(graph, topic("a-topic"), "downstream")
    assert topic("a-topic") in reached(graph, orders, "upstream")


def test_a_path_through_a_shared_pattern_stays_with_one_job(graph_of):
    a, b = (Dataset(WAREHOUSE, f"ods.{job}_orders") for job in "ab")
    jobs = (cdc(job, tableNamePrefix=f"{job}_") for job in "ab")
    graph = graph_of(*jobs, event(a, "report"), event(b, "report"))
    assert reached(graph, topic("a-topic"), "downstream") == {ODS, a, table("report")}
    assert reached(graph, b, "upstream") == {ODS, topic("b-topic")}
    assert reached(graph, ODS, "downstream") == {a, b, table("report")}

    both = trace(graph, table("report"), "upstream")
    assert [line.split()[-1] for line in map(unstyle, tree_lines(both)) if "flink" in line] == [
        *"aabb"
    ]
    assert next(summary_lines(both)) == "5 datasets upstream."
    answer = to_builtins(trace_json(both))
    assert [node["name"] for node in answer["nodes"] if node.get("pattern")] == ["ods.*"]
    assert [e["target"]["name"] for e in answer["edges"] if e.get("inferred")] == [a.name, b.name]


def test_the_tree_marks_patterns_and_inferred_links(graph_of):
    graph = graph_of(cdc("a"), event(Dataset(WAREHOUSE, "ods.orders"), "report"))
    lines = list(tree_lines(trace(graph, topic("a-topic"), "downstream")))
    assert "(pattern)" in lines[1] and "(inferred)" in lines[2] and "(" not in lines[3]


def test_a_dropped_dataset_is_marked_and_paths_through_it_survive(graph_of):
    events = (
        run_event(["db.a"], ["db.tmp"], job="one"),
        run_event(["db.tmp"], ["db.b"], job="two", at=1),
        run_event([], [dataset("db.tmp", lifecycle="DROP")], job="drop", at=2),
    )
    graph = graph_of(*(json.dumps(each).encode() for each in events))
    answer = trace(graph, Dataset(METASTORE, "db.b"), "upstream")
    marks = {node["name"]: node.get("dropped") for node in to_builtins(trace_json(answer))["nodes"]}
    assert marks == {"db.tmp": True, "db.a": None}
    assert ["(dropped)" in line for line in tree_lines(answer)] == [False, True, False]
