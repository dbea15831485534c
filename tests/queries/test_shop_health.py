"""The shop's failed dbt builds, from each source that tells of them.

In 05, revenue_by_category and a test of dim_customers fail. In 06, fct_orders fails, and those two
are skipped.
"""

import json
from datetime import datetime, timedelta

import pytest

from tests.support.commands import streamproc
from tests.support.paths import SHOP

BUILDS = SHOP / "failed-builds"


def structured(build):
    return [BUILDS / build / "events.jsonl.gz"]


def artifacts(build):
    return [BUILDS / build / "manifest.json.gz", BUILDS / build / "run_results.json.gz"]


SOURCES = {
    "plain events": (lambda build: [*SHOP.glob(f"events/{build}-*")], "2026-12-27T14:00Z"),
    "structured events": (structured, "2026-12-31T12:00Z"),
    "artifacts": (artifacts, "2026-12-31T12:00Z"),
    "both": (lambda build: structured(build) + artifacts(build), "2026-12-31T12:00Z"),
}


class Shop:
    def __init__(self, source, folder):
        self._files, self.now = SOURCES[source]
        self._state = ("--state", str(folder / "state"))

    def load(self, *builds):
        for build in builds:
            assert streamproc("run", *map(str, self._files(build)), *self._state).exit_code == 0

    def ask(self, *arguments):
        result = streamproc("health", *arguments, "--json", "--now", self.now, *self._state)
        return json.loads(result.stdout)

    def health(self, model):
        """The status, and the kind and the model of the first cause."""
        answer = self.ask(f"shop.analytics.{model}")
        first = [(each["kind"], model_of(each)) for each in answer["causes"][:1]]
        return answer["status"], *first

    def incidents(self):
        return sorted(model_of(each) for each in self.ask()["incidents"])


def model_of(item):
    return item["dataset"]["name"].rpartition(".")[2]


@pytest.mark.parametrize("source", SOURCES)
def test_the_statuses_and_first_causes(source, tmp_path):
    shop = Shop(source, tmp_path)
    shop.load("01", "05")
    assert shop.health("fct_orders") == ("ok",)
    assert shop.health("revenue_by_category") == ("failed", ("failed", "revenue_by_category"))
    assert shop.health("dim_customers") == ("failed", ("test", "dim_customers"))
    assert shop.incidents() == ["dim_customers", "revenue_by_category"]

    shop.load("06")
    assert shop.health("stg_payments") == ("ok",)
    assert shop.health("fct_orders") == ("failed", ("failed", "fct_orders"))
    assert shop.health("dim_customers") == ("stale", ("failed", "fct_orders"))
    assert shop.health("revenue_by_category") == ("failed", ("failed", "fct_orders"))
    assert shop.incidents() == ["dim_customers", "fct_orders", "revenue_by_category"]
    cause, test = shop.ask("shop.analytics.dim_customers")["causes"]
    assert "finance-data@example.com" in cause["owner"]
    assert "unique_dim_customers_country" in test["error"]
    if source != "plain events":  # those have no error text
        assert "method" in cause["error"]

    shop.now = (datetime.fromisoformat(cause["time"]) - timedelta(seconds=1)).isoformat()
    assert shop.health("fct_orders") == ("ok",)


def test_a_task_that_fails_below_a_failed_test_is_its_own_root(tmp_path):
    shop = Shop("plain events", tmp_path)
    shop.load("01", "03", "05", "08")
    answer = shop.ask("shop.finance.daily_sales")
    assert (answer["status"], answer["causes"][0]["job"]["name"]) == ("stale", "shop_load.publish")


def test_a_model_is_described_once_though_its_events_and_a_query_log_tell_of_it(tmp_path):
    state = ("--state", str(tmp_path / "state"))
    files = [*SHOP.glob("events/0[1256]-*"), *SHOP.glob("querylog/*"), SHOP / "dbt-artifacts"]
    assert streamproc("run", *map(str, files), *state).exit_code == 0
    found = json.loads(streamproc("describe", "shop.analytics.fct_orders", "--json", *state).stdout)
    assert [each["name"] for each in found["writers"]] == ["shop.fct_orders"]
    assert [each["name"] for each in found["readers"]].count("shop.revenue_by_category") == 1
    assert [each["status"] for each in found["runs"]] == ["failed"] + ["succeeded"] * 4
    assert "method" in found["runs"][0]["error"]
    assert found["runs"][0]["duration_seconds"]
