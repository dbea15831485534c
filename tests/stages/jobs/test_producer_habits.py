"""Lineage that producers get wrong, where no SQL can correct it, and the near cases that stay."""

import gzip
import json
from itertools import permutations

import pytest

from tests.support.answers import finding, verdict
from tests.support.driver import Pipeline
from tests.support.events import input_field, raw_dataset, raw_run_event
from tests.support.paths import FIXTURES

POSTGRES = "postgres://db:5432"
KAFKA = "kafka://kafka:9092"


def graph_of(*events):
    pipeline = Pipeline()
    pipeline.send(*events)
    assert not pipeline.dead_letters
    return pipeline


def links(pipeline):
    return {
        (edge["source"]["name"], link["source"], edge["target"]["name"], link["target"])
        for edge in pipeline.edges()
        for link in edge["columns"]
    }


def table(name, *columns, namespace=POSTGRES, lineage=None, filters=()):
    """`lineage` maps a column to the tables whose column of that name it copies."""
    facets = {"schema": {"fields": [{"name": each} for each in columns]}} if columns else {}
    if lineage:
        facets["columnLineage"] = {
            "fields": {
                column: {"inputFields": [input_field(s, column, namespace=namespace) for s in own]}
                for column, own in lineage.items()
            },
            "dataset": [input_field(*each, "INDIRECT", namespace=namespace) for each in filters],
        }
    return raw_dataset(name, namespace, **facets)


def run(engine, inputs, outputs, day=1, sql=None, **fields):
    return raw_run_event(
        inputs,
        outputs,
        job_facets={"jobType": {"integration": engine}} | ({"sql": {"query": sql}} if sql else {}),
        run={"runId": f"day-{day}"},
        eventTime=f"2026-03-{day:02}T00:00:00Z",
        **fields,
    )


@pytest.mark.parametrize("sql", [None, "{} where (", "{} where {{{{ day }}}}"])
@pytest.mark.parametrize("number", ["03", "05", "06", "12"])
def test_the_answer_holds_without_readable_sql(number, sql):
    [folder] = (FIXTURES / "faults").glob(f"{number}-*")
    events = list(map(json.loads, (folder / "events.jsonl").read_text().splitlines()))
    for facets in (event["job"]["facets"] for event in events):
        query = facets.pop("sql")["query"]
        facets |= {"sql": {"query": sql.format(query)}} if sql else {}
    expected = json.loads((folder / "expected.json").read_text())
    pipeline = graph_of(*events)
    assert pipeline.pairs() == set(map(tuple, expected["edges"]))
    if "links" in expected:
        assert links(pipeline) == set(map(tuple, expected["links"]))
    if "command" in expected:
        assert verdict(pipeline, "shop.raw.orders", "status") == "unknown"
    for name in ("base", "public.base", "public.members"):
        found = finding(pipeline, name).dataset
        assert found is None or found.name == "shop.public.members"


@pytest.mark.parametrize(
    ("engine", "filters", "expected"),
    [
        ("TRINO", [], "unknown"),
        ("AIRFLOW", [], "unknown"),
        ("OURS", [], "unknown"),
        ("OURS", [("d.s.a", "x")], "safe"),
        ("SPARK", [], "safe"),
    ],
)
def test_a_column_with_no_link_is_safe_only_if_filters_are_reported(engine, filters, expected):
    target = table("d.s.t", lineage={"x": ["d.s.a"]}, filters=filters)
    event = run(engine, [table("d.s.a", "x", "y")], [target])
    pipeline = graph_of(event)
    assert verdict(pipeline, "d.s.a", "y") == expected
    assert len(finding(pipeline, "d.s.a", "y").reasons) == (expected == "unknown")
    pipeline.send(run(engine, [table("d.s.b")], [table("d.s.t")], day=2))
    assert verdict(pipeline, "d.s.a", "y") == expected


@pytest.mark.parametrize(
    ("release", "expected"), [("0.30.1", "unknown"), ("1.16.0", "unknown"), ("1.17.1", "safe")]
)
def test_early_releases_of_sparks_integration_report_no_filters(release, expected):
    producer = f"https://github.com/OpenLineage/OpenLineage/tree/{release}/integration/spark"
    target = table("d.s.t", lineage={"x": ["d.s.a"]})
    pipeline = graph_of(run("SPARK", [table("d.s.a", "x", "y")], [target], producer=producer))
    assert verdict(pipeline, "d.s.a", "y") == expected


@pytest.mark.parametrize(
    ("named", "inputs", "linked", "unlinked"),
    [
        ("people", ["d.crm.people"], "d.crm.people", []),
        ("CRM.People", ["d.crm.people", "d.hr.people"], "d.crm.people", ["d.hr.people"]),
        ("people", ["d.crm.people", "d.hr.people"], None, ["d.crm.people", "d.hr.people"]),
        ("recent", ["d.crm.people"], None, ["d.crm.people"]),
        ("d.hr.people", ["d.crm.people"], "d.hr.people", ["d.crm.people"]),
        ("hr.people", ["d.crm.people"], "hr.people", ["d.crm.people"]),
        ("people", [], "public.people", []),
    ],
)
def test_a_name_in_column_lineage_is_matched_to_the_inputs(named, inputs, linked, unlinked):
    target = table("d.mart.people", lineage={"x": [named]})
    pipeline = graph_of(run("OURS", map(table, inputs), [target]))
    sources = {edge["source"]["name"]: bool(edge["columns"]) for edge in pipeline.edges()}
    assert sources == dict.fromkeys(unlinked, False) | ({linked: True} if linked else {})


def test_a_short_name_from_a_query_that_spark_passed_on_is_matched_too():
    target = table("d.mart.t", lineage={"x": ["people"]})
    pipeline = graph_of(run("SPARK", [table("d.crm.people")], [target]))
    assert pipeline.pairs() == {("d.crm.people", "d.mart.t")}
    assert links(pipeline) == {("d.crm.people", "x", "d.mart.t", "x")}


def test_a_column_that_may_pass_through_a_common_table_is_not_safe():
    target = table("d.s.t", lineage={"x": ["d.s.a"], "z": ["base"]}, filters=[("d.s.a", "x")])
    pipeline = graph_of(run("OURS", [table("d.s.a", "x", "y")], [target]))
    assert verdict(pipeline, "d.s.a", "y") == "unknown"


def test_a_column_that_two_outputs_of_a_script_have_comes_from_each_ones_own_source():
    lineage = {"id": ["d.s.a", "d.s.b"], "x": ["d.s.a"], "y": ["d.s.b"]}
    outputs = [
        table("d.s.t", "ID", "X", lineage=lineage),
        table("d.s.u", "id", "y", lineage=lineage),
    ]
    pipeline = graph_of(run("AIRFLOW", [table("d.s.a"), table("d.s.b")], outputs))
    assert pipeline.pairs() == {("d.s.a", "d.s.t"), ("d.s.b", "d.s.u")}
    assert len(links(pipeline)) == 4


@pytest.mark.parametrize("names", [["d.s.t"], ["d.s.t", "d.s.u"]])
def test_a_schema_that_lists_only_some_columns_removes_no_link(names):
    outputs = [table(name, "x", lineage={"x": ["d.s.a"], "y": ["d.s.b"]}) for name in names]
    assert len(links(graph_of(run("DBT", [], outputs)))) == 2 * len(names)


@pytest.mark.parametrize(
    ("engine", "tables", "topics", "expected"),
    [
        ("DEBEZIUM", "s.a s.old_a r.a", "c.s.a c.s.old_a c.r.a", "00 11 22"),
        ("DEBEZIUM", "S.A$1 S.B", "c.s.a_1 c.s.b", "00 11"),
        ("DEBEZIUM", "s.a s.idle", "c.s.a c c.transaction __debezium-heartbeat.c", "00"),
        ("DEBEZIUM", "s.a s.part1 s.part2", "c.s.a c.s.all", "00 11 21"),
        ("DEBEZIUM", "s.a", "c.s.a c.s.unreported", "00"),
        ("DEBEZIUM", "s.outbox", "event.order event.user", "00 01"),
        ("FLINK", "d.s.a d.s.b", "c.s.a c.s.b", "00 11"),
        ("FLINK", "d.s.a d.s.b", "c.s.a joined", "00 01 10 11"),
        ("FLINK", "d.s.a d.s.b", "rich.a rich.b", "00 01 10 11"),
    ],
)
def test_a_table_feeds_the_topic_that_is_named_after_it(engine, tables, topics, expected):
    """Each pair of digits in `expected` is the position of a table and that of a topic."""
    tables, topics = tables.split(), topics.split()
    outputs = [table(name, namespace=KAFKA) for name in topics]
    pipeline = graph_of(run(engine, map(table, tables), outputs))
    found = {(source.lower(), target) for source, target in pipeline.pairs()}
    assert found == {(tables[int(a)].lower(), topics[int(b)]) for a, b in expected.split()}


def test_a_sink_connectors_topic_feeds_the_table_that_is_named_after_it():
    topics = [table(name, namespace=KAFKA) for name in ("c.s.a", "c.s.b")]
    pipeline = graph_of(run("DEBEZIUM", topics, [table("d.m.c_s_a"), table("d.m.b")]))
    assert pipeline.pairs() == {("c.s.a", "d.m.c_s_a"), ("c.s.b", "d.m.b")}


def test_a_connectors_edges_do_not_depend_on_the_order_of_its_events():
    datasets = [([table(name)], []) for name in ("s.a", "s.b")]
    datasets += [([], [table(name, namespace=KAFKA)]) for name in ("c", "c.s.a")]
    events = [run("DEBEZIUM", *each, eventType="RUNNING") for each in datasets]
    for event in events:
        event["job"]["facets"]["jobType"]["processingType"] = "STREAMING"
    for order in permutations(events):
        pipeline = Pipeline()
        for event in order:
            pipeline.send(event)
        assert pipeline.pairs() == {("s.a", "c.s.a")}


@pytest.mark.parametrize(
    ("engine", "namespace", "lists_output", "expected"),
    [
        ("AIRFLOW", POSTGRES, False, "breaks"),
        ("TRINO", "trino://db:8080", False, "breaks"),
        ("TRINO", "trino://db:8080", True, "breaks"),
        ("HIVE", "hive://db:9083", True, "breaks"),
        ("SPARK", "hive://db:9083", True, "unknown"),
    ],
)
def test_a_column_that_only_the_sql_names_is_not_safe(engine, namespace, lists_output, expected):
    raw, pay, fees = (("" if "hive" in namespace else "d.") + f"s.{n}" for n in ("a", "pay", "f"))
    load = run("X", [table(raw, namespace=namespace)], [table(pay, "fee", namespace=namespace)])
    outputs = [table(fees, namespace=namespace)] if lists_output else []
    use = run(engine, [], outputs, day=2, sql=f"INSERT INTO {fees} SELECT sum(fee) FROM {pay}")
    assert verdict(graph_of(load), pay, "fee") == "safe"
    pipeline = graph_of(load, use)
    assert verdict(pipeline, pay, "fee") == expected
    assert ((pay, fees) in pipeline.pairs()) == (expected == "breaks")


def test_a_rename_that_airflow_lists_no_dataset_for_is_an_edge():
    load = run("X", [table("d.s.a")], [table("d.s.new")])
    rename = run("AIRFLOW", [], [], day=2, sql="ALTER TABLE d.s.new RENAME TO t")
    assert graph_of(load, rename).pairs() == {("d.s.a", "d.s.new"), ("d.s.new", "d.s.t")}


def test_a_rename_whose_start_lists_no_dataset_is_one_edge():
    lines = gzip.decompress((FIXTURES / "captured/spark.jsonl.gz").read_bytes()).splitlines()
    time = {"eventTime": "2026-03-01T00:00:00Z"}
    events = [json.loads(line) | time for line in lines if b"opening_day" in line]
    other = run("X", *([table(n, namespace="hive://other:9083")] for n in ("mart.a", "mart.b")))
    edges = graph_of(*events, other).edges()
    renamed = [each["target"] for each in edges if each["target"]["name"] == "mart.opening_day"]
    assert [each["namespace"] for each in renamed] == ["hive://metastore:9083"]


def test_a_table_that_is_read_in_another_case_is_not_safe():
    load = run("SPARK", [table("d.s.a")], [table("d.S.Pay")])
    assert verdict(graph_of(load), "d.S.Pay") == "safe"
    use = run("AIRFLOW", [table("d.s.pay")], [table("d.s.f")], day=2)
    assert verdict(graph_of(load, use), "d.S.Pay") == "unknown"
