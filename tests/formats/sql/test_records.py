"""The SQL record: which JSON is one, its jobs, and what becomes of a bad statement."""

import json
import subprocess
import sys

import pytest

from streamproc.config.settings import Limits, Sql
from streamproc.formats.parser import Parser
from streamproc.model.datasets import Dataset
from streamproc.model.lanes import jobs_partition
from streamproc.model.reports import Partition
from streamproc.state.keys import text_key
from tests.support.answers import Folder
from tests.support.commands import streamproc, write_lines
from tests.support.driver import Pipeline
from tests.support.parsing import HIVE, encode, parse, rejection, report
from tests.support.paths import CAPTURED
from tests.support.serving import ONE, serving


def record(sql, day=1, **keys):
    return {"sql": sql, "dialect": "ansi", "namespace": "db", "time": f"2026-01-0{day}"} | keys


def edges_after(*records):
    pipeline = Pipeline()
    pipeline.send(*records)
    return sorted(f"{source}>{target}" for source, target in pipeline.pairs())


@pytest.mark.parametrize(
    ("dialect", "table"),
    [
        (None, Dataset("sql://default", "t")),
        ("PostgreSQL", Dataset("postgres://default", "public.t")),
        ("spark-sql", Dataset(HIVE, "default.t")),
    ],
)
def test_only_the_text_is_required(dialect, table):
    assert report({"sql": "drop table t", "dialect": dialect}).facts.mentions[0].dataset == table


def test_settings_apply_only_to_records_of_their_dialect():
    parser = Parser(HIVE, Limits(), Sql("postgres", "postgres://h", "shop"))
    names = [
        str(
            parser.parse(encode({"sql": "drop table t"} | keys))
            .reports[0]
            .facts.mentions[0]
            .dataset
        )
        for keys in ({}, {"dialect": "pg"}, {"dialect": "mysql"})
    ]
    assert names == ["postgres://h:5432 shop.public.t"] * 2 + ["mysql://default t"]


@pytest.mark.parametrize("time", ["2026-01-01T01:00:00+01:00", 1_767_225_600, 1_767_225_600_000])
def test_a_time_is_iso_8601_or_a_number(time):
    assert report(record("drop table t", time=time)).time_us == 1_767_225_600_000_000


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"time": "today"}, "at `$.time`"),
        ({"sql": 7}, "at `$.sql`"),
        ({"dialect": "cobol"}, "unknown dialect: the dialect is none of: ansi, "),
        ({}, "invalid SQL: line 3 of `$.sql`: the statement is not understood as ansi SQL"),
        ({"line": 10}, "invalid SQL: line 12: "),
        ({"lines": [[1, 7], [2, 40], [4, 90]]}, "invalid SQL: line 40: "),
    ],
)
def test_a_bad_record_names_its_place(keys, message):
    assert message in rejection(record("begin;\nselect a\nfrom s s2 s3") | keys)


@pytest.mark.parametrize(
    ("sql", "keys", "reason"),
    [
        ("select a from s", {}, "select"),
        ("vacuum s; select 1", {}, "no datasets"),
        ("insert into t values (1)", {}, "no sources"),
        ("selec a", {"failed": True}, "failed"),
    ],
)
def test_a_record_with_no_lineage_is_counted(sql, keys, reason):
    assert parse(record(sql, **keys)).no_lineage == reason


def test_a_write_has_its_partition():
    found = report(record("insert overwrite table p partition (dt = '1') select 1", dialect="hive"))
    table = Dataset("db", "default.p")
    assert (found.partitions, found.overwritten) == ((Partition(table, (("dt", "1"),)),), (table,))


@pytest.mark.parametrize("keys", [{}, {"job": "load"}])
def test_changes_add_up_and_a_replacement_takes_the_place_of_the_last(keys):
    inserts = [record(f"insert into t select a from s{day}", day, **keys) for day in (1, 2)]
    overwrites = [record(f"insert overwrite u select a from s{day}", day, **keys) for day in (2, 1)]
    assert edges_after(*inserts, *overwrites) == ["s1>t", "s2>t", "s2>u"]


def test_the_parts_of_a_job_are_in_its_lane_as_a_restore_expects():
    job = text_key("job", "db", "load")
    lanes = {jobs_partition(job + text_key(str(part)), 64) for part in range(9)}
    assert lanes == {jobs_partition(job, 64)}


def test_a_whole_job_replaces_its_earlier_statements():
    runs = [record(f"insert into t select a from s{d}", d, job="j", whole_job=True) for d in (1, 2)]
    assert edges_after(*runs) == ["s2>t"]


def test_a_failed_statement_makes_no_edge():
    assert edges_after(record("insert into t select a from s", failed=True)) == []


def test_rewriting_a_table_from_itself_keeps_its_sources():
    first = record("create table t as select a from s")
    assert "s>t" in edges_after(first, record("create or replace table t as select a from t", 2))


def test_dbt_s_stand_ins_are_no_datasets_even_in_separate_records():
    statements = (
        "create table x__dbt_tmp as select a from s",
        "alter table x rename to x__dbt_backup",
        "alter table x__dbt_tmp rename to x",
        "drop table if exists x__dbt_backup",
    )
    assert edges_after(*map(record, statements)) == ["s>x"]
    assert not any(parse(record(sql)).reports for sql in statements[1:])


def test_a_bad_statement_is_reported_and_its_tables_are_not_safe(tmp_path):
    folder = Folder(tmp_path)
    script = "create table s (a int, b int, c int);\ninsert into t (x) select a from s;\n"
    keys = {"dialect": "postgres", "database": "shop"}
    assert len(folder.run(record(script, **keys))) == 1
    before = folder.check("shop.public.s", "--column", "b")
    bad = record('insert into u (x) select c from s;\nselect b frm "s" s2', 2, **keys)
    done = folder("run", write_lines(tmp_path / "bad.jsonl", encode(bad)))
    assert done.exit_code != 0 and "line 2" in done.stderr
    assert json.loads(done.stdout)["target"]["name"] == "shop.public.u"
    after = folder.check("shop.public.s", "--column", "b")
    assert after["verdict"] == "unknown"
    assert "dead letter" in json.dumps(after) and "dead letter" not in json.dumps(before)


def test_a_log_s_own_sql_keys_are_no_records(tmp_path):
    query = "insert into {} select a from s".format
    file = write_lines(
        tmp_path / "mixed.log",
        b"2026-01-01 10:00:00 INFO ran " + encode({"sql": query("after_text")}),
        encode({"level": "info", "sql": query("logged"), "dialect": "mysql"}),
        encode({"sql": query("timed"), "duration_ms": 3}),
        encode({"sql": {"query": query("facet")}}),
        encode({"sql": query("bare")}),
        encode({"sql": query("extended"), "dialect": "ansi", "query_id": 3}),
    )
    done = streamproc("run", str(file))
    targets = {json.loads(line)["target"]["name"] for line in done.stdout.splitlines()}
    assert targets == {"bare", "extended"} and "dead letter" not in done.stderr


def test_a_script_over_http_is_stored_though_its_bad_statement_is_refused(tmp_path):
    with serving(tmp_path) as server:
        good = server.request("POST", ONE, encode(record("insert into t select a from s")))
        bad = server.request(
            "POST", ONE, encode(record("insert into u select a from s;\ncall p()"))
        )
        edges = streamproc("edges", "--state", str(server.state)).stdout.splitlines()
    assert (good[0], bad[0], len(edges)) == (200, 400, 2) and b"line 2" in bad[2]


def test_sqlglot_is_loaded_only_for_sql():
    program = (
        "import sys; from streamproc.cli import main;"
        "main(['--help'], standalone_mode=False); main(sys.argv[1:], standalone_mode=False);"
        "sys.exit('sqlglot' in sys.modules)"
    )
    command = [sys.executable, "-c", program, "run", str(CAPTURED / "flink.jsonl")]
    assert subprocess.run(command, capture_output=True).returncode == 0
