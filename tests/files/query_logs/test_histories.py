"""The exports here follow each system's documented columns. None came from a real one."""

import json

import pytest

from streamproc.files.query_logs.times import TimeReader
from tests.support.commands import streamproc
from tests.support.query_logs import START, as_csv, at, edges, records, tables

STEPS = [
    ("1", "create temporary table t as\nselect x from c.s.a where y = 'é, \"q\"'", True),
    ("2", "create temporary table t as select x from c.s.other", True),
    ("1", "insert into c.s.b (x) select x from t", True),
    ("2", "insert into c.s.never (x) select x from t", False),
]


def snowflake(number, session, text, ok):
    return {
        "QUERY_ID": f"q{number}",
        "QUERY_TEXT": text,
        "DATABASE_NAME": "C",
        "SCHEMA_NAME": "S",
        "SESSION_ID": session,
        "USER_NAME": "ETL",
        "EXECUTION_STATUS": "SUCCESS" if ok else "FAIL",
        "START_TIME": f"{at(number)} +0000",
    }


def databricks(number, session, text, ok):
    return {
        "statement_id": f"q{number}",
        "session_id": session,
        "execution_status": "FINISHED" if ok else "FAILED",
        "executed_by": "etl",
        "statement_text": text.replace("temporary table", "temporary view"),
        "start_time": at(number).replace(" ", "T") + "Z",
    }


def bigquery(number, session, text, ok):
    return {
        "creation_time": f"{at(number)} UTC",
        "project_id": "c",
        "user_email": "etl",
        "job_id": f"q{number}",
        "state": "DONE",
        "query": text,
        "error_result.reason": None if ok else "invalidQuery",
        "parent_job_id": f"script{session}",
    }


FORMS = {
    "csv": as_csv,
    "newest first": lambda rows: as_csv(rows[::-1]),
    "other case and order": lambda rows: as_csv(
        [{key.swapcase(): row[key] for key in reversed(row)} for row in rows]
    ),
    "spreadsheet": lambda rows: "\ufeffsep=;\nMarch\n\n" + as_csv(rows, delimiter=";") + ";;;\n",
    "joined": lambda rows: as_csv(rows[1:]) + as_csv(rows[:3]),
    "array": lambda rows: json.dumps(rows, indent=2),
    "lines": lambda rows: "\n".join(map(json.dumps, rows)),
}


@pytest.fixture
def export(tmp_path):
    def write(text):
        (tmp_path / "export").write_bytes(text.encode())
        return tmp_path / "export"

    return write


def rows_of(system, *texts):
    return [system(number, "1", text, True) for number, text in enumerate(texts)]


@pytest.mark.parametrize("system", [snowflake, databricks, bigquery])
def test_sessions_are_traced_apart_in_every_form(system, export):
    rows = [system(number, *step) for number, step in enumerate(STEPS)]
    assert tables(export(as_csv(rows))) == {"a>b"}
    found = {
        name: [record | {"lines": None} for record in records(export(form(rows)))]
        for name, form in FORMS.items()
    }
    assert found == dict.fromkeys(FORMS, found["csv"])
    assert [record.get("failed") for record in found["csv"]] == [None, True]


def test_equal_times_in_a_newest_first_export_keep_their_order(export):
    rows = [snowflake(number, *step) | {"START_TIME": at(0)} for number, step in enumerate(STEPS)]
    rows[-1]["START_TIME"] = at(60)
    assert tables(export(as_csv(rows[::-1]))) == {"a>b"}


def test_a_change_of_schema_within_a_script(export):
    rows = rows_of(
        snowflake,
        "create temp table c.w.t as select x from a",
        "insert into b (x) select x from c.w.t",
    )
    rows[1]["SCHEMA_NAME"] = "MART"
    assert set(edges(export(as_csv(rows)))) == {("C.S.A", "C.MART.B")}


def test_databricks_remembers_use(export):
    rows = rows_of(databricks, "use catalog c", "use s", "create table b as select x from a")
    assert set(edges(export(as_csv(rows)))) == {("c.s.a", "c.s.b")}


def test_bigquery_destinations_and_scripts(export):
    def job(number, text, dataset=None, **more):
        table = dataset and {"project_id": "c", "dataset_id": dataset, "table_id": "b$20250314"}
        row = bigquery(number, "", text, True) | {"parent_job_id": None}
        return row | {"destination_table": table, "statement_type": "SELECT"} | more

    child = "insert into s.e (x) select x from s.d"
    script = f"if true then {child}; else insert into s.never (x) select x from s.d; end if"
    rows = [
        job(0, "select x from s.a", "s"),
        job(1, "select x from s.only_read", "_8f3e"),
        job(2, script, statement_type="SCRIPT"),
        job(3, child, "s", statement_type="INSERT", parent_job_id="q2"),
        job(4, None, "s", job_type="LOAD"),
        job(5, "select x from s.broken", "s", error_result={"reason": "invalidQuery"}),
    ]
    expected = {("c.s.a", "c.s.b"), ("c.s.d", "c.s.e")}
    assert set(edges(export(json.dumps(rows)))) == expected
    as_text = [{k: json.dumps(v) if isinstance(v, dict) else v for k, v in r.items()} for r in rows]
    assert set(edges(export(as_csv(as_text)))) == expected


def test_runs_of_dbt_models_without_sessions(export):
    def model(name, source):
        comment = f'/* {{"app": "dbt", "node_id": "model.shop.{name}"}} */ '
        return [
            f"{comment}create or replace table s.{name}__dbt_tmp as select x from s.{source}",
            f"{comment}insert into s.{name} (x) select x from s.{name}__dbt_tmp",
        ]

    first = [text for pair in zip(model("b", "old"), model("d", "c"), strict=True) for text in pair]
    rows = [row | {"parent_job_id": ""} for row in rows_of(bigquery, *first, *model("b", "a"))]
    found = edges(export(as_csv(rows)))
    jobs = {names: [job["name"] for job in edge["jobs"]] for names, edge in found.items()}
    assert jobs == {("c.s.a", "c.s.b"): ["shop.b"], ("c.s.c", "c.s.d"): ["shop.d"]}


def test_the_statements_of_a_dbt_script_belong_to_its_node(export):
    comment = '/* {"app": "dbt", "node_id": "model.shop.b"} */ '
    merge = "insert into s.b (x) select x from s.b__dbt_tmp"
    texts = (
        f"{comment}create table s.b__dbt_tmp as select x from s.a",
        f"{comment}{merge};",
        merge,
    )
    rows = rows_of(bigquery, *texts)
    for row, parent in zip(rows, ("", "", "q1"), strict=True):
        row["parent_job_id"] = parent
    path = export(as_csv(rows))
    assert [(record["job"], len(record["lines"])) for record in records(path)] == [("shop.b", 2)]
    assert tables(path) == {"a>b"}


def test_session_ids_that_a_spreadsheet_rounded_are_not_believed(export):
    texts = [
        f'{text.format(name)} /* {{"node_id": "model.shop.{name}"}} */'
        for text in (
            "create temp table t{} as select x from a",
            "insert into {0} select x from t{0}",
        )
        for name in "bc"
    ]
    path = export(
        as_csv([row | {"SESSION_ID": "1.23457E+15"} for row in rows_of(snowflake, *texts)])
    )
    assert tables(path) == {"a>b", "a>c"}
    assert "rounded the session ids" in streamproc("run", str(path)).stderr


def test_trino(export):
    states = {"b": "FINISHED", "failed": "FAILED", "unfinished": "QUEUED"}
    rows, events = [], []
    for table, state in states.items():
        text = f"create table c.s.{table} as select x from c.s.a"
        rows.append({"query_id": table, "state": state, "query": text, "created": f"{at(0)} UTC"})
        metadata = {"queryId": table, "query": text.replace("c.s.", ""), "queryState": state}
        context = {"user": "etl", "catalog": "c", "schema": "s"}
        events.append({"metadata": metadata, "context": context, "createTime": START.timestamp()})
    for text in (as_csv(rows), FORMS["lines"](events)):
        assert set(edges(export(text))) == {("c.s.a", "c.s.b")}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"QUERY_TEXT": "insert into b select x from a".ljust(100_000)}, "cut off at 100,000"),
        ({"QUERY_TEXT": "insert into b select x from a".ljust(32_767)}, "cut off at 32,767"),
        ({"QUERY_TEXT": ""}, "empty or hidden"),
        ({"START_TIME": "51:38.9"}, '"51:38.9" is not a time'),
    ],
)
def test_a_bad_row_is_a_dead_letter_with_its_line(change, message, export):
    rows = rows_of(snowflake, "create table d as\nselect x from c", "select 1")
    rows[1] |= change
    result = streamproc("run", str(export(as_csv(rows))))
    assert "export:4" in result.stderr
    assert message in " ".join(result.stderr.split())
    assert result.stdout.count('"op"') == 1


def test_an_ambiguous_date_is_not_guessed(export):
    rows = [rows_of(snowflake, "select x from a")[0] | {"START_TIME": "01/02/2025 10:00"}]
    result = streamproc("run", str(export(as_csv(rows))))
    assert result.exit_code != 0
    assert 'line 2: "01/02/2025 10:00" could have the day or the month first' in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        *("2025-03-14 03:00:00.000 -0700", "2025-03-14T10:00:00Z", "2025-03-14 10:00:00 UTC"),
        *("2025-03-14 11:00:00.000 Europe/Berlin", "1.7419464E9", "1741946400000000"),
        *("3/14/25 10:00 AM", "14/03/2025 10:00", "14.03.2025 10:00:00", "45730.4166666667"),
        *("14 Mar 2025 10:00:00", "March 14, 2025, 10:00:00\u202fAM"),
    ],
)
def test_times(text):
    assert TimeReader().read(text) == START.timestamp() * 1000
