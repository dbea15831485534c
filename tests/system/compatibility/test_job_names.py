"""State of format 2, in which a dbt model had a job for each command that ran it."""

from tests.support.commands import json_lines, streamproc
from tests.support.paths import SHOP


def test_a_new_run_replaces_the_lineage_that_is_stored_under_an_old_job_name(tmp_path):
    def succeeds(*arguments):
        done = streamproc(*map(str, (*arguments, "--state", tmp_path / "state")))
        assert done.exit_code == 0, done.output
        return done.stdout

    succeeds("state", "import", SHOP / "format-2.export", "--yes")
    succeeds("run", SHOP / "events/07-dbt-run-swap-input.jsonl.gz")
    assert {
        (edge["source"]["name"], edge["target"]["name"], *(job["name"] for job in edge["jobs"]))
        for edge in json_lines(succeeds("edges"))
    } == {
        ("shop.analytics.stg_customers", "shop.analytics.dim_customers", "shop.dim_customers"),
        (
            "shop.analytics.stg_customers",
            "shop.snapshots.customers_snapshot",
            "shop.customers_snapshot",
        ),
        ("shop.analytics.raw_orders", "shop.analytics.stg_orders", "shop.stg_orders"),
        (
            "shop.analytics.revenue_by_category",
            "shop.finance.category_sales",
            "shop_load.export.query",
        ),
    }
