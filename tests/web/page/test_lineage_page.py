"""The Lineage view and the page around it, in a real browser against `streamproc serve`."""

import re
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import combinations
from threading import Thread

import pytest
from playwright.sync_api import expect

from tests.support.events import METASTORE, dataset, run_event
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
from tests.support.serving import serving

SCRIPT, COLUMN, JOB = (f"<script>alert({n})</script><img src=x onerror=alert({n})>" for n in "123")
WAREHOUSE = "s3://lake/wh"
MOST_CARDS = 20
AROUND_ORDERS = ["shop.raw", "shop.orders", "shop.revenue", "shop.stock"]


def copy(source, target, job=None, **columns):
    """Each keyword is a column of the target, and its value the source's column."""
    links = {name: [(source, origin)] for name, origin in columns.items()}
    return run_event([source], [dataset(target, columns=links)], job=job or target, run=target)


def shop():
    yield copy("shop.raw", "shop.orders", amount="cents", item="sku")
    yield copy("shop.orders", "shop.revenue", "sum_revenue", total="amount")
    yield copy("shop.orders", "shop.stock", product="item")
    yield copy("shop.revenue", "shop.board", figure="total")


def oddities():
    yield copy("odd.source", SCRIPT, JOB, **{COLUMN: "plain"})
    yield copy("old.source", "old.gone")
    yield run_event([], [dataset("old.gone", lifecycle="DROP")], job="drop", run="drop", at=60)
    rule = {"sinkMode": "CDC_COMBINED", "targetTable": "*", "targetDatabase": "ods"}
    yield {
        "engineType": "flink",
        "jobName": "cdc",
        "sources": [{"connector": "kafka", "namespace": "k:9092", "name": "binlog"}],
        "sinks": [
            {"connector": "paimon", "namespace": WAREHOUSE, "name": "ods.*", "properties": rule}
        ],
    }
    yield run_event([dataset("ods.users", namespace=WAREHOUSE)], ["dwd.users"], job="dwd")


def masks():
    for target in "pii.hashed", "pii.mixed":
        event = copy("pii.users", target, digest="email")
        (field,) = event["outputs"][0]["facets"]["columnLineage"]["fields"]["digest"]["inputFields"]
        field["transformations"] = [{"type": "DIRECT", "masking": True}]
        yield event
    yield run_event(["pii.users"], ["pii.mixed"], job="opaque", run="opaque")


def giants():
    yield from (copy("big.hub", f"spoke.t{n:03}") for n in range(500))
    yield copy("wide.source", "wide.table", **{f"c{n:04}": f"s{n:04}" for n in range(2000)})


@pytest.fixture(scope="module")
def server(chromium, tmp_path_factory):
    events = [*shop(), *oddities(), *masks(), *giants()]
    with serving_events(tmp_path_factory.mktemp("lineage"), events) as server:
        yield server


def expect_readable(page):
    boxes = [each.bounding_box() for each in graph(page).locator(".card").all()]
    assert 1 < len(boxes) <= MOST_CARDS
    assert min(box["width"] for box in boxes) >= 150
    for a, b in combinations(boxes, 2):
        axes = (("x", "width"), ("y", "height"))
        assert any(a[at] + a[size] <= b[at] or b[at] + b[size] <= a[at] for at, size in axes)


@pytest.mark.also_firefox
def test_search_leads_to_a_graph_that_runs_left_to_right(page, server):
    page.goto(server.url)
    expect(heading(page, "Choose a dataset")).to_be_visible()
    search = page.get_by_role("combobox", name="Search datasets")
    search.fill("nothing-like-it")
    expect(page.get_by_role("listbox")).to_contain_text("No dataset")
    search.fill("ORDERS")
    page.get_by_role("option", name="shop.orders").first.click()
    expect_cards(page, AROUND_ORDERS)
    lefts = [card(page, name).bounding_box()["x"] for name in AROUND_ORDERS[:3]]
    assert lefts[0] < lefts[1] < lefts[2]
    expect(page.get_by_role("listbox")).to_be_hidden()


@pytest.mark.also_firefox
def test_a_dataset_expands_and_collapses_and_back_undoes_it(page, server):
    visit(page, server, "shop.orders")
    link(page, "Expand downstream of shop.revenue").click()
    expect_cards(page, [*AROUND_ORDERS, "shop.board"])
    link(page, "Collapse downstream of shop.orders").click()
    expect_cards(page, ["shop.raw", "shop.orders"])
    page.go_back()
    expect_cards(page, [*AROUND_ORDERS, "shop.board"])


def test_a_click_on_a_card_expands_it_and_shows_its_details(page, server):
    visit(page, server, "shop.orders")
    card(page, "shop.revenue").get_by_text("shop.revenue").click()
    expect_cards(page, [*AROUND_ORDERS, "shop.board"])
    expect(heading(panel(page), "shop.revenue")).to_be_visible()


@pytest.mark.also_firefox
def test_a_column_is_traced_both_ways_and_only_where_it_goes(page, server):
    visit(page, server, "shop.orders")
    link(panel(page), "amount").click()
    path = {"raw": "cents", "orders": "amount", "revenue": "total", "board": "figure"}
    for table, column in path.items():
        expect(card(page, f"shop.{table}").locator(".column")).to_have_text([column])
    expect_cards(page, [f"shop.{table}" for table in path])
    link(page, "Back to tables").click()
    expect_cards(page, AROUND_ORDERS)


def test_the_panel_says_why_an_edge_exists(page, server):
    visit(page, server, "shop.orders")
    link(page, "Why shop.orders feeds shop.revenue").click()
    expect(heading(panel(page), "Why this edge exists")).to_be_visible()
    for fact in ("sum_revenue", "spark", "amount → total"):
        expect(panel(page)).to_contain_text(fact)


@pytest.mark.also_firefox
def test_the_panel_says_what_breaks_without_a_column(page, server):
    visit(page, server, "shop.orders")
    link(panel(page), "amount").click()
    expect(heading(panel(page), "Without amount")).to_be_visible()
    expect(panel(page)).to_contain_text("Breaks")
    expect(panel(page).locator(".name")).to_have_text(["shop.revenue", "shop.board"])
    expect(heading(panel(page), "Writers to change first")).to_be_visible()


def test_masking_is_unknown_where_another_job_may_copy_the_column(page, server):
    visit(page, server, "pii.users")
    link(panel(page), "email").click()
    expect(link(graph(page), "Why pii.users feeds pii.mixed")).to_contain_text("masking unknown")
    expect(link(graph(page), "Why pii.users feeds pii.hashed")).to_contain_text("masked")


@contextmanager
def another_site(folder):
    """To a browser, localhost and 127.0.0.1 are different sites."""
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        Thread(target=site.serve_forever, daemon=True).start()
        try:
            yield f"http://localhost:{site.server_port}"
        finally:
            site.shutdown()


@pytest.mark.parametrize("arrival", ["pasted", "from another site"])
@pytest.mark.parametrize(
    ("step", "title"),
    [("Why shop.revenue feeds shop.board", "Why this edge exists"), ("amount", "Without amount")],
)
def test_a_shared_link_shows_the_same_view(new_page, server, tmp_path, arrival, step, title):
    mine, theirs = new_page(permissions=["clipboard-read", "clipboard-write"]), new_page()
    now = datetime.now(UTC)
    for each in (mine, theirs):
        each.clock.set_fixed_time(now)  # or the ages that they show would differ
    visit(mine, server, "shop.orders")
    link(mine, "Expand downstream of shop.revenue").click()
    expect(card(mine, "shop.board")).to_be_visible()
    link(mine, step).click()
    expect(heading(mine, title)).to_be_visible()
    mine.get_by_role("button", name="Copy link").click()
    expect(mine.get_by_role("button", name="Copied")).to_be_visible()
    shared = mine.evaluate("navigator.clipboard.readText()")

    if arrival == "pasted":
        theirs.goto(shared)
    else:
        chat = f'<link rel="icon" href="data:,"><a href="{shared}">look</a>'
        (tmp_path / "index.html").write_text(chat)
        with another_site(tmp_path) as url:
            theirs.goto(url)
            link(theirs, "look").click()
            expect(theirs).to_have_url(shared)
    expect(heading(theirs, title)).to_be_visible()
    assert theirs.locator("main").inner_text() == mine.locator("main").inner_text()


@pytest.mark.also_firefox
def test_a_copied_link_is_pasted_and_opens_the_same_trace(new_page, server):
    """By the keyboard, because Firefox has no permission that lets a test read the clipboard."""
    mine = new_page()
    visit(mine, server, "shop.orders")
    link(panel(mine), "amount").click()
    expect(heading(mine, "Without amount")).to_be_visible()
    mine.get_by_role("button", name="Copy link").click()
    expect(mine.get_by_role("button", name="Copied")).to_be_visible()
    box = mine.get_by_role("combobox", name="Search")
    box.press("ControlOrMeta+v")
    expect(box).to_have_value(mine.url)
    (theirs := new_page()).goto(box.input_value())
    expect(card(theirs, "shop.board").locator(".column")).to_have_text(["figure"])


def test_a_link_that_was_cut_short_still_shows_the_dataset(page, server):
    visit(page, server, "shop.orders")
    link(page, "Expand downstream of shop.revenue").click()
    expect(card(page, "shop.board")).to_be_visible()
    page.goto(page.url[:-10])
    expect_cards(page, AROUND_ORDERS)


def test_a_misspelt_dataset_offers_the_near_one(page, complaints, server):
    complaints.expect(404)
    page.goto(f"{server.url}/#/lineage?name=shop.ordres")
    expect(heading(page, "No such dataset")).to_be_visible()
    link(page, "shop.orders").click()
    expect_cards(page, AROUND_ORDERS)


def test_names_like_a_script_tag_stay_text(page, server):
    def expect_text(where, text):
        expect(where).to_contain_text(text)
        expect(page.locator("body script, img[onerror]")).to_have_count(0)

    page.goto(server.url)
    expect_text(page.locator("main"), SCRIPT)
    page.get_by_role("combobox", name="Search").fill("<script>")
    expect_text(page.get_by_role("option").first, SCRIPT)
    page.get_by_role("option").first.click()
    expect_text(graph(page), SCRIPT)
    expect_text(panel(page), COLUMN)
    link(panel(page), COLUMN).click()
    expect_text(graph(page), COLUMN)
    link(page, "Why odd.source feeds").click()
    expect_text(panel(page), JOB)
    link(panel(page), "plain →").click()
    expect(heading(panel(page), "Without plain")).to_be_visible()
    for name in (SCRIPT, COLUMN, JOB):
        expect_text(panel(page), name)


def test_500_neighbours_fold_and_any_of_them_can_be_shown(page, server):
    visit(page, server, "big.hub")
    expect_readable(page)
    expect(card(page, "spoke.t499")).to_have_count(0)
    drawn = graph(page).get_by_text("spoke.t").count()
    link(graph(page), f"{500 - drawn} more downstream").click()
    panel(page).get_by_label("Filter datasets").fill("t499")
    panel(page).get_by_text("spoke.t499").click()
    expect(card(page, "spoke.t499")).to_be_in_viewport()
    expect_readable(page)


def test_2000_columns_are_filtered_and_any_of_them_can_be_traced(page, server):
    visit(page, server, "wide.table")
    expect_readable(page)
    expect(link(panel(page), "Columns ≥2,000")).to_be_visible()
    assert panel(page).get_by_role("link").count() < 100
    panel(page).get_by_label("Filter columns").fill("1999")
    link(panel(page), "c1999").click()
    expect(card(page, "wide.source").locator(".column")).to_have_text(["s1999"])
    expect_readable(page)
    link(page, "Why wide.source feeds wide.table").click()
    panel(page).get_by_label("Filter column links").fill("1998")
    expect(link(panel(page), "→")).to_have_text(["s1998 → c1998"])


@pytest.mark.parametrize(
    ("namespace", "root", "marked", "mark", "plain"),
    [
        (METASTORE, "old.source", "old.gone", "dropped", "old.source"),
        ("kafka://k:9092", "binlog", "ods.*", "pattern", "binlog"),
        (WAREHOUSE, "ods.*", "ods.users", "inferred", "binlog"),
    ],
)
def test_unusual_datasets_are_marked(page, server, namespace, root, marked, mark, plain):
    visit(page, server, root, namespace)
    expect(card(page, marked)).to_contain_text(mark)
    expect(card(page, plain)).not_to_contain_text(mark)


def tab_to(page, target):
    expect(target).to_be_attached()
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab does not reach {target}")


def test_the_keyboard_alone_searches_expands_explains_and_traces(page, server):
    page.goto(server.url)
    expect(heading(page, "Choose a dataset")).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.insert_text("shop.")
    expect(page.get_by_role("option", selected=True)).to_contain_text("shop.raw")
    for _ in ("shop.board", "shop.stock", "shop.orders"):
        page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect_cards(page, AROUND_ORDERS)

    tab_to(page, link(page, "Expand downstream of shop.revenue"))
    page.keyboard.press("Enter")
    expect(link(page, "Collapse downstream of shop.revenue")).to_be_focused()
    tab_to(page, link(page, "Why shop.revenue feeds shop.board"))
    page.keyboard.press("Enter")
    tab_to(page, link(panel(page), "total → figure"))
    page.keyboard.press("Enter")
    expect(heading(page, "Without total")).to_be_visible()


@pytest.mark.also_firefox
def test_it_asks_for_the_token_until_it_is_right(page, complaints, tmp_path):
    complaints.expect(401)
    with serving_events(tmp_path, shop(), '[web]\nread_token = "open-sesame"\n') as server:
        page.goto(f"{server.url}/#/lineage?name=shop.orders")
        dialog = page.get_by_role("dialog", name="This server needs a token")
        token = dialog.get_by_label("Token", exact=True)
        expect(token).to_be_focused()
        page.keyboard.press("Escape")
        expect(page.locator("main")).to_contain_text("needs a token")
        page.get_by_role("button", name="Try again").click()
        token.fill("wrong")
        token.press("Enter")
        expect(dialog).to_contain_text("refused")
        token.fill("open-sesame")
        token.press("Enter")
        expect_cards(page, AROUND_ORDERS)
        assert "sesame" not in page.url
        page.reload()
        expect_cards(page, AROUND_ORDERS)


@pytest.mark.parametrize("token", ["", "open-sesame"])
def test_an_empty_state_gives_an_event_to_send(page, tmp_path, token):
    with serving(tmp_path, token and f'[web]\nintake_token = "{token}"') as server:
        page.goto(server.url)
        expect(heading(page, "There is no lineage yet")).to_be_visible()
        pasted(printed_command(page), STREAMPROC_TOKEN=token)
        page.reload()
        expect(link(page, "revenue")).to_be_visible()


@pytest.mark.parametrize("step", ["Expand downstream of shop.revenue", "Fleet"])
def test_a_server_that_has_gone_is_named(page, complaints, tmp_path, step):
    complaints.expect("ERR_CONNECTION_REFUSED")
    with serving_events(tmp_path, shop()) as server:
        visit(page, server, "shop.orders")
    gone = f"127.0.0.1:{server.port} does not answer"
    link(page, step).click()
    expect(page.get_by_text(gone)).to_be_visible()
    page.get_by_role("combobox", name="Search").fill("shop")
    expect(page.get_by_role("listbox")).to_contain_text(gone)


def brightness(element, style):
    colour = element.evaluate("(element, style) => getComputedStyle(element)[style]", style)
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / (3 * 255)


@pytest.mark.parametrize(("system", "other"), [("light", "dark"), ("dark", "light")])
def test_the_theme_is_the_systems_until_the_other_is_chosen(new_page, server, system, other):
    def expect_theme(theme):
        for element in (page.locator("body"), card(page, "shop.raw")):
            paper, ink = (brightness(element, style) for style in ("backgroundColor", "color"))
            assert (paper - ink if theme == "light" else ink - paper) > 0.5

    page = new_page(color_scheme=system)
    visit(page, server, "shop.orders")
    expect_theme(system)
    page.get_by_role("button", name=f"{other} theme").click()
    expect_theme(other)
    page.reload()
    expect_theme(other)


def test_the_policy_allows_nothing_but_the_servers_own_files(server):
    header = server.request("GET", "/")[1]["Content-Security-Policy"]
    policy = dict(directive.strip().split(" ", 1) for directive in header.split(";"))
    assert policy.pop("require-trusted-types-for") == "'script'"
    assert policy["default-src"] == policy["base-uri"] == policy["frame-ancestors"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'"}
