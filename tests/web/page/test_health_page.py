"""Health, descriptions, incidents and past times on the page, against `streamproc serve`."""

import json
import re
import signal
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from streamproc.demo.incident import customer_syncs
from tests.support.events import METASTORE
from tests.support.lineage_page import (
    card,
    expect_cards,
    graph,
    link,
    panel,
    region,
    serving_events,
    visit,
)

NOW = datetime.now(UTC)
LONG_NAMES = [f"wide.{'é' * 150}{number}" for number in range(9)]


def run(sources, target, time, ending="COMPLETE"):
    return {
        "eventType": ending,
        "eventTime": time if isinstance(time, str) else time.isoformat(),
        "producer": "https://example.com/integration/spark",
        "run": {"runId": f"{target} {time}"},
        "job": {"namespace": "etl", "name": f"make_{target}"},
        "inputs": [{"namespace": METASTORE, "name": name} for name in sources],
        "outputs": [{"namespace": METASTORE, "name": target}],
    }


def events():
    recently = NOW - timedelta(minutes=10)
    yield from (json.loads(record.value) for record in customer_syncs(NOW))
    yield run(["crm.customers", "shop.orders"], "mart.revenue", recently)
    yield run(["mart.revenue"], "mart.board", recently)
    yield from (run(["mart.board"], f"report.r{number:02}", recently) for number in range(12))
    yield from (run([], "shop.orders", recently - timedelta(hours=hours)) for hours in range(25))
    yield run([], "lone.table", recently, "FAIL")
    yield from (run(["wide.hub"], name, recently) for name in LONG_NAMES)
    yield run(["past.kept", "past.old"], "past.table", "2025-03-01T12:00:00Z")
    yield run(["past.kept", "past.new"], "past.table", "2025-03-03T12:00:00Z")


@pytest.fixture(scope="module")
def server(chromium, tmp_path_factory):
    owners = '[[datasets]]\nmatch = "mart.board"\nowners = ["team:bi"]\n'
    with serving_events(tmp_path_factory.mktemp("health"), events(), owners) as server:
        yield server


def status(page, name):
    return card(page, name).locator(".status")


def route(name):
    return re.compile(rf"/api/v1/{name}\?")


@pytest.mark.also_firefox
def test_cards_show_their_health_and_the_panel_its_root_cause(page, server):
    visit(page, server, "mart.revenue")
    shown = {"crm.customers": "✕ failed", "shop.orders": "✓ ok", "mart.board": "▲ stale"}
    for name, text in shown.items():
        expect(status(page, name)).to_have_text(text)
    health = region(panel(page), "Health")
    for fact in ("stale", "sync_customers", "Connection refused", "team:crm"):
        expect(health).to_contain_text(fact)
    expect(health).to_contain_text("crm.customers → mart.revenue")


def test_long_names_do_not_overflow_the_request_for_statuses(page, server):
    visit(page, server, "wide.hub")
    for name in LONG_NAMES:
        expect(status(page, name)).to_have_text("✓ ok")


def test_the_panel_describes_a_dataset(page, server):
    visit(page, server, "crm.customers")
    expect(panel(page)).to_contain_text("One row for each customer")
    expect(link(panel(page), "email")).to_have_text(re.compile(r"email\s*pii\s*string"))
    bars = panel(page).get_by_role("list", name="Runs").get_by_role("listitem")
    expect(bars).to_have_text(["✓"] * 13 + ["✕"])
    expect(bars.nth(12)).to_have_accessible_name(re.compile("succeeded, .*, 5 min, 48,070 rows"))
    link(panel(page), "About").click()
    expect(region(page, "Writers")).to_contain_text("sync_customers")
    expect(region(page, "Readers")).to_contain_text("make_mart.revenue")
    expect(region(page, "Schema history")).to_contain_text("added email string")
    expect(region(page, "Recent runs")).to_contain_text("Recent runs 14")


def test_impact_names_the_owners_of_what_breaks(page, server):
    visit(page, server, "mart.revenue")
    link(panel(page), "Impact").click()
    expect(panel(page).locator(".item", has_text="make_mart.board")).to_contain_text("team:bi")


def test_runs_that_were_cut_are_not_counted_as_all(page, server):
    visit(page, server, "shop.orders")
    expect(panel(page)).to_contain_text("There are more runs than are shown")
    link(panel(page), "About").click()
    expect(region(page, "Recent runs")).to_contain_text("Recent runs at least 20")


def test_what_was_not_loaded_is_neither_ok_nor_none(page, complaints, server):
    complaints.expect("ERR_FAILED")
    page.route(route("(statuses|describe)"), lambda request: request.abort())
    visit(page, server, "shop.orders")
    expect(graph(page).locator(".status")).to_have_text(["… not loaded"] * 2)
    expect(page.locator(".banners")).to_contain_text("Health could not be loaded")
    expect(region(page, "Health").locator(".status")).to_have_text("… not loaded")
    link(panel(page), "About").click()
    expect(region(page, "Writers")).to_have_text("Writers unknownThe writers are not known.")


@pytest.mark.also_firefox
def test_incidents_come_widest_first_and_lead_to_the_graph(page, server):
    page.goto(server.url)
    link(page, "Incidents").click()
    expect(page.locator(".incident h2")).to_have_text(["Affects 15 datasets", "Affects 1 dataset"])
    widest = region(page, "crm.customers")
    expect(widest).to_contain_text("Connection refused")
    expect(widest).to_contain_text("Showing 12 of 15 datasets")
    link(widest, "Show in the graph").click()
    expect(status(page, "crm.customers")).to_contain_text("failed")
    expect(status(page, "mart.board")).to_contain_text("stale")
    page.go_back()
    link(region(page, "lone.table"), "Show in the graph").click()
    expect(status(page, "lone.table")).to_contain_text("failed")


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        ({}, "No failed or late dataset is known."),
        ({"complete": False, "unavailable": {"jobs-1": "it moved"}}, "Missing jobs-1: it moved"),
    ],
)
def test_no_incidents_is_said_only_of_a_whole_answer(page, server, answer, text):
    def without_incidents(request):
        request.fulfill(json=request.fetch().json() | {"incidents": [], "total": 0} | answer)

    page.route(route("incidents"), without_incidents)
    page.goto(f"{server.url}/#/incidents")
    expect(page.locator("main")).to_contain_text(text)
    expect(page.get_by_text("The incidents are not known")).to_have_count(1 if answer else 0)


def test_a_dataset_that_has_lost_every_edge_opens_in_the_past(page, server):
    place = f"{server.url}/#/lineage?name=past.old"
    page.goto(f"{place}&at=2025-03-02")
    expect_cards(page, ["past.old", "past.table"])
    page.goto(f"{place}&since=2025-03-02")
    expect(link(graph(page), "Why past.old feeds")).to_contain_text("removed")


@pytest.mark.parametrize(
    ("times", "drawn", "warning"),
    [
        ("since=2025-03-04&at=2025-03-02", "past.old", "Changes are not marked"),
        ("since=yesterday", "past.new", 'Changes are not marked: "yesterday" is not a time'),
        ("at=2025-13-02", "past.new", 'as it is now: "2025-13-02" is not a time'),
    ],
)
def test_a_link_with_unusable_times_says_so_and_marks_nothing(page, server, times, drawn, warning):
    page.goto(f"{server.url}/#/lineage?name=past.table&{times}")
    expect(page.locator(".banners")).to_contain_text(warning)
    expect_cards(page, ["past.kept", drawn, "past.table"])
    expect(graph(page)).not_to_contain_text(re.compile("added|removed"))


@pytest.mark.also_firefox
def test_the_time_control_draws_the_past_and_marks_changes_in_a_link(new_page, server):
    page, theirs = new_page(timezone_id="Asia/Tokyo"), new_page(timezone_id="America/Denver")
    visit(page, server, "past.table")
    expect_cards(page, ["past.kept", "past.new", "past.table"])
    page.get_by_label("Graph at").fill("2025-03-03T11:59")
    page.get_by_role("button", name="Apply").click()
    expect_cards(page, ["past.kept", "past.old", "past.table"])
    expect(status(page, "past.table")).to_have_text("? unknown")

    page.get_by_label("Changes since").fill("2025-03-02T00:00")
    page.get_by_label("Graph at").fill("2025-03-03T12:01")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_text("Changed edges: 2")).to_be_visible()
    theirs.goto(page.url)
    for each in (page, theirs):
        marks = {"new": "spark+ added", "old": "spark− removed", "kept": "spark"}  # noqa: RUF001
        for source, mark in marks.items():
            expect(link(graph(each), f"Why past.{source} feeds")).to_have_text(mark)
        expect(each.get_by_label("Changes since")).to_have_value("2025-03-02T00:00")
        expect(status(each, "past.table")).to_have_text("✓ ok")
    link(page.get_by_role("form", name="Time"), "Now").click()
    expect_cards(page, ["past.kept", "past.new", "past.table"])


@pytest.mark.parametrize("asked", ["lineage?name=mart.board", "jobs"])
def test_a_click_that_a_paused_server_does_not_answer_leaves_a_notice(page, server, asked):
    page.clock.install()
    visit(page, server, "lone.table")
    notice = page.get_by_role("alert").filter(has_text="may be out of date")
    server.process.send_signal(signal.SIGSTOP)
    try:
        page.goto(f"{server.url}/#/{asked}")
        expect(page.locator("main[aria-busy]")).to_be_attached()
        page.clock.run_for(9000)
        expect(notice).to_contain_text("has not answered")
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(notice).to_be_hidden()
