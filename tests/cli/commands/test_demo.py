import json
import os
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from streamproc.demo.incident import customer_syncs
from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.runtime_events import event

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def test_the_story_is_told_and_nothing_is_kept():
    result = streamproc("demo")
    assert result.exit_code == 0
    assert result.stdout.count("assembled") == 2
    assert result.stdout.count("replay, dropped") == 3
    assert "remove sales.orders → mart.vips" in result.stdout
    assert "price_cents of orders.clean" in result.stdout
    assert result.stdout.endswith(" demo --serve\n")
    assert "finance.analytics.behind_plan postgres://bi:5432" in result.stdout
    assert "STALE mart.revenue" in result.stdout and "Root cause: crm.customers" in result.stdout
    assert "dead letter" not in result.stdout
    assert os.listdir() == []


def test_the_kept_graph_joins_the_engines_and_answers_the_suggested_commands():
    first, second = (streamproc("demo", "--state", "my state") for _ in range(2))
    assert first.stdout == second.stdout
    edges = json_lines(streamproc("edges", "--state", "my state").stdout)
    assert {(e["source"]["name"], e["target"]["name"], e["jobs"][0]["engine"]) for e in edges} == {
        ("orders.raw", "orders.clean", "flink"),
        ("orders.clean", "sales.orders", "spark"),
        ("sales.orders", "fraud.alerts", "spark"),
        ("sales.orders", "mart.revenue", "hive"),
        ("crm.customers", "mart.revenue", "hive"),
        ("crm.customers", "mart.vips", "hive"),
        ("mart.revenue", "finance.public.board_report", "spark"),
        ("finance.public.board_report", "finance.analytics.attainment", "dbt"),
        ("finance.public.targets", "finance.analytics.attainment", "dbt"),
        ("finance.analytics.attainment", "finance.analytics.behind_plan", "postgres"),
    }
    suggested = [shlex.split(line) for line in first.stdout.splitlines()[-8:-2]]
    results = [streamproc(*words[words.index("streamproc") + 1 :]) for words in suggested]
    assert [result.exit_code for result in results] == [1, 0, 0, 0, 0, 0]
    incidents, description, audit, *_ = (result.stdout for result in results)
    assert incidents.startswith("FAILED crm.customers") and "6 datasets" in incidents
    assert "Owners: team:crm" in description and "48,070 rows" in description
    assert "mart.vips.id" in audit


@pytest.mark.parametrize("today", ["2027-01-01T00:00:10", "2028-02-29T01:00", "2040-06-03T23:59"])
def test_the_incident_is_of_last_night_on_any_date(today):
    now = datetime.fromisoformat(today).replace(tzinfo=UTC)
    events = [json.loads(record.value) for record in customer_syncs(now)]
    last = max(events, key=lambda each: each["eventTime"])
    assert last["eventType"] == "FAIL"
    assert timedelta(0) < now - datetime.fromisoformat(last["eventTime"]) < timedelta(hours=25)


def test_the_examples_stay_out_of_a_real_graph():
    streamproc("run", write_lines("events", event("a", "b")), "--state", "state")
    assert streamproc("demo", env={"STREAMPROC_STATE": "state"}).exit_code == 2
    assert len(json_lines(streamproc("edges", "--state", "state").stdout)) == 1
