import os
import shlex

import pytest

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
    for line in first.stdout.splitlines()[-5:-2]:
        words = shlex.split(line)
        assert streamproc(*words[words.index("streamproc") + 1 :]).exit_code == 0


def test_the_examples_stay_out_of_a_real_graph():
    streamproc("run", write_lines("events", event("a", "b")), "--state", "state")
    assert streamproc("demo", env={"STREAMPROC_STATE": "state"}).exit_code == 2
    assert len(json_lines(streamproc("edges", "--state", "state").stdout)) == 1
