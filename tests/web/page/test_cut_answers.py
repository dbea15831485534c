"""What the Lineage view says of lists, counts and traces that are too large to draw."""

import json
from datetime import UTC, datetime
from itertools import pairwise
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.events import METASTORE, START_S, dataset, run_event
from tests.support.large_graph import (
    CHAIN,
    CONSUMER_COLUMNS,
    CONSUMERS,
    HASHED,
    HUB,
    LAYERS,
    written,
)
from tests.support.lineage_page import (
    card,
    expect_cards,
    graph,
    heading,
    link,
    panel,
    pasted,
    printed_command,
    serving_events,
    visit,
)

DAY = 86_400
LIMIT = 120
CONFIG = f"""
[limits]
traversal_nodes = {LIMIT}
[scopes.public]
exclude_datasets = ["secret.*"]
"""


def copied(source, target, *columns):
    return written(target, [source], {name: [(source, "id")] for name in columns})


def run_of(engine, job, days, target):
    event = run_event(["runs.source"], [target], job=job, run=job, at=days * DAY)
    event["job"]["facets"]["jobType"]["integration"] = engine
    return event


def events():
    yield from (copied("over.hub", f"over.t{n:03}", "id") for n in range(LIMIT + 10))
    yield copied("doubt.source", "doubt.certain", "id")
    yield from (written(f"doubt.possible_{n}", ["doubt.source"]) for n in (1, 2))
    yield run_of("SPARK", "a_old", -727, "runs.twice")
    yield run_of("DBT", "b_today", 0, "runs.twice")
    yield run_of("SPARK", "c_ahead", 3, "runs.ahead")
    yield from (run_of("SPARK", f"d_{n}", -1, "runs.often") for n in range(10))
    yield run_of("DBT", "e_dbt", -2, "runs.often")
    yield run_of("AIRFLOW", "f_airflow", -3, "runs.often")
    jobs = [f"crowd_{n:04}" for n in range(1010)]
    yield from (run_event(["crowd.source"], ["crowd.target"], job=job, run=job) for job in jobs)
    steps = ["open.a", "open.b", "open.c", "open.d", "secret.e"]
    yield from map(copied, steps, steps[1:], ["id"] * 4)
    typed = dataset("typed.table")
    typed["facets"]["schema"] = {"fields": [{"name": "id"}, {"name": "name"}]}
    yield run_event(["typed.source"], [typed], job="typed", run="typed")


@pytest.fixture(scope="module")
def server(chromium, tmp_path_factory):
    with serving_events(tmp_path_factory.mktemp("cut"), events(), CONFIG) as server:
        yield server


def open_at(page, server, name, **place):
    page.goto(f"{server.url}/#/lineage?{urlencode({'ns': METASTORE, 'name': name, **place})}")


def tab(page, title):
    return link(panel(page).locator(".tabs"), title)


def test_a_late_consumer_of_a_hub_column_has_its_columns(page, large_server):
    open_at(page, large_server, HUB, column="id")
    link(graph(page), "492 more downstream").click()
    expect(tab(page, "Downstream")).to_have_text("Downstream 500")
    panel(page).get_by_label("Filter datasets").fill(CONSUMERS[-1])
    panel(page).get_by_text("Show", exact=True).click()
    expect(card(page, CONSUMERS[-1]).locator(".column")).to_have_text(CONSUMER_COLUMNS)


def test_a_hash_has_its_columns_in_all_six_layers(page, large_server):
    open_at(page, large_server, HASHED, column="row_hash")
    for layer in LAYERS:
        expect(card(page, layer).locator(".column").last).to_have_text("294 more columns")
    expect(page.locator(".banners .notice")).to_have_count(0)


def test_column_lineage_ends_where_the_server_says_so(page, server):
    open_at(page, server, "doubt.source", column="id")
    expect(card(page, "doubt.possible_1")).to_contain_text("column lineage ends here")


def test_a_consumer_of_a_hub_counts_the_other_consumers(page, large_server):
    visit(page, large_server, CONSUMERS[0])
    button = link(page, f"Expand downstream of {HUB}")
    expect(button).to_have_text("+499")
    count, label = button.bounding_box(), link(graph(page), f"Why {HUB} feeds").bounding_box()
    assert count["x"] + count["width"] <= label["x"]


@pytest.mark.parametrize(("start", "way"), [(CHAIN[-1], "upstream"), (CHAIN[0], "downstream")])
def test_a_long_chain_says_how_many_remain_and_one_click_draws_them(page, large_server, start, way):
    open_at(page, large_server, start, column="value")
    expect(graph(page).locator(".folded")).to_have_text(f"10 more {way}")
    graph(page).locator(".folded").click()
    expect_cards(page, CHAIN)
    expect(graph(page).locator(".folded")).to_have_count(0)


def test_a_filter_does_not_follow_to_a_column_with_few_dependants(page, large_server):
    open_at(page, large_server, HUB, column="id")
    panel(page).get_by_label("Filter dependants").fill("499")
    expect(panel(page).locator(".name")).to_have_text([CONSUMERS[499]])
    tab(page, "Columns").click()
    link(panel(page), "email").click()
    expect(heading(panel(page), "Without email")).to_be_visible()
    expect(panel(page).locator(".name")).to_have_text([CONSUMERS[0]])


def test_the_list_of_a_column_says_that_it_is_not_the_tables(page, large_server):
    open_at(page, large_server, HUB, column="note")
    expect(panel(page)).to_contain_text(f"Upstream and Downstream follow only {HUB}.note")
    link(panel(page), "Downstream 0").click()
    expect(heading(panel(page), "Downstream of note")).to_be_visible()
    link(panel(page), "The whole table's: 500").click()
    expect(tab(page, "Downstream")).to_have_text("Downstream 500")
    expect(panel(page).get_by_label("Filter datasets")).to_be_visible()


def test_impact_keeps_possible_dependants_apart_as_check_does(page, server):
    open_at(page, server, "doubt.source", column="id")
    expect(panel(page)).to_contain_text("1 dataset and 2 more maybe")
    (finding,) = json.loads(pasted(f"{printed_command(panel(page))} --json", 1))["findings"]
    expect(panel(page).locator(".notice").first).to_contain_text(finding["verdict"].title())
    possible = [each["name"] for each in finding["dependants"] if not each["certain"]]
    expect(panel(page).locator(".item", has_text="maybe").locator(".name")).to_have_text(possible)


def test_each_job_of_a_dependant_has_its_own_run_and_no_engine_is_left_out(page, server):
    def jobs_of(name):
        return panel(page).locator(".item", has_text=name).locator(".facts:has(.tag)")

    page.clock.set_fixed_time(datetime.fromtimestamp(START_S + 30, UTC))
    open_at(page, server, "runs.source", list="impact")
    expect(jobs_of("runs.twice")).to_have_text(["dbtb_today30 s ago", "sparka_old727 d ago"])
    expect(jobs_of("runs.ahead").locator("time")).to_have_text("2 d from now")
    expect(jobs_of("runs.often").last.locator(".tag")).to_have_text(["spark", "dbt", "airflow"])
    engines = ["airflow", "dbt", "spark"]
    expect(link(graph(page), "feeds runs.often").locator(".tag")).to_have_text(engines)
    tab(page, "Downstream").click()
    expect(link(panel(page), "edge with runs.often").locator(".tag")).to_have_text(engines)


def test_counts_that_the_server_cut_are_lower_bounds(page, server):
    visit(page, server, "over.t000")
    expect(link(page, "Expand downstream of over.hub")).to_have_text(f"≥{LIMIT - 1}")
    open_at(page, server, "over.hub", list="downstream")
    expect(tab(page, "Downstream")).to_have_text(f"Downstream ≥{LIMIT}")
    expect(tab(page, "Upstream")).to_have_text("Upstream 0")
    expect(graph(page).locator(".folded")).to_have_text(f"at least {LIMIT - 8} more downstream")
    expect(panel(page)).to_contain_text("There are more datasets than are shown")


def test_a_trace_that_the_server_cut_says_so(page, server):
    open_at(page, server, "over.hub", column="id")
    expect(page.locator(".banners")).to_contain_text("The downstream trace is too large")
    expect(tab(page, "Downstream")).to_have_text(f"Downstream ≥{LIMIT}")
    expect(panel(page)).to_contain_text(f"at least {LIMIT} datasets")


@pytest.mark.parametrize(
    ("name", "count"), [("typed.table", "2"), ("doubt.certain", "≥1"), ("typed.source", "?")]
)
def test_columns_are_counted_exactly_only_with_a_schema(page, server, name, count):
    visit(page, server, name)
    expect(tab(page, "Columns")).to_have_text(f"Columns {count}")


def test_the_scope_notice_covers_all_that_is_drawn(page, server):
    notice = page.locator(".banners .outside")
    open_at(page, server, "open.a", scope="public")
    link(page, "Expand downstream of open.b").click()
    link(page, "Expand downstream of open.c").click()
    expect(card(page, "open.d")).to_be_visible()
    expect(notice).to_contain_text("Scope public left out 1 dataset")
    open_at(page, server, "open.a", scope="public", column="id")
    expect(page.locator(".tracing")).to_be_visible()
    expect(notice).to_contain_text("Scope public left out 1 dataset")


def test_an_edge_says_that_its_filter_has_only_some_of_its_jobs(page, server):
    open_at(page, server, "crowd.source")
    link(graph(page), "Why crowd.source feeds").click()
    panel(page).get_by_label("Filter jobs").fill("crowd_0000")
    expect(panel(page)).to_contain_text("No jobs match")
    expect(panel(page).locator(".left-out")).to_have_text("Showing 1,000 of 1,010 jobs.")


def test_tabs_with_large_counts_stand_apart_on_one_line(page, large_server):
    visit(page, large_server, HUB)
    expect(tab(page, "Downstream")).to_have_text("Downstream 500")
    boxes = [each.bounding_box() for each in panel(page).locator(".tabs a").all()]
    assert len({box["y"] for box in boxes}) == 1
    assert min(right["x"] - left["x"] - left["width"] for left, right in pairwise(boxes)) >= 8


def test_unused_does_not_deny_the_runs_of_a_stray_day(page, tmp_path):
    old = [run_event(["db.a"], ["db.b"], run=str(day), at=-day * DAY) for day in (200, 201)]
    with serving_events(tmp_path, [*old, run_event(["db.a"], ["db.c"], job="late")]) as server:
        since = datetime.fromtimestamp(START_S - DAY, UTC).date()
        page.goto(f"{server.url}/#/unused?since={since}")
        expect(page.locator(".notice")).to_contain_text("except on stray days")
        page.close()
