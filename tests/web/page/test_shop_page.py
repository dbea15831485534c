"""Jobs, audits, search, unused tables, scopes and refused requests on the page, with the shop."""

import csv
import gzip
import io
import json
import re
from contextlib import contextmanager
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from streamproc.cli.output.exits import UNKNOWN
from tests.support.commands import streamproc
from tests.support.lineage_page import (
    expect_cards,
    heading,
    link,
    panel,
    pasted,
    printed_command,
    region,
    visit,
)
from tests.support.paths import SHOP
from tests.support.serving import ONE, serving

WAREHOUSE, STAGING = "postgres://warehouse:5432", "postgres://staging-db:5432"
SCOPES = f"""
[scopes.prod]
default = true
exclude_datasets = ["{STAGING}/*"]

[scopes.staging]
datasets = ["{STAGING}/*"]
"""
LONE_TABLE = "create table shop.crm.leads (id int, email text);"


@contextmanager
def serving_shop(folder, config=SCOPES):
    build = gzip.decompress(next((SHOP / "events").glob("02*")).read_bytes()).decode()
    staged = re.sub(r'"runId": *".', '"runId":"a', build.replace(WAREHOUSE, STAGING))
    (folder / "staging.jsonl").write_text(staged)
    (folder / "leads.sql").write_text(LONE_TABLE)
    events = [*sorted((SHOP / "events").glob("0[23]*")), folder / "staging.jsonl"]
    for arguments in (
        events,
        [folder / "leads.sql", "--dialect=postgres", "--namespace", WAREHOUSE],
    ):
        result = streamproc("run", *map(str, arguments), "--state", str(folder / "state"))
        assert result.exit_code == 0, result.stderr
    with serving(folder, config) as server:
        yield server


@pytest.fixture(scope="module")
def server(chromium, tmp_path_factory):
    with serving_shop(tmp_path_factory.mktemp("shop")) as server:
        yield server


def answer(server, question):
    return json.loads(server.request("GET", f"/api/v1/{question}")[2])


def names(within):
    return within.locator(".name")


def tab(page, name):
    return page.get_by_role("navigation").get_by_role("link", name=name)


@pytest.mark.also_firefox
def test_a_dag_is_found_and_sums_up_its_tasks(page, server):
    page.goto(f"{server.url}/#/jobs")
    expect(link(page, "shop.fct_orders").first).to_be_visible()
    page.get_by_label("Name contains").fill("shop_load")
    page.keyboard.press("Enter")
    expect(link(page, "shop.fct_orders")).to_have_count(0)
    page.get_by_role("link", name="shop_load", exact=True).first.click()

    told = answer(server, "job?name=shop_load")
    for key in ("reads", "writes"):
        assert told[key]
        expect(names(region(page, key.title()))).to_have_text([each["name"] for each in told[key]])
    expect(region(page, "Recent runs")).to_contain_text("succeeded")
    children = region(page, "Children").get_by_role("link")
    expect(children).to_have_text([each["name"] for each in told["children"]])
    children.get_by_text("shop_load.publish", exact=True).click()
    expect(page).to_have_title("shop_load.publish · streamproc")
    link(region(page, "Writes"), "shop.finance.web_sales").click()
    expect(heading(panel(page), "shop.finance.web_sales")).to_be_visible()


def test_a_cut_list_of_jobs_says_so_and_goes_on(page, server):
    for name, limit in (("jobs", 20), ("job", 1)):
        page.route(
            re.compile(rf"/api/v1/{name}\?"),
            lambda route, _, limit=limit: route.continue_(
                url=re.sub(r"limit=\d+", "", route.request.url) + f"&limit={limit}"
            ),
        )
    page.goto(f"{server.url}/#/jobs")
    expect(page.locator("main")).to_contain_text("There are more jobs than are shown")
    link(page, "Show more").click()
    expect(page.locator("tbody tr")).to_have_count(len(answer(server, "jobs")["jobs"]))
    expect(page.locator(".left-out")).to_have_count(0)

    page.goto(f"{server.url}/#/jobs?name=shop_load")
    total = answer(server, "job?name=shop_load")["totals"]["children"]
    expect(region(page, "Children")).to_contain_text(f"Showing 1 of {total} children")


def test_a_misspelt_job_offers_the_near_one(page, complaints, server):
    complaints.expect(404)
    page.goto(f"{server.url}/#/jobs?name=shop_laod")
    page.get_by_role("link", name="shop_load", exact=True).click()
    expect(region(page, "Children")).to_be_visible()


def test_an_audit_equals_its_command_and_downloads(page, server):
    page.goto(f"{server.url}/#/audit")
    page.get_by_label("Column name").fill("*email*")
    page.keyboard.press("Enter")
    columns = region(page, "Columns")
    expect(columns).to_contain_text("shop.crm.leads")
    line = printed_command(columns)
    told = answer(server, "audit?column=*email*")["columns"]
    expect(names(columns)).to_have_text([each["dataset"]["name"] for each in told])
    expect(columns.locator("td:nth-child(2)")).to_have_text([each["column"] for each in told])
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    rows = list(csv.reader(io.StringIO(download.value.path().read_text())))
    assert len(rows) > len(told) > 1
    assert rows == list(csv.reader(io.StringIO(pasted(f"{line} --format csv", UNKNOWN))))


@pytest.mark.parametrize(
    ("text", "title", "shown"),
    [
        ("fct_orders", "shop.analytics.fct_orders", "Choose a column"),
        ("fct_orders.order_total", "shop.analytics.fct_orders", "Without order_total"),
        ("shop_load.publish", "shop_load.publish", "Recent runs"),
    ],
)
def test_search_finds_datasets_columns_and_jobs(page, server, text, title, shown):
    page.goto(server.url)
    page.get_by_role("combobox", name="Search").fill(text)
    page.keyboard.press("Enter")
    expect(page).to_have_title(f"{title} · streamproc")
    expect(page.locator("main")).to_contain_text(shown)


def test_a_table_without_edges_opens_like_any_other(page, server):
    page.goto(server.url)
    page.get_by_role("combobox", name="Search").fill("crm.leads")
    page.keyboard.press("Enter")
    expect_cards(page, ["shop.crm.leads"])
    link(panel(page), "email").click()
    expect(heading(panel(page), "Without email")).to_be_visible()
    expect(page.get_by_text("cannot be traced")).to_have_count(0)


def test_own_tests_stand_apart_in_impact_and_lead_to_their_job(page, server):
    visit(page, server, "shop.analytics.fct_orders", WAREHOUSE)
    link(panel(page), "Impact").click()
    tests = region(panel(page), "Its own tests, which go with it")
    expect(tests).to_contain_text("shop.fct_orders.test")
    expect(panel(page).get_by_text("shop.fct_orders.test")).to_have_count(1)
    assert "revenue_by_category" in pasted(printed_command(panel(page)), status=1)
    link(tests, "shop.fct_orders.test").click()
    expect(names(region(page, "Reads"))).to_have_text(["shop.analytics.fct_orders"])


def test_a_verdict_says_what_depends_on_it_outside_the_scope(page, server):
    place = {"ns": WAREHOUSE, "name": "shop.finance.web_sales", "scope": "*.web_sales"}
    page.goto(f"{server.url}/#/lineage?{urlencode(place)}&list=impact")
    expect(panel(page)).to_contain_text(re.compile(r"Not counted: \d+ dependants? outside"))


def test_check_sql_lists_own_tests_apart_and_says_what_is_outside_the_scope(page, server):
    def judge(scope, table):
        page.goto(f"{server.url}/#/change?{urlencode({'scope': scope})}")
        page.get_by_label("dialect").fill("postgres")
        page.get_by_label("namespace").fill(WAREHOUSE)
        page.get_by_label("Changed SQL").fill(f"drop table {table}")
        page.get_by_role("button", name="Check", exact=True).click()

    judge("all", "shop.analytics.fct_orders")
    expect(region(page, "Own tests, to change with it")).to_contain_text("shop.fct_orders.test")
    expect(region(page, "Consequences")).to_contain_text("revenue_by_category")
    expect(region(page, "Consequences")).not_to_contain_text("shop.fct_orders.test")
    expect(page.get_by_text("Not counted")).to_have_count(0)

    judge("*.web_sales", "shop.finance.web_sales")
    expect(page.get_by_role("status")).to_contain_text(re.compile(r"Not counted: \d+ dependant"))


def test_the_unused_list_equals_its_command(page, server):
    page.goto(f"{server.url}/#/unused")
    expect(names(page).first).to_be_visible()
    told = json.loads(pasted(f"{printed_command(page)} --json"))["datasets"]
    expect(names(page)).to_have_text([each["name"] for each in told])


def test_a_scope_is_in_the_link_and_in_every_request(new_page, server):
    page = new_page(viewport={"width": 1280, "height": 800})
    page.goto(f"{server.url}/#/audit?column=email")
    namespaces = region(page, "Columns").locator(".below bdi")
    expect(page.locator("main")).to_contain_text("Scope prod left out")
    assert set(namespaces.all_inner_texts()) == {WAREHOUSE}
    assert page.locator("body > header").bounding_box()["height"] < 60

    asked = []
    page.on("request", lambda request: asked.append(urlsplit(request.url)))
    page.get_by_label("Scope").select_option("staging")
    expect(page.locator("main")).to_contain_text("Scope staging left out")
    assert set(namespaces.all_inner_texts()) == {STAGING}
    assert "warehouse" not in pasted(f"{printed_command(page)} --format csv", UNKNOWN)
    link(region(page, "Columns"), "shop.analytics.stg_customers").first.click()
    expect(panel(page)).to_contain_text(STAGING)
    for view in ("Jobs", "Incidents", "Unused", "Goals", "Watermarks", "Fleet", "Audit"):
        tab(page, view).click()
        expect(page).to_have_title(f"{view} · streamproc")
        expect(page.locator("main[aria-busy]")).to_have_count(0)
    questions = [url for url in asked if "/api/" in url.path and not url.path.endswith("/scopes")]
    assert {tuple(parse_qs(url.query).get("scope", ())) for url in questions} == {("staging",)}

    other = new_page()
    other.goto(page.url)
    expect(other.get_by_label("Scope")).to_have_value("staging")
    link(other, "Show all").click()
    expect(other.get_by_label("Scope")).to_have_value("all")
    expect(region(other, "Columns")).to_contain_text(WAREHOUSE)
    expect(region(other, "Columns")).to_contain_text(STAGING)


def test_with_a_token_a_job_is_retired_and_a_refusal_is_listed(page, complaints, tmp_path):
    complaints.expect(401)
    tokens = '[web]\nread_token = "reader"\nadmin_token = "admin"\nintake_token = "sender"\n'
    with serving_shop(tmp_path, tokens) as server:
        page.goto(f"{server.url}/#/jobs?name=shop_load.publish&scope=all")
        page.get_by_label("Token", exact=True).fill("reader")
        page.keyboard.press("Enter")
        line = printed_command(region(page, "Retire"))
        expect(page.get_by_label("Scope")).to_be_hidden()
        pasted(f"{line} --yes", STREAMPROC_TOKEN="admin")
        page.reload()
        expect(page.locator(".notice")).to_contain_text(["no longer runs"])
        expect(region(page, "Retire")).to_have_count(0)

        page.goto(f"{server.url}/#/audit?column=email")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download CSV").click()
        assert "shop.crm.leads" in download.value.path().read_text()

        assert server.request("POST", ONE, b"{}", User_Agent="<b>old-dag</b>")[0] == 401
        tab(page, "Fleet").click()
        refusal = region(page, "Refused requests").get_by_role("row", name="<b>old-dag</b>")
        for fact in (ONE, "401", "127.0.0.1"):
            expect(refusal).to_contain_text(fact)
