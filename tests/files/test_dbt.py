"""dbt's artifacts, from the command line. Each test edits those that the shop's build left."""

import gzip
import json
import shutil

import pytest

from streamproc.config.settings import Limits
from streamproc.files import read_paths
from streamproc.model.records import Record
from tests.support.lineage_text import column_verdict, edges, links_into, table_edges
from tests.support.paths import SHOP

EXPECTED = json.loads((SHOP / "expected.json").read_text())["dbt"]
EDGES = {" > ".join(edge) for edge in EXPECTED["table_edges"]}
LINKS = {
    tuple((link if link["kind"] == "direct" else link | {"target_column": None}).values())
    for link in EXPECTED["column_links"]
} | {
    # The artifacts are of a second build, in which the incremental model has one more filter.
    ("shop.analytics.stg_orders", "ordered_at", "shop.analytics.fct_orders", None, "indirect")
}
EXPORT = "model.shop.customer_export"
EXPORT_EDGE = "shop.analytics.dim_customers > shop.analytics.customer_export"
PRODUCTS = '"shop"."analytics"."stg_products"'


class Target:
    """The shop's artifacts, to edit and then read."""

    def __init__(self, folder):
        self.folder = folder
        self.path = folder.path / "shop" / "target"
        self.files = {
            path.stem: json.loads(gzip.decompress(path.read_bytes()))
            for path in (SHOP / "dbt-artifacts").iterdir()
        }
        self.manifest = self.files["manifest.json"]
        self.nodes = self.manifest["nodes"]
        self.results = self.files["run_results.json"]["results"]

    def write(self, day=27):
        self.path.mkdir(parents=True, exist_ok=True)
        for name, artifact in self.files.items():
            text = json.dumps(artifact)
            later = text.replace("2026-12-27T", f"2026-12-{day}T")
            (self.path / name).write_text(text if name == "catalog.json" else later)

    def run(self, *options, day=27, exit_code=0):
        self.write(day)
        done = self.folder("run", self.path, *options)
        assert done.exit_code == exit_code, done.stderr
        return done

    def result(self, unique_id):
        return next(each for each in self.results if each["unique_id"] == unique_id)

    def rewrite_export(self, sql):
        self.nodes[EXPORT] |= {
            "compiled_code": sql,
            "checksum": {"checksum": "edited"},
            "depends_on": {"nodes": ["model.shop.stg_products"]},
        }

    def as_parsed(self):
        self.manifest["metadata"]["invocation_id"] = "a later command"
        for node in self.nodes.values():
            node.pop("compiled_code", None)


@pytest.fixture
def target(folder):
    return Target(folder)


def all_links(folder):
    return {
        (edge["source"]["name"], link["source"], edge["target"]["name"])
        + ((link["target"], "direct") if link["kind"] == "direct" else (None, "indirect"))
        for edge in edges(folder)
        for link in edge["columns"]
    }


@pytest.mark.parametrize("given", [".", "..", "manifest.json", "../../shop.zip"])
def test_the_shop_is_read_once_and_exactly(target, folder, given):
    project = shutil.copytree(SHOP / "dbt", target.path.parent)
    target.write()
    for clutter in ("compiled/shop/models/a.sql", "run/shop/models/a.sql", "graph_summary.json"):
        (target.path / clutter).parent.mkdir(parents=True, exist_ok=True)
        (target.path / clutter).write_text("create table clutter as select x from y")
    shutil.make_archive(project, "zip", project, "target")
    done = folder("run", target.path / given)
    assert done.exit_code == 0 and str(project) not in done.stderr, done.stderr
    assert table_edges(folder) == EDGES
    assert all_links(folder) == LINKS


def test_a_rerun_changes_nothing(target):
    target.run()
    assert target.run(day=28).stdout == ""


def test_other_lineage_in_a_project_is_still_read(target, folder):
    project = shutil.copytree(SHOP / "dbt", target.path.parent)
    target.write()
    (project / "publish.sql").write_text("create table b as select x from a")
    assert folder("run", project).exit_code == 0
    assert table_edges(folder) == EDGES | {"a > b"}


def test_a_project_with_no_manifest_says_what_to_do(folder):
    done = folder("run", SHOP / "dbt")
    assert done.exit_code == 3 and "dbt compile" in done.stderr
    assert table_edges(folder) == set()


@pytest.mark.parametrize("status", ["error", "skipped"])
def test_a_model_that_was_not_built_keeps_its_edges_and_its_uses_count(target, folder, status):
    target.run()
    assert column_verdict(folder, "shop.analytics.stg_products.product_name") == "safe"
    target.rewrite_export(f"select product_name from {PRODUCTS}" if status == "error" else None)
    target.result(EXPORT)["status"] = status
    assert target.run(day=28).stdout == ""
    assert column_verdict(folder, "shop.analytics.stg_products.product_name") == "unknown"


def test_a_removed_model_keeps_its_edges_until_another_builds_its_table(target, folder):
    target.run()
    target.rewrite_export(f"select product_name from {PRODUCTS}")
    renamed = target.nodes.pop(EXPORT)
    assert target.run(day=28).stdout == ""
    target.nodes["model.shop.renamed"] = renamed
    target.run(day=29)
    new_edge = "shop.analytics.stg_products > shop.analytics.customer_export"
    assert table_edges(folder) ^ EDGES == {EXPORT_EDGE, new_edge}


def test_a_parsed_project_gives_tables_and_leaves_columns_in_doubt(target, folder):
    target.as_parsed()
    del target.files["run_results.json"]
    assert "no compiled SQL for 9 of its models" in target.run().stderr
    assert table_edges(folder) == EDGES and not all_links(folder)
    assert column_verdict(folder, "shop.analytics.stg_products.product_name") == "unknown"
    (status,) = folder.check("shop.analytics.stg_orders.status")["findings"]
    assert (status["verdict"], len(status["tests"])) == ("unknown", 1)  # its own test goes with it

    target.rewrite_export(None)
    target.run(day=28)
    assert EXPORT_EDGE not in table_edges(folder)


def test_a_parsed_project_takes_nothing_from_an_earlier_build(target, folder):
    target.run()
    target.as_parsed()
    del target.files["run_results.json"]
    (target.path / "run_results.json").unlink()
    assert target.run(day=28).stdout == ""
    assert column_verdict(folder, "shop.analytics.stg_products.product_name") == "safe"


def test_the_results_of_an_earlier_build_supply_the_sql(target, folder):
    target.as_parsed()
    target.run()
    assert all_links(folder) == LINKS


def test_a_stale_catalog_yields_to_a_later_build(target, folder):
    target.nodes["model.shop.dim_customers"]["compiled_code"] = (
        'select email as address, country from "shop"."analytics"."stg_customers"'
    )
    target.run(day=28)
    assert links_into(folder, "shop.analytics.customer_export") == {
        "dim_customers.address > address",
        "dim_customers.country > country",
    }


def test_a_struct_is_one_column(target, folder):
    columns = target.files["catalog.json"]["nodes"]["seed.shop.raw_products"]["columns"]
    columns["name.short"] = {"name": "name.short", "index": 9, "type": "text"}
    target.rewrite_export('select * from "shop"."analytics"."raw_products"')
    target.run()
    assert links_into(folder, "shop.analytics.customer_export") == {
        f"raw_products.{name} > {name}" for name in ("id", "name", "category")
    }


def test_a_model_that_cannot_be_parsed_is_a_dead_letter_and_keeps_its_tables(target, folder):
    target.rewrite_export(f"select\n(product_name from {PRODUCTS}")
    done = target.run(exit_code=3)
    assert EXPORT in done.stderr and "line 2" in done.stderr
    assert "shop.analytics.stg_products > shop.analytics.customer_export" in table_edges(folder)
    assert column_verdict(folder, "shop.analytics.stg_products.product_name") == "unknown"


def test_a_deferred_model_is_read_where_its_sql_says(target, folder):
    production = '"shop"."prod"."stg_products"'
    target.nodes["model.shop.stg_products"]["defer_relation"] = {"relation_name": production}
    target.rewrite_export(f"select product_name from {production}")
    target.run()
    new_edge = "shop.prod.stg_products > shop.analytics.customer_export"
    assert table_edges(folder) ^ EDGES == {EXPORT_EDGE, new_edge}


@pytest.mark.parametrize("problem", ["truncated or corrupt", "without its manifest"])
def test_a_damaged_manifest_is_named(target, folder, problem):
    target.write()
    manifest = target.path / "manifest.json"
    manifest.write_bytes(manifest.read_bytes()[:5000])
    done = folder("run", target.path)
    assert done.exit_code == 3 and problem in done.stderr


def test_a_manifest_may_be_far_larger_than_an_event(target):
    target.write()
    items = list(read_paths([str(target.path)], Limits(event_bytes=4000)))
    assert all(isinstance(item, Record) and len(item.value) < 4000 for item in items)
    assert sum(EXPORT.encode() in item.value for item in items) == 2  # the model, and its columns


@pytest.mark.parametrize(
    ("adapter", "namespace", "database", "relation"),
    [
        ("postgres", "postgres://db:5432", "Shop", '"Shop"."Raw"."Orders"'),
        ("redshift", "redshift://c.eu-west-1:5439", "Shop", '"Shop"."Raw"."Orders"'),
        ("snowflake", "snowflake://org-account", "Shop", "Shop.Raw.Orders"),
        ("snowflake", "snowflake://org-account", "Shop", '"Shop"."Raw"."Orders"'),
        ("bigquery", "bigquery", "my-shop", "`my-shop`.`Raw`.`Orders`"),
        ("databricks", "databricks://host", "Shop", "`Shop`.`Raw`.`Orders`"),
        ("spark", "spark://host:10001", None, "Raw.Orders"),
        ("duckdb", "duckdb://shop.duckdb", "Shop", '"Shop"."Raw"."Orders"'),
        ("trino", "trino://host:8080", "Shop", '"Shop"."Raw"."Orders"'),
        ("athena", "awsathena://athena.eu-west-1.amazonaws.com", "Cat", '"Cat"."Raw"."Orders"'),
    ],
)
def test_tables_are_named_as_in_dbts_events(folder, adapter, namespace, database, relation):
    """openlineage-dbt joins a node's database, schema and alias, with no quotes."""
    place = {"database": database, "schema": "Raw"}
    model = {"compiled_code": f"select id from {relation}", "depends_on": {"nodes": ["source.p.o"]}}
    manifest = {
        "metadata": {
            "dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v12.json",
            "generated_at": "2026-01-02T00:00:00Z",
            "adapter_type": adapter,
        },
        "nodes": {"model.p.m": {"resource_type": "model", "name": "Paid"} | place | model},
        "sources": {"source.p.o": {"resource_type": "source", "name": "Orders"} | place},
    }
    (folder.path / "settings.toml").write_text("")  # with no metastore for Spark's tables
    prefix = f"{database}.Raw" if database else "Raw"
    folder.run(
        {
            "eventTime": "2026-01-01T00:00:00Z",
            "job": {"namespace": "events", "name": "paid"},
            "inputs": [{"namespace": namespace, "name": f"{prefix}.Orders"}],
            "outputs": [{"namespace": namespace, "name": f"{prefix}.Paid"}],
        }
    )
    (folder.path / "manifest.json").write_text(json.dumps(manifest))
    assert folder("run", folder.path / "manifest.json").exit_code == 0
    (edge,) = edges(folder)
    assert len(edge["jobs"]) == 2 and len(edge["columns"]) == 1


@pytest.mark.parametrize(
    ("hook", "expected", "is_noted"),
    [
        ("{% if x %}delete from {{ this }} where country is null{% endif %}", "unknown", False),
        ("delete from {{ this }} where {{ is_old() }}", "unknown", True),
        ("grant select on {{ this }} to {{ var('role') }}", "safe", True),
    ],
)
def test_a_hook_with_other_jinja_is_read_or_noted(target, folder, hook, expected, is_noted):
    target.manifest["exposures"].clear()
    target.rewrite_export(f"select name, category as country from {PRODUCTS}")
    target.nodes[EXPORT]["config"]["post-hook"] = [{"sql": hook}]
    assert (f"such as {EXPORT}" in target.run().stderr) == is_noted
    assert column_verdict(folder, "shop.analytics.customer_export.country") == expected
