import re

import pytest

from streamproc.config.settings import Limits
from streamproc.formats.parser import Parser
from streamproc.model.datasets import Dataset
from streamproc.model.reports import Mention, Parsed, Partition
from tests.support.events import hive_graph, impala_graph
from tests.support.parsing import HIVE, captured, declared, encode, parse, rejection, report

COPY = "db.s.a -> db.t.x"
COPIED = {"db.t": {"db.s": [("a", "x", "direct")]}}
T = Dataset(HIVE, "db.t")


def test_a_write_is_a_single_event_run_that_ends_after_its_duration():
    write = report(hive_graph("create table t as select a x from s", COPY))
    assert (write.job_namespace, write.job_name, write.run_id) == (HIVE, "db.t", "")
    assert (write.phase, write.time_us, write.facts.engine) == ("whole", 100_005_000, "hive")
    assert write.facts.mentions == (Mention(T, written=True),)
    assert declared(write) == COPIED


@pytest.mark.parametrize("label", ["k", "_c1", "s.a", "looks.like.column"])
def test_a_selects_labels_are_not_tables(label):
    parsed = parse(hive_graph("select ...", f"db.s.a -> {label}", f"db.s.b ?> {label}", user="ada"))
    (read,) = parsed.reports
    assert (parsed.no_lineage, read.job_name, read.facts.declared) == ("select", "ada", None)
    assert read.facts.mentions == (Mention(Dataset(HIVE, "db.s"), True, columns_read=("a", "b")),)


def test_without_text_the_vertices_tell_a_select_from_a_write():
    assert report(hive_graph(None, "db.s.a -> s.a")).job_name == "select"
    assert declared(report(hive_graph(None, COPY))) == COPIED


def test_statistics_edges_add_no_link_and_no_table():
    assert declared(report(hive_graph("insert into t ...", COPY, COPY, "db.s.b -> year"))) == COPIED


@pytest.mark.parametrize("sources", ["", "_dummy_database._dummy_table.x"])
def test_a_target_with_no_sources_declares_nothing(sources):
    facts = report(
        hive_graph("insert overwrite table t select * from tmp", f"{sources} -> db.t.x")
    ).facts
    assert (facts.declared, facts.mentions) == (None, (Mention(T, written=True),))


@pytest.mark.parametrize(
    "query",
    ["insert into t select 1", "create view t as select 1", "from s insert into t ..."],
)
def test_a_write_with_empty_lineage_is_counted_apart(query):
    parsed = parse(hive_graph(query))
    assert parsed.no_lineage == "empty write"
    assert not any(each.facts.mentions for each in parsed.reports)


def test_a_multi_insert_takes_each_targets_sources_from_its_own_edges():
    query = "from s, r insert overwrite table t select a insert into u select a, b where c"
    reports = parse(hive_graph(query, "db.s.a -> db.t.x db.u.x", "db.r.c ?> db.u.x")).reports
    assert declared(*reports) == COPIED | {
        "db.u": {"db.r": [("c", "", "indirect")], "db.s": [("a", "x", "direct")]}
    }
    assert [one.job_name.partition("#")[:2] for one in reports] == [("db.t", ""), ("db.u", "#")]


def test_a_predicate_is_one_link_to_the_whole_table():
    write = report(hive_graph("insert into t ...", "db.r.c ?> db.t.x db.t.y"))
    assert declared(write) == {"db.t": {"db.r": [("c", "", "indirect")]}}


def test_a_table_used_with_no_column_is_a_source():
    assert declared(report(hive_graph("insert into t ...", "*db.s -> db.t.n"))) == {
        "db.t": {"db.s": []}
    }


def test_a_ctas_target_is_folded_to_lower_case():
    write = report(hive_graph("CREATE TABLE Db.T AS SELECT a X FROM s", "db.s.a -> Db.T.X"))
    assert (write.job_name, declared(write)) == ("db.t", COPIED)


def test_a_write_to_a_directory_is_a_select():
    query = "INSERT OVERWRITE DIRECTORY '/out/a.b.c' SELECT a FROM s"
    assert parse(hive_graph(query, "db.s.a -> a")).no_lineage == "select"


@pytest.mark.parametrize(
    "query",
    [
        "CREATE EXTERNAL TABLE db.t STORED AS ORC AS SELECT a FROM s",
        "create or replace view `db`.`t` as select a from s",
        "-- it's nightly\nalter /* ' */ view t as select a from s",
        "INSERT\n  OVERWRITE TABLE t SELECT rank() over (partition by a) FROM s",
        "insert overwrite table t (select a from s)",
        "with c as (select 'insert into t' a) insert overwrite table db . t select * from c",
        "insert overwrite table t /* partition (d=1) */ select 'it\\'s' from s",
        "from s insert overwrite table t select a insert into other.t partition (d=1) select a",
    ],
)
def test_a_statement_that_replaces_the_table_is_named_by_it(query):
    assert report(hive_graph(query, COPY)).job_name == "db.t"


@pytest.mark.parametrize(
    "query",
    [
        "insert into t select a from s",
        "insert overwrite table t partition (d) select a, d from s",
        "insert overwrite table t partition(d=date_sub(now(), 1)) select a from s",
        "insert overwrite t (x) partition (d=1) select a from s",
        "create table if not exists t as select a from s",
        "-- insert overwrite table t\ninsert into t select a from s",
        "/* create table t */ merge into t using s on a = x",
        "update t set x = ' insert overwrite table t '",
        "update t set ` insert overwrite table t ` = 1",
        "from s insert overwrite table t select a insert into t select a",
        "insert overwrite table t2 select a from s",
        "insert overwrite table t select 'never closed",
        "",
    ],
)
def test_any_other_statement_adds(query):
    assert re.fullmatch(r"db\.t#[0-9a-f]{12}", report(hive_graph(query, COPY)).job_name)


def test_a_record_with_no_time_adds():
    write = report(hive_graph("create table t as select a from s", COPY, timestamp=None))
    assert (write.time_us, write.job_name[:5]) == (None, "db.t#")


def test_reruns_with_other_literals_are_one_job_and_other_statements_are_not():
    parser = Parser(HIVE, Limits())

    def insert(day, edge):
        record = hive_graph(f"insert into t select a from s where d = {day}", edge, timestamp=day)
        record["edges"][0]["expression"] = f"d = {day}"
        return parser.parse(encode(record)).reports[0]

    first, rerun, other = insert(1, COPY), insert(2, COPY), insert(3, "db.s.b -> db.t.x")
    assert first.job_name == rerun.job_name != other.job_name
    assert first.facts is rerun.facts


@pytest.mark.parametrize(
    ("clause", "values"),
    [
        ("(Day='Mar, 1)', `h` = 07)", [(("day", "Mar, 1)"), ("h", "07"))]),
        (
            "(day = DATE '2026-03-01', h)",
            [(("@dynamic", ""), ("day", "2026-03-01")), (("day", "2026-03-01"),)],
        ),
        ("(day)", [(("@dynamic", ""),)]),
    ],
)
def test_static_partition_values_come_from_the_text(clause, values):
    write = report(hive_graph(f"insert overwrite table t partition {clause} select 'x'", COPY))
    assert write.partitions == tuple(Partition(T, each) for each in values)


@pytest.mark.parametrize("target", ["x", "db.t.x"])
def test_impala_names_a_targets_table_in_its_metadata(target):
    tables = {target: "db.t", "db.s.a.f1": "db.s"}
    write = report(
        impala_graph("insert overwrite t select 1", f"db.s.a.f1 -> {target}", tables=tables)
    )
    assert declared(write) == {"db.t": {"db.s": [("a.f1", "x", "direct")]}}
    assert (write.job_name, write.run_id, write.time_us) == ("db.t", "a1:b2", 107_000_000)
    assert write.facts.engine == "impala"


def test_impalas_dotted_labels_are_not_tables():
    record = impala_graph(None, "db.s.a -> sum(a.x)+sum(b.y)", tables={"db.s.a": "db.s"})
    assert parse(record).no_lineage == "select"


def test_impalas_update_links_a_column_to_itself():
    record = impala_graph("update t set x = x + 1", "db.t.x -> db.t.x", tables={"db.t.x": "db.t"})
    assert declared(report(record)) == {"db.t": {"db.t": [("x", "x", "direct")]}}


def test_impalas_plain_create_table_is_no_write():
    record = impala_graph("create table t (x int)", tables={}, operationType="CREATETABLE")
    assert parse(record) == Parsed((), "no datasets")


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"vertices": []}, "`$.edges[0].targets`"),
        ({"edges": [{"sources": [], "targets": [], "edgeType": "?"}]}, "`$.edges[0].edgeType`"),
        ({"vertices": [{"id": 2**64, "vertexId": "a"}]}, "`$.vertices[0].id`"),
        ({"timestamp": 10**14}, "`$.timestamp`"),
        ({"duration": "long"}, "`$.duration`"),
    ],
)
def test_a_fault_is_named_by_its_field(change, place):
    assert rejection(hive_graph("insert into t ...", COPY) | change).endswith(place)


def test_the_captured_log_gives_the_tables_of_its_script():
    reports = [one for record in captured("hive.log.gz") for one in parse(record).reports]
    assert {
        (source, target)
        for one in reports
        for target, sources in declared(one).items()
        for source in sources
    } == {
        ("shop.raw_orders", "shop.orders"),
        ("shop.orders", "mart.revenue"),
        ("shop.customers", "mart.revenue"),
        ("shop.orders", "mart.paid_orders"),
        ("shop.orders", "mart.big_orders"),  # through a view
        ("shop.orders", "mart.paid_ids"),
        ("shop.orders", "mart.void_ids"),
        ("shop.orders", "mart.tmp_spend"),
        ("shop.customers", "mart.top_customers"),  # Hive leaves out the temporary table
        ("shop.raw_orders", "mart.order_tags"),
        ("shop.orders", "mart.order_count"),
        ("shop.raw_orders", "mart.paid_ids"),
    }


@pytest.mark.parametrize("call", ["compute_stats(b, 'hll')", "ndv_compute_bit_vector(b)"])
@pytest.mark.parametrize("is_typed", [False, True])
def test_a_statistics_edge_is_a_link_only_if_the_statement_asks_for_it(call, is_typed):
    query = f"insert into t select {call if is_typed else 'a'} from s"
    record = hive_graph(query, COPY, "db.s.b -> db.t.x")
    record["edges"][1]["expression"] = call
    assert len(declared(report(record))["db.t"]["db.s"]) == 1 + is_typed


@pytest.mark.parametrize("gathers", [False, True])
def test_a_second_aggregate_into_a_column_is_no_link_beside_statistics(gathers):
    record = hive_graph("insert into t select max(a) from s", COPY, *["db.s.b -> db.t.x"] * 2)
    calls = ("max(a)", "max(length(b))", "compute_bit_vector_hll(b)" if gathers else "min(b)")
    for edge, call in zip(record["edges"], calls, strict=True):
        edge["expression"] = call
    assert len(declared(report(record))["db.t"]["db.s"]) == 2 - gathers


@pytest.mark.parametrize(("source", "note"), [("db.s", None), ("s", "empty write")])
def test_the_text_of_an_empty_write_gives_no_table_whose_database_is_unknown(source, note):
    record = impala_graph(f"insert into db.t select a from {source}", tables={})
    assert parse(record).no_lineage == note
