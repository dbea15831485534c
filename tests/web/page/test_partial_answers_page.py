"""Check SQL, Incidents, health, Jobs, Audit and Unused, on answers that are not whole.

The server follows at most `LIMIT` nodes, and has a dead letter that names `doubt.table`.
"""

import json
import re
import time

import pytest
from playwright.sync_api import expect

from streamproc.cli.output.exits import SOME_REJECTED
from tests.support.commands import streamproc
from tests.support.events import METASTORE, START_S, dataset, run_event
from tests.support.lineage_page import card, link, load_events, panel, region, visit
from tests.support.serving import serving

LIMIT, SPOKES, FAILURES = 8, 105, 101
LATELY = int(time.time()) - START_S - 600
TRUNCATED = f"truncated at limits.traversal_nodes ({LIMIT})"


def copy(source, target, column):
    columns = {column: [(source, column)]}
    return run_event(
        [source], [dataset(target, columns=columns)], job=target, run=target, at=LATELY
    )


def drop(name):
    """Days after the last write, or the table would be taken for one that is made again."""
    gone = dataset(name, lifecycle="DROP")
    return run_event([], [gone], job="tidy", run=f"drop {name}", at=LATELY)


def failure(name):
    return run_event([], [name], job=f"load_{name}", run=f"load {name}", state="FAIL")


def events():
    yield from (copy("big.hub", f"spoke.t{n:03}", "email") for n in range(SPOKES))
    yield from (copy(f"chain.t{n}", f"chain.t{n + 1}", "id") for n in range(LIMIT + 4))
    yield failure("big.hub")
    yield from (failure(f"broken.t{n:03}") for n in range(FAILURES - 1))
    yield copy("crm.people", "crm.calls", "phone")
    yield run_event(["crm.calls"], ["crm.export"], job="opaque", run="opaque")
    yield run_event(["crm.export"], ["crm.archive"], job="archive", run="archive")
    yield run_event(["old.source"], ["old.gone"], job="old", run="old", at=LATELY - 864_000)
    yield drop("old.gone")
    yield copy("doubt.source", "doubt.table", "flag")


@pytest.fixture(scope="module")
def server(chromium, tmp_path_factory):
    folder = tmp_path_factory.mktemp("partial")
    load_events(folder, events())
    (bad := folder / "bad.jsonl").write_text(json.dumps(run_event([], ["doubt.table"], state="?")))
    assert streamproc("run", str(bad), "--state", str(folder / "state")).exit_code == SOME_REJECTED
    with serving(folder, f"[limits]\ntraversal_nodes = {LIMIT}\n") as server:
        yield server


def judge(page, server, sql):
    page.goto(f"{server.url}/#/change")
    page.get_by_label("dialect").fill("hive")
    page.get_by_label("namespace").fill(METASTORE)
    page.get_by_label("Changed SQL").fill(sql)
    page.get_by_role("button", name="Check", exact=True).click()
    return page.get_by_role("status")


def test_check_sql_counts_consequences_exactly_only_if_it_saw_them_all(page, server):
    result = judge(page, server, "drop table big.hub")
    for text in ("Breaks", TRUNCATED, "There are more consequences than are shown"):
        expect(result).to_contain_text(text)
    expect(result.get_by_role("heading")).to_have_text(re.compile(r"Consequences at least \d+"))
    expect(page.locator(".banners")).to_contain_text("More may be affected than is drawn")

    result = judge(page, server, "alter table chain.t11 drop column id")
    expect(result.get_by_role("heading")).to_have_text(re.compile(r"Consequences \d+"))
    expect(page.locator(".left-out, .banners .notice")).to_have_count(0)


def test_check_sql_gives_no_exact_count_beside_a_dead_letter(page, server):
    result = judge(page, server, "drop table doubt.table")
    expect(result).to_contain_text("dead letter")
    expect(result.get_by_role("heading")).to_contain_text(re.compile("at least|unknown"))
    expect(result).not_to_contain_text("Safe")


def test_an_incident_whose_walk_was_cut_affects_at_least_so_many(page, server):
    page.goto(f"{server.url}/#/incidents")
    expect(page.locator("main")).to_contain_text("more datasets are connected than")
    expect(page.locator(".incident h2").first).to_have_text(re.compile(r"Affects at least \d+"))
    expect(page.locator("main")).to_contain_text("Some incidents may be missing")


def test_incidents_past_the_first_hundred_can_be_reached(page, server):
    page.goto(f"{server.url}/#/incidents")
    expect(page.locator(".incident")).to_have_count(100)
    link(page, "Show more").click()
    expect(page.locator(".incident")).to_have_count(FAILURES)
    expect(link(page, "Show more")).to_have_count(0)


@pytest.mark.parametrize(
    ("name", "reason"),
    [("chain.t12", "more datasets are connected than"), ("doubt.table", "dead letter")],
)
def test_health_is_unknown_where_a_failure_may_be_unseen(page, server, name, reason):
    visit(page, server, name)
    expect(card(page, name).locator(".status")).to_have_text("? unknown")
    expect(region(panel(page), "Health")).to_contain_text(reason)
    expect(page.locator(".banners")).to_contain_text(reason)


def test_a_job_beside_a_dead_letter_has_no_exact_counts(page, server):
    page.goto(f"{server.url}/#/jobs?name=doubt.table")
    expect(page.locator("main")).to_contain_text("dead letter")
    expect(region(page, "Writes")).to_contain_text("Writes at least 1")
    expect(region(page, "Downstream")).to_contain_text("The datasets are not known")


def test_a_job_lists_what_it_drops(page, server):
    page.goto(f"{server.url}/#/jobs?name=tidy")
    expect(region(page, "Drops")).to_contain_text("old.gone")


def test_a_cut_audit_has_no_exact_count(page, server):
    page.goto(f"{server.url}/#/audit?column=email")
    for text in ("Columns at least", TRUNCATED, "There are more columns than are shown"):
        expect(region(page, "Columns")).to_contain_text(text)


@pytest.mark.also_firefox
def test_an_audit_lists_the_edges_where_it_goes_blind(page, server):
    page.goto(f"{server.url}/#/audit?column=phone")
    columns = region(page, "Columns")
    expect(columns).to_contain_text("Not complete: the trace goes blind")
    expect(columns.get_by_role("row").filter(has_text="trace goes blind")).to_contain_text(
        ["crm.calls"]
    )
    blind = region(page, "Where the trace goes blind")
    expect(blind.get_by_role("link")).to_have_text(["crm.calls", "crm.export", "opaque"])
    expect(region(page, "May hold it, past those")).to_contain_text("crm.archive")


def test_impact_lists_a_dropped_dependant_apart(page, server):
    visit(page, server, "old.source")
    link(panel(page), "Impact").click()
    expect(region(panel(page), "Dropped, and not counted")).to_contain_text("old.gone")
    expect(panel(page)).not_to_contain_text("Breaks")


def test_a_cut_list_of_unused_tables_says_so_and_goes_on(page, server):
    page.goto(f"{server.url}/#/unused")
    expect(page.locator("main")).to_contain_text("There are more unused datasets than are shown")
    expect(link(page, f"spoke.t{SPOKES - 1}")).to_have_count(0)
    link(page, "Show more").click()
    expect(link(page, "spoke.t")).to_have_count(SPOKES)
    expect(page.locator(".left-out")).to_have_count(0)


def test_a_view_without_an_answer_says_so_and_lists_nothing(page, complaints, server):
    complaints.expect("ERR_FAILED")
    views = ("jobs", "unused", "audit?column=email", "incidents")
    asked = re.compile(r"/api/v1/(jobs|unused|audit|incidents|check-change)")
    page.route(asked, lambda route: route.abort())
    for view in views:
        page.goto(f"{server.url}/#/{view}")
        name = view.partition("?")[0]
        failed = re.compile(rf"{name}( datasets)? (could not be loaded|is unavailable)", re.I)
        expect(page.locator("main")).to_contain_text(failed)
        expect(page.locator("main")).not_to_contain_text(re.compile(r"No \w"))
    expect(judge(page, server, "drop table big.hub")).to_contain_text("does not answer")
