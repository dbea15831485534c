"""Finding a dataset, a column or a job by part of its name."""

import gzip
import json
from pathlib import Path

import pytest

from streamproc.queries import search
from tests.queries.test_audit import copies, run_sql, unlinked
from tests.support.events import raw_dataset, run_event
from tests.support.serving import request, serving


def table(name, *columns, **facets):
    fields = [each if isinstance(each, dict) else {"name": each} for each in columns]
    output = raw_dataset(name, schema={"fields": fields}, **facets)
    return run_event([raw_dataset("source")], [output], job="load")


def found(folder, *arguments):
    matches = folder.json("search", *arguments)["matches"]
    return [".".join(filter(None, (each["name"], each["column"]))) for each in matches]


def test_all_matches_are_ranked_and_a_cut_is_said(folder):
    reports = [raw_dataset(f"wh.a.orders_report_{n:03}") for n in range(486)]
    folder.run(run_event(reports, [], job="read"), table("wh.core.orders", "amount"))
    answer = folder.json("search", "orders", "--limit", "2")
    assert [each["name"] for each in answer["matches"]] == ["wh.core.orders", reports[0]["name"]]
    assert (answer["totals"]["dataset"], answer["totals"]["column"]) == (487, 0)
    assert (answer["cut"], answer["complete"]) == (["dataset"], False)
    assert "about 487 datasets" in folder("search", "orders", "--format", "csv").stderr


def test_a_table_with_the_word_comes_before_columns_that_only_contain_it(folder):
    folder.run(table("dim_customers", "id"), table("t", "a_customer", "customer_key", "customer"))
    expected = ["t.customer", "dim_customers", "t.customer_key", "t.a_customer"]
    assert found(folder, "customer") == expected


def test_the_best_job_is_found_behind_many_that_sort_before_it(folder, monkeypatch):
    monkeypatch.setattr(search, "_MAX_JOBS", 3)
    names = ["a_café_1", "a_café_2", "a_café_3", "a_café_4", "dag.café"]
    folder.run(*(run_event([raw_dataset("t")], [], job=name, run=name) for name in names))
    answer = folder.json("search", "cafe", "--limit", "1")
    assert [(each["kind"], each["name"]) for each in answer["matches"]] == [("job", "dag.café")]
    assert answer["cut"] == ["job"]


def test_columns_fields_paths_and_accents_are_found_and_nothing_is_invented(folder):
    symlinks = {"identifiers": [{"namespace": "hive://m", "name": "db.visits", "type": "TABLE"}]}
    path = raw_dataset("/lake/v2", symlinks=symlinks) | {"namespace": "s3://bucket"}
    folder.run(
        table("sales.orders", "amount", {"name": "buyer", "fields": [{"name": "zip"}]}),
        table("sales.café", "prénom"),
        run_event([raw_dataset("source")], [path], job="visit"),
    )
    expected = {
        "orders.amount": ["sales.orders.amount"],
        "orders amount": ["sales.orders.amount"],
        "ZIP": ["sales.orders.buyer.zip"],
        "cafe": ["sales.café"],
        "prenom": ["sales.café.prénom"],
        "s3://bucket/lake/v2": ["db.visits"],
        "lake/v": ["db.visits"],
        "sales.orders.nonsense": [],
    }
    assert {text: found(folder, text) for text in expected} == expected


def test_a_dropped_table_is_marked_and_a_lost_column_is_gone(folder):
    run_sql(
        folder,
        """create table a (kept int, lost int); create table gone as select kept from a;
        create view wide as select * from a""",
    )
    (file := folder.path / "later.sql").write_text("drop table gone")
    folder("run", file)
    assert [
        each["dropped"] for each in folder.json("search", "gone", "--kind", "dataset")["matches"]
    ] == [True]
    assert len(found(folder, "wide.kept")) == 1
    old, new = table("t", "x1", "x2"), table("t", "x1")
    folder.run(old | {"eventTime": "2020-01-01T00:00:00Z"}, new)
    assert found(folder, "t.x") == ["t.x1"]


@pytest.mark.parametrize("command", ["upstream", "downstream", "describe", "health"])
def test_a_table_with_no_edges_is_a_dataset(folder, command):
    run_sql(folder, "create table db.seed (id int)")
    done = folder(command, "seed")
    assert "db.seed" in done.stdout and "no dataset" not in done.output
    assert done.exit_code == 0 or command == "health"


def test_a_dbt_source_that_nothing_reads_is_found_by_its_documented_column(folder):
    packed = Path(__file__).parents[1] / "fixtures/shop/dbt-artifacts/manifest.json.gz"
    manifest = json.loads(gzip.decompress(packed.read_bytes()))
    manifest["sources"]["source.shop.crm.leads"] = {
        "unique_id": "source.shop.crm.leads",
        "resource_type": "source",
        "database": "shop",
        "schema": "crm",
        "name": "leads",
        "identifier": "leads",
        "relation_name": "shop.crm.leads",
        "columns": {"phone": {"name": "phone"}},
    }
    (file := folder.path / "manifest.json").write_text(json.dumps(manifest))
    assert folder("run", file, "--namespace", "postgres://warehouse:5432").exit_code == 0
    assert found(folder, "phone") == ["shop.crm.leads.phone"]
    (row,) = folder.json("audit", "--column", "phone", exit_code=3)["columns"]
    assert row["dataset"]["name"] == "shop.crm.leads"


def test_the_list_of_datasets_has_those_with_no_edges_and_takes_a_prefix(folder):
    run_sql(folder, "create table db.seed (id int); create table other.seed (id int)")
    with serving(folder.path) as server:
        _, _, body = request(server.port, "GET", "/api/v1/datasets?prefix=DB.s")
    assert [each["name"] for each in json.loads(body)["datasets"]] == ["db.seed"]


def test_a_suffix_starts_at_a_dot_or_a_slash_and_an_exact_name_wins(folder):
    names = "a.x.orders", "b.x.orders", "a.users", "users", "a.old_items", "/lake/items"
    folder.run(*(unlinked(name, "sink") for name in names))

    def resolved(text):
        return folder.check(text)["findings"][0]["dataset"]["name"]

    assert [resolved(each) for each in ("users", "items")] == ["users", "/lake/items"]
    done = folder("downstream", "x.orders")
    assert done.exit_code == 2
    assert done.stderr.endswith("Choose one:\n  a.x.orders\n  b.x.orders\n")
    assert "such as a.x.orders, b.x.orders" in folder("check", "orders").stdout


def test_check_takes_no_suffix_where_another_table_may_be_meant(folder):
    folder.configure('[naming]\nignore = ["scratch"]')
    folder.run(
        copies("wh.orders.amount", "x orders.amount"),
        copies("wh.users.email", "x app/users.email"),
        unlinked("scratch", "wh.scratch"),
    )
    exact = folder.check("orders.amount")["findings"][0]
    assert (exact["dataset"]["name"], exact["verdict"]) == ("orders", "breaks")
    assert "a table or a column" in folder.check("users.email")["findings"][0]["reasons"][0]
    assert folder.check("scratch")["findings"][0]["dataset"]["name"] == "scratch"
