"""A table is one node whichever producer names it, and two tables stay two."""

import json
from itertools import permutations

import pytest

from streamproc.naming.canonical import normalization_of
from tests.support.commands import streamproc
from tests.support.driver import Pipeline, shuffled_pipeline
from tests.support.events import dataset, raw_run_event, run_event
from tests.support.paths import FIXTURES

ATHENA = "awsathena://athena.eu-west-1.amazonaws.com"
GLUE = "arn:aws:glue:eu-west-1:1"
TRINO = "trino://sql.example.com:8443"
STAGING = "tmp/.spark-bigquery-local-17-0b1c2d3e-0000-4000-8000-00000000000"


def named(namespace, name, symlink=None):
    return dataset(name, namespace=namespace, symlink=symlink)


def pairs(*events):
    """The edges, which must be the same in every order, and which a repeat must not change."""
    results = []
    for seed, order in enumerate(permutations(events)):
        pipeline = shuffled_pipeline(seed) if seed % 2 else Pipeline()
        for event in order:
            pipeline.send(event)
        assert not pipeline.send(*order)
        assert not pipeline.dead_letters
        results.append(pipeline.pairs())
    assert all(each == results[0] for each in results)
    return set(results[0])


def writes(output, source="in/a"):
    return run_event([source], [output], job=f"from {source}")


def reads(source, output="out/b"):
    return run_event([source], [output], job=f"to {output}")


@pytest.mark.parametrize(
    ("written", "read", "node"),
    [
        ((GLUE, "table/db/t"), (GLUE, "DB.T"), "table/db/t"),
        ((GLUE, "glue_catalog.db.t"), (GLUE, "table/db/T"), "table/db/t"),
        ((ATHENA, "AwsDataCatalog.db.T"), (ATHENA, "awsdatacatalog.db.t"), "awsdatacatalog.db.t"),
        (("oracle://o", "X.HR.T"), ("jdbc:oracle:thin:@o:1521/x", "hr.t"), "X.HR.T"),
        ((GLUE.removeprefix("arn:"), "db.t"), (GLUE, "table/db/t"), "table/db/t"),
        ((TRINO, "c.s.t"), (TRINO, "c.s.t$partitions"), "c.s.t"),
        (("db2://d", "D.S.T"), ("db2://d", "D.s.t"), "D.S.T"),
        (("teradata://d", "DB.T"), ("teradata://d", "db.t"), "db.t"),
        (("bigquery", "p:d.t$2026030109"), ("bigquery", "p.d.t@1772400000000"), "p.d.t"),
        (("bigquery", "p.d.t$__NULL__"), ("bigquery", "p.d.t"), "p.d.t"),
        (("sql.example.com:8443", "c.s.T"), (TRINO, "c.s.t"), "c.s.t"),
        (("sql.example.com", "c.s.t"), (TRINO, "c.s.t"), "c.s.t"),
        (("https://sql.example.com:8443", "c.s.t"), (TRINO, "c.s.t"), "c.s.t"),
        (("http://sql.example.com", "c.s.t"), (TRINO, "c.s.t"), "c.s.t"),
        (("postgres://db", "d.s.t"), ("db:5432", "d.s.t"), "d.s.t"),
        (("b:9092,a:9092", "clicks"), ("kafka://a", "clicks"), "clicks"),
    ],
)
def test_two_spellings_are_one_node(written, read, node):
    events = writes(named(*written)), reads(named(*read))
    assert pairs(*events) == {("in/a", node), (node, "out/b")}
    assert count_nodes(events) == 3


def count_nodes(events):
    pipeline = Pipeline()
    pipeline.send(*events)
    ends = (edge[end] for edge in pipeline.edges() for end in ("source", "target"))
    return len({(end["namespace"], end["name"]) for end in ends})


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ((GLUE, "db.t"), ("arn:aws:glue:eu-west-1:2", "table/db/t")),
        (("oracle://o", 'X.HR."t"'), ("oracle://o", "X.HR.t")),
        (("oracle://o", "X.HR.T$1"), ("oracle://o", "X.HR.T")),
        (("mysql://m", "db.T"), ("mysql://m", "db.t")),
        (("bigquery", "p.d.T"), ("bigquery", "p.d.t")),
        (("bigquery", "p.d.t_20260301"), ("bigquery", "p.d.t")),
        (("sql.example.com:8080", "c.s.t"), (TRINO, "c.s.t")),
        (("https://sql.example.com:443", "c.s.t"), (TRINO, "c.s.t")),
        (("https://sql.example.com:8443", "v1/info"), (TRINO, "v1/info")),
        (("https://db", "d.s.t"), ("postgres://db", "d.s.t")),
        (("warehouse", "c.s.t"), ("trino://warehouse", "c.s.t")),
    ],
)
def test_like_names_of_two_tables_stay_apart(written, read):
    assert count_nodes([writes(named(*written)), reads(named(*read))]) == 4


@pytest.mark.parametrize(
    ("decorator", "partition"),
    [
        ("$20260301", ("date", "2026-03-01")),
        ("$2026030109", ("date", "2026-03-01T09")),
        ("$202603", ("date", "2026-03")),
        ("$40", ("partition", "40")),
    ],
)
def test_a_decorator_gives_the_written_partition(decorator, partition):
    assert normalization_of("bigquery", f"p.d.t{decorator}").partition == (partition,)


def test_a_folder_an_athena_table_and_a_glue_table_are_one_node():
    folder, glue = named("s3://lake", "/wh/t"), named(GLUE, "table/db/t")
    by_folder = named(ATHENA, "AwsDataCatalog.db.t", symlink=folder)
    table = "table/db/t"
    expected = {("in/a", table), (table, "out/b"), (table, "out/c")}
    for third in (
        named(ATHENA, "awsdatacatalog.db.t", symlink=glue),
        dataset("wh/t", symlink=glue),
    ):
        assert pairs(writes("wh/t"), reads(by_folder), reads(third, "out/c")) == expected


def test_a_path_follows_the_engine_table_that_its_own_run_names():
    trino = named(TRINO, "hive.db.t")
    events = writes(dataset("wh/t", symlink=trino)), reads(named(TRINO, "hive.db.t", "db.t"))
    assert pairs(*events) == {("in/a", "db.t"), ("db.t", "out/b")}


def test_two_tables_on_one_folder_stay_two():
    athena = named(ATHENA, "awsdatacatalog.db.copy", symlink=named("s3://lake", "/wh/t"))
    events = writes(dataset("wh/t", symlink=named(GLUE, "table/db/t"))), reads(athena)
    assert pairs(*events) == {("in/a", "table/db/t"), ("awsdatacatalog.db.copy", "out/b")}


def test_one_athena_name_in_two_accounts_is_each_runs_own_table():
    tables = [named(f"arn:aws:glue:eu-west-1:{n}", "table/db/t") for n in (1, 2)]
    first, second = (named(ATHENA, "awsdatacatalog.db.t", symlink=each) for each in tables)
    assert count_nodes([writes(first), reads(second)]) == 4


def test_a_staging_folder_is_no_dataset_but_its_lineage_reaches_the_table_that_loads_it():
    assert pairs(writes(f"{STAGING}1")) == set()
    load = reads(f"{STAGING}1", named("bigquery", "p.d.t"))
    assert pairs(writes(f"{STAGING}1"), load) == {("in/a", "p.d.t")}
    assert pairs(writes("tmp/spark-bigquery-1")) == {("in/a", "tmp/spark-bigquery-1")}


def test_a_temporary_folder_with_a_uuid_is_a_dataset_only_once_a_run_reads_it():
    uuid = "0b1c2d3e-0000-4000-8000-000000000001"
    folder = f"redshift_temp/{uuid}"
    assert pairs(writes(folder)) == set()
    handed_on = pairs(writes(folder), reads(folder), reads(folder, "out/c"))
    assert handed_on == {("in/a", folder), (folder, "out/b"), (folder, "out/c")}
    for other in (f"templates/{uuid}", f"tmp/run-{uuid}"):
        assert pairs(writes(other)) == {("in/a", other)}


def test_a_staging_folder_is_not_listed_as_unused(tmp_path):
    events = FIXTURES / "faults/18-bigquery-connector-temp-folder/events.jsonl"
    streamproc("run", str(events), "--state", str(tmp_path))
    listed = streamproc("unused", "--since", "2026-03-03", "--state", str(tmp_path)).stdout
    assert "acme.mart.words" in listed
    assert "spark-bigquery" not in listed


def test_explain_says_why_a_staging_folder_has_no_edge(tmp_path):
    events = FIXTURES / "faults/18-bigquery-connector-temp-folder/events.jsonl"
    folder = json.loads(events.read_text().splitlines()[0])["outputs"][0]["name"]
    streamproc("run", str(events), "--state", str(tmp_path))
    for command in (("explain", "acme.raw.books", f"gs://spill/{folder}"), ("check", folder)):
        said = streamproc(*command, "--state", str(tmp_path)).output
        assert "the rule for staging folders" in said
        assert "naming.ignore" not in said


def trino_query(query, namespace, state="COMPLETE"):
    facets = {"jobType": {"integration": "TRINO"}, "sql": {"query": query}}
    job = {"namespace": namespace, "name": "q", "facets": facets}
    return raw_run_event(job=job, eventType=state, eventTime="2026-03-02T02:00:00Z")


@pytest.mark.parametrize(
    ("query", "namespace"),
    [
        ("/* dbt */ ALTER TABLE IF EXISTS c.s.t__dbt_tmp\nRENAME TO t", TRINO),
        ('alter view "c"."s"."t__dbt_tmp" rename to "c"."s"."t"', "sql.example.com:8443"),
        ("alter materialized view c.s.t__dbt_tmp rename to c.s.t", "analytics"),
        ("alter table c.s.t__dbt_tmp rename to t", "https://sql.example.com:8443"),
        ("alter table s.t__dbt_tmp rename to s.t", TRINO),
    ],
)
def test_a_rename_that_lists_no_dataset_is_an_edge(query, namespace):
    events = (
        writes(named(TRINO, "c.s.t__dbt_tmp")),
        trino_query(query, namespace),
        reads(named(TRINO, "c.s.t")),
    )
    old, new = "c.s.t__dbt_tmp", "c.s.t"
    assert pairs(*events) == {("in/a", old), (old, new), (new, "out/b")}
    assert count_nodes(events) == 4


@pytest.mark.parametrize(
    ("query", "state"),
    [
        ("alter table c.s.a rename to c.s.b", "FAIL"),
        ("alter table c.s.a rename column a to b", "COMPLETE"),
        ("select 'alter table c.s.a rename to c.s.b'", "COMPLETE"),
    ],
)
def test_what_renames_no_table_makes_no_edge(query, state):
    assert pairs(trino_query(query, TRINO, state)) == set()
