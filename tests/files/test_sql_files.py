"""Files of SQL, from the command line."""

import gzip
import json
import os
import shutil

import pytest

from tests.support.lineage_text import column_verdict, edges, links_into, table_edges


@pytest.fixture
def run(folder):
    """Write files to one folder, and read all that it then holds."""

    def run(files, *options, exit_code=0):
        for name, content in files.items():
            path = folder.path / "sql" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        done = folder("run", folder.path / "sql", *options)
        assert done.exit_code == exit_code, done.stderr
        return done

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_is_read_as_it_was_saved(run, folder, encoding):
    text = (
        "-- Größen\r\ncreate view b as\r\nselect größe from a;\r\ncreate view c as select * from b"
    )
    run({"views.SQL": text.encode(encoding)})
    assert links_into(folder, "c") == {"b.größe > größe"}


@pytest.mark.parametrize(
    ("dialect", "script"),
    [
        *((each, "{0}\nGO\n{1}\ngo 2\n") for each in ("ansi", "tsql")),
        *((each, "DELIMITER //\n{0}//\nDELIMITER ;\n{1};") for each in ("ansi", "mysql")),
        *((each, "DELIMITER $$\n{0} $$\n{1}$$\nDELIMITER ;") for each in ("ansi", "mysql")),
        *((each, "\\set ON_ERROR_STOP on\n{0};\n\\echo it's\n{1};") for each in ("ansi", "pg")),
    ],
)
def test_a_clients_own_lines_are_no_statements(run, folder, dialect, script):
    views = ("create view d.s.b as select x from d.s.a", "create view d.s.c as select x from d.s.b")
    run({"views.sql": script.format(*views)}, "--dialect", dialect)
    assert table_edges(folder) == {"d.s.a > d.s.b", "d.s.b > d.s.c"}


@pytest.mark.parametrize(
    "names",
    [
        ("2_a.sql", "10_b.sql"),
        ("V1__a.sql", "V1.1__b.sql"),
        ("V1__a.sql", "V1_1__b.sql"),
        ("V9__a.sql", "R__b.sql"),
        ("9_a/migration.sql", "10_b/migration.sql"),
    ],
)
def test_the_later_migration_wins_whichever_was_saved_last(run, folder, names):
    first, second = names
    run({second: "create or replace view v as select x from new"})
    os.utime(folder.path / "sql" / second, (1e9, 1e9))
    run({first: "create view v as select x from old"})
    assert table_edges(folder) == {"new > v"}
    assert run({}).stdout == ""


def test_what_undoes_a_migration_is_left_out(run, folder):
    undo = "create or replace view v as select x from old;"
    goose = f"-- +goose Up\ncreate view v as select x from new;\n-- +goose Down\n{undo}"
    run({"1_a.sql": goose, "2_b.down.sql": undo, "U3__c.sql": undo, "4_d/down.sql": undo})
    assert table_edges(folder) == {"new > v"}


def test_a_star_follows_a_table_that_a_later_file_defines(run, folder):
    run({"a.sql": "create view v as select * from t", "t.sql": "create table t (x int)"})
    run({"t.sql": "create table t (y int)"})
    assert links_into(folder, "v") == {"t.y > y"}


def test_an_edited_file_replaces_all_of_its_lineage(run, folder):
    run({"load.sql": "insert into b select x from a; insert into c select x from a"})
    run({"load.sql": "insert into b select x from z"})
    assert table_edges(folder) == {"z > b"}
    run({"load.sql": ""})
    assert table_edges(folder) == set()


def test_a_file_is_one_job_in_every_clone(folder):
    clone = folder.path / "one" / "warehouse"
    (clone / ".git").mkdir(parents=True)
    (clone / "load.sql").write_text("insert into b select x from a")
    other = shutil.copytree(clone, folder.path / "two" / "warehouse")
    (other / "load.sql").write_text("insert into b select x from z")
    folder("run", clone)
    folder("run", other / "load.sql")
    (edge,) = edges(folder)
    assert edge["source"]["name"] == "z"
    assert [job["name"] for job in edge["jobs"]] == ["warehouse/load.sql"]


def test_a_bare_select_is_a_read(run, folder):
    run({"t.sql": "create table t (x int, y int)", "report.sql": "select x from t"})
    assert table_edges(folder) == set()
    assert [column_verdict(folder, name) for name in ("t.x", "t.y")] == ["breaks", "safe"]


def test_a_broken_statement_names_its_file_and_line(run, folder):
    text = "insert into b select x from a;\n\n-- next\ninsert into c select (x from a;"
    done = run({"load.sql": text}, exit_code=3)
    assert "load.sql" in done.stderr and "line 4" in done.stderr
    assert table_edges(folder) == {"a > b"}


def test_dbt_templates_give_one_notice(run, folder):
    model = "select * from {{ ref('a') }}"
    done = run({"b.sql": model, "c.sql": model}, exit_code=3)
    assert done.stderr.count("dbt templates are skipped") == 1
    assert table_edges(folder) == set()


def test_sql_is_read_when_packed_or_piped(run, folder):
    run({"load.sql.gz": gzip.compress(b"insert into b select x from a")})
    assert folder("run", "-", input="-- nightly\ninsert into c select x from b").exit_code == 0
    assert table_edges(folder) == {"a > b", "b > c"}


def test_the_tail_of_a_log_that_begins_inside_a_query_is_still_a_log(folder):
    event = {
        "eventTime": "2026-01-01T00:00:00Z",
        "job": {"namespace": "etl", "name": "load"},
        "inputs": [{"namespace": "db", "name": "a"}],
        "outputs": [{"namespace": "db", "name": "b"}],
    }
    folder("run", "-", input=f"select x from y\n10:00:00 INFO lineage: {json.dumps(event)}\n")
    assert table_edges(folder) == {"a > b"}
