"""From the text of a script to its statements, names and schemas."""

import logging
import re
from pathlib import Path

import pytest
from msgspec import msgpack

from streamproc.formats.sql import parsing, scripts, tracing
from streamproc.formats.sql.dialects import DIALECTS
from streamproc.model.datasets import Dataset
from streamproc.model.schemas import Column
from streamproc.naming.canonical import normalize
from tests.support.sql_scripts import lineage, read, script_reader

CASES = [
    re.fullmatch(r"(\w+): (.*)\n=> ?(.*?)\n?", case, re.DOTALL).groups()
    for case in Path(__file__).with_name("scripts.txt").read_text().split("\n\n")[1:]
]


@pytest.fixture
def parsed(monkeypatch):
    """The texts that reach sqlglot."""
    texts, parse = [], parsing._parse
    monkeypatch.setattr(parsing, "_parse", lambda *given: texts.append(given[0]) or parse(*given))
    return texts


def test_each_script_has_its_lineage_whatever_was_read_before():
    reader = script_reader()
    found = [(sql, lineage(read(sql, dialect, reader))) for dialect, sql, _ in CASES * 2]
    assert found == [(sql, expected) for _, sql, expected in CASES * 2]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_reads_an_insert(dialect):
    assert lineage(read("INSERT INTO t (x) SELECT a FROM s", dialect)) == "t: s.a>x"


@pytest.mark.parametrize(
    ("dialect", "namespace", "defaults", "sql", "name"),
    [
        ("postgres", "postgres://h", "Shop", "drop table Orders", "Shop.public.orders"),
        ("postgres", "postgres://h", "shop/s", 'drop table "Or.ders"', 'shop.s."Or.ders"'),
        ("postgres", "postgresql://h/shop", "", "drop table s.t", "shop.s.t"),
        ("postgres", "postgresql://h/shop", "", "drop table t", "shop.public.t"),
        ("postgres", "postgres://h", "d", 'set search_path = "$user", S; drop table t', "d.s.t"),
        ("snowflake", "snowflake://a", "d/s", "drop table t", "D.S.T"),
        ("snowflake", "snowflake://a", "d/s", 'drop table "t"', 'D.S."t"'),
        ("snowflake", "snowflake://a", "d/s", "drop table e..t", "E.PUBLIC.T"),
        ("snowflake", "snowflake://a", "d/s", 'use schema "e"; drop table t', 'D."e".T'),
        ("ansi", "snowflake://a", "d/s", "drop table t", "D.S.T"),
        ("bigquery", "bigquery", "p-1/Ds", "drop table Orders", "p-1.Ds.Orders"),
        ("bigquery", "bigquery", "p-1", "drop table `q-2.Ds.T`", "q-2.Ds.T"),
        ("tsql", "sqlserver://h", "Shop", "use [My Db]; drop table [Orders]", "my db.dbo.orders"),
        ("mysql", "mysql://h", "Shop", "drop table `Orders`", "Shop.Orders"),
        ("mysql", "mysql://h", "shop", "use other; drop table t", "other.t"),
        ("hive", "hive://h", "", "drop table T", "default.t"),
        ("spark", "hive://h", "d", "drop table spark_catalog.e.t", "e.t"),
        ("databricks", "unitycatalog://h", "c", "use e; drop table `T`", "c.e.t"),
        ("trino", "trino://h", "c/s", 'drop table "T"', "c.s.t"),
        ("oracle", "oracle://h", "ORCL/HR", "drop table t", "ORCL.HR.T"),
        ("ansi", "db", "", "drop table T", "t"),
    ],
)
def test_a_table_has_the_name_that_producers_give_it(dialect, namespace, defaults, sql, name):
    database, _, schema = defaults.partition("/")
    script = read(sql, dialect, namespace=namespace, database=database, schema=schema)
    assert script.dropped == (normalize(namespace, name),)


def test_a_later_schema_of_the_search_path_may_be_the_one_that_was_read():
    script = read("set search_path to a, b; select x from t", "postgres")
    assert script.maybe_read == (Dataset("db", "b.t"),)


def test_a_target_is_defined_by_the_last_query():
    script = read("select 1 from p; select a from s", "postgres", target="d.n")
    assert lineage(script) == "d.n: s.a>a; read: p"
    assert script.statements[-1].effect == "defines"


def test_a_schema_has_its_partition_columns_and_is_named_as_the_table_ends():
    sql = "create table w (a int) partitioned by (dt string); alter table w rename to n"
    (schema,) = read(sql, "hive").schemas
    assert schema.dataset.name == "default.n"
    assert schema.columns == (Column("a", "int"), Column("dt", "string"))


@pytest.mark.parametrize(
    ("dialect", "change", "expected"),
    [
        ("postgres", "add c int, drop column y, rename x to w", [("", "c"), ("y", ""), ("x", "w")]),
        ("hive", "add columns (c int, d int)", [("", "c"), ("", "d")]),
        ("mysql", "change x w int, add index i (k)", [("x", "w")]),
        ("snowflake", "drop column x, y", [("X", ""), ("Y", "")]),
    ],
)
def test_alter_table_changes_the_schema(dialect, change, expected):
    schemas = read(f"alter table t {change}", dialect).schemas
    assert [each for schema in schemas for each in schema.changes] == expected


def test_dynamic_partitions_come_last_wherever_the_schema_has_them():
    sql = "insert into t partition (x) select a, b, k from s"
    assert lineage(read(sql, "hive")) == "t: s.a>y s.b>k s.k>x"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            "select a from s where b = 'x' and k > 1",
            "select a\nfrom s where b = '' and k > -2.5 -- c",
        ),
        ("select a from s where k in (1)", "select a from s where k in (2, 'x', null) /* c */"),
        ("insert into t values (1, 'a')", "insert into t values (2, 'b'), (3, null)"),
        ("select a from s order by 1 limit 5", "select a from s order by 1 limit 7"),
        (
            "create temp table w1001 as table s; insert into t select w1001.a from w1001",
            "create temp table w1002 as table s; insert into t select w1002.a from w1002",
        ),
    ],
)
def test_scripts_that_differ_in_literals_are_equal_and_parsed_once(parsed, one, other):
    reader = script_reader()
    first = read(one, "postgres", reader)
    parsed.clear()
    assert read(other, "postgres", reader) == first and not parsed
    assert read(other, "postgres") == first


@pytest.mark.parametrize(
    ("dialect", "template"),
    [
        ("postgres", "insert into t select a, b from s order by {}"),
        ("postgres", "insert into t select distinct on ({}) a, b from s"),
        ("postgres", "copy t from '/in/f{}'"),
        ("postgres", "set search_path = 'a{}'; select a from s"),
        ("postgres", "create table n_202{} as select a from s"),
        ("hive", "insert into p partition (dt = '{}') select a from s"),
        ("hive", "insert into p partition (dt = {}) select a from s"),
        ("hive", "create external table n (c int) location '/in/f{}'"),
        ("mysql", "create table n as select a 'c{}' from s"),
        ("duckdb", "select a from read_csv('f{}.csv')"),
        ("snowflake", "select a from identifier('s{}')"),
        ("bigquery", "select a from p-{}.d.s"),
    ],
)
def test_literals_that_matter_are_not_taken_from_the_cache(dialect, template):
    reader = script_reader()
    one, two = (read(template.format(number), dialect, reader) for number in (1, 2))
    assert one != two and two == read(template.format(2), dialect)


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("postgres", "create table n as select 'SECRET', a || 'SECRET' from s where b = 'SECRET'"),
        ("postgres", "select 'SECRET' from from"),
        ("postgres", "select 'SECRET"),
        ("postgres", "call p('SECRET'); create user u password 'SECRET'"),
        ("postgres", "create aggregate SECRET; create policy y on s using (a = 'SECRET')"),
        ("postgres", "copy t from program 'curl -u SECRET'"),
        ("redshift", "copy t from 's3://k:SECRET/*x@bucket/in?token=SECRET' credentials 'SECRET'"),
        ("snowflake", "copy into t from 'azure://a.b/c?sig=SECRET' credentials = (t = 'SECRET')"),
        ("mysql", "create table n (e enum('SECRET') default 'SECRET' comment 'SECRET')"),
        ("spark", "create table n as select * from s pivot (sum(a) for b in ('SECRET'))"),
    ],
)
def test_no_literal_is_kept_or_logged(caplog, dialect, sql):
    caplog.set_level(logging.DEBUG)
    assert b"secret" not in msgpack.encode(read(sql, dialect)).lower() and not caplog.records


def test_a_long_list_of_rows_is_parsed_as_one_row(parsed):
    rows = ", ".join(f"({number}, 'x')" for number in range(50_000))
    assert lineage(read(f"insert into t values {rows}", "postgres")) == "t:"
    assert len(parsed[0]) < 100


def test_the_deepest_statement_that_is_allowed_is_read():
    sql = "select a from s"
    for _ in range(parsing.MAX_DEPTH):
        sql = f"select a from ({sql}) q"
    (statement,) = read(sql, "postgres").statements
    assert statement.sources == (Dataset("db", "public.s"),)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select " + "(" * 101 + "a" + ")" * 101, "over 100 levels"),
        ("select " + "a, " * 90_000 + "b from s", "over 250,000 characters"),
        ("select " + "not " * 20_000 + "a", "nested too deeply"),
        ("select " + "struct(" * 40 + "a" + ")" * 40, "takes too long"),
    ],
    ids=["depth", "size", "depth with no brackets", "backtracking"],
)
def test_a_statement_over_a_limit_is_refused_and_the_next_is_read(sql, message):
    script = read(f"{sql};\ndrop table t", "postgres")
    assert lineage(script) == "-t; !1" and message in script.problems[0].message


def test_a_script_over_a_limit_says_where_reading_stopped(monkeypatch):
    monkeypatch.setattr(scripts, "MAX_STATEMENTS", 2)
    assert lineage(read("drop table a;\ndrop table b;\ndrop table c", "ansi")) == "-a; -b; !3"


def test_a_chain_of_temporary_tables_is_traced_only_so_far(monkeypatch):
    monkeypatch.setattr(tracing, "_MAX_RELATIONS", 100)
    link = "create temp table w{1} as select a from w{0}; insert into t select a from w{1};"
    script = read("".join(link.format(at, at + 1) for at in range(50)), "postgres")
    assert 5 < len(script.steps) < 50 and "too long to trace" in script.problems[0].message
