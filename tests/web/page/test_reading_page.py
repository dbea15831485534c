"""Finding a dataset among 5,000, and reading what was asked for at 1280 by 800."""

import re
from itertools import pairwise
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.events import METASTORE, dataset, run_event
from tests.support.large_graph import (
    CHAIN,
    CONSUMERS,
    HASHED,
    HUB,
    LAYERS,
    ORDERS,
    REGIONAL,
    WORLDWIDE,
    written,
)
from tests.support.lineage_page import card, graph, heading, link, panel, serving_events, visit

SHORT = ["mmm.www_mom_wow", "dw.dim_customer_home", "shop.raw"]
TALL = [f"tall.branch_{n}" for n in range(8)]
FAILED_CHAIN = [f"failed.step_{n:02}" for n in range(12)]
LOOKALIKES = [
    f"{region}.finance_reporting.daily_revenue_by_{what}_and_channel"
    for region in ("emea", "apac")
    for what in ("product", "country")
]

# What a sighted reader gets of each name, or null where the box cuts it.
READ = """names => names.map((name) => {
  const runs = [...name.firstChild.childNodes];
  const shown = runs.map((run) => (run.offsetWidth < 20 && run.className ? "…" : run.textContent));
  return name.scrollWidth > name.clientWidth ? null : shown.join("");
})"""
HIDDEN = """cards => cards.filter((card) => {
  const { left, right, top, bottom } = card.getBoundingClientRect();
  const frame = card.closest(".canvas").getBoundingClientRect();
  const covers = [...document.querySelectorAll(".banners > *, .zoom")]
    .map((each) => each.getBoundingClientRect())
    .some((box) => box.left < right && left < box.right && box.top < bottom && top < box.bottom);
  return covers || left < frame.left || right > frame.right
    || top < frame.top || bottom > frame.bottom;
}).map((card) => card.textContent)"""


def events():
    raw = "shop.raw"
    yield written("sales.orders", [raw], {"amount": [(raw, "cents")], "buyer.city": [(raw, "to")]})
    yield written(
        "sales.orders_eu", ["sales.orders", "shop.rates"], {"net": [("sales.orders", "amount")]}
    )
    yield written("sales.board", ["sales.orders_eu"])
    yield written("old.sales.orders", [raw])
    yield written("shop.café", [raw])
    yield run_event([raw], ["shop.gone"], job="fill", run="fill")
    yield run_event([], [dataset("shop.gone", lifecycle="DROP")], job="drop", run="drop", at=60)
    yield run_event([raw], [dataset("/lake/zone7/t1", symlink="shop.stored")], job="store")
    yield from (written(target, [source]) for source, target in pairwise(FAILED_CHAIN))
    yield run_event([], FAILED_CHAIN[:1], job="fails", run="fails") | {"eventType": "FAIL"}
    yield written("names.short", SHORT)
    yield written("names.long", LOOKALIKES)
    for branch in TALL:
        yield written(branch, ["tall.root"])
        yield from (written(f"{branch}_leaf_{n}", [branch]) for n in range(12))


@pytest.fixture(scope="module")
def server(chromium, tmp_path_factory):
    with serving_events(tmp_path_factory.mktemp("reading"), events()) as server:
        yield server


@pytest.fixture
def page(new_page):
    return new_page(viewport={"width": 1280, "height": 800})


def search_box(page, server):
    page.goto(f"{server.url}/#/jobs")
    return page.get_by_role("combobox", name="Search")


def matches(page):
    return page.get_by_role("listbox")


def trace(page, server, name, column):
    query = urlencode({"ns": METASTORE, "name": name, "column": column})
    page.goto(f"{server.url}/#/lineage?{query}")
    expect(page.locator(".tracing")).to_contain_text(f"{name}.{column}")


def go_on(page, parameter, names):
    """As by a pasted link, which leaves the focus outside the view."""
    keys = [(parameter, f'["{METASTORE}","{name}"]') for name in names]
    page.goto(f"{page.url}&{urlencode(keys)}")


def expect_on_screen(cards):
    expect(cards.first).to_be_attached()
    assert cards.evaluate_all(HIDDEN) == []


def zoom(page):
    return float(page.locator(".scene").evaluate("scene => scene.style.zoom"))


class HeldSearches:
    """Holds back the searches whose URL matches, until the test lets each go to the server."""

    def __init__(self, page, pattern):
        self._page, self.held = page, []
        page.route(re.compile(pattern), self._hold)

    def _hold(self, route):
        self.held.append(route)
        self._page.evaluate("count => { window.held = count; }", len(self.held))

    def wait_for(self, count):
        self._page.wait_for_function("count => window.held >= count", arg=count)
        return self.held[count - 1]

    def release(self, count):
        route = self.wait_for(count)
        with self._page.expect_request_finished(lambda each: each.url == route.request.url):
            route.continue_()


WITH_COLUMNS = r"/search\?(?!.*kind=)"


def test_search_ranks_all_matches_and_does_not_wait_for_columns(page, large_server):
    HeldSearches(page, WITH_COLUMNS)
    box = search_box(page, large_server)
    box.fill("orders")
    expect(page.get_by_role("option").first.locator(".name")).to_have_text(ORDERS)
    expect(matches(page)).to_contain_text("Showing 12 of")
    expect(matches(page)).to_contain_text("Searching columns")
    box.press("Enter")
    expect(heading(panel(page), ORDERS)).to_be_visible()


@pytest.mark.parametrize(
    ("text", "shown", "title"),
    [
        ("orders.amount", "amount", "Without amount"),
        ("orders.buyer.city", "buyer.city", "Without buyer.city"),
        ("/lake/zone7", "by its path", "shop.stored"),
        ("cafe", "shop.café", "shop.café"),
        ("sales.orders", "sales.orders", "sales.orders"),
        ("shop.gone", "dropped", "shop.gone"),
    ],
)
def test_the_best_match_is_first_and_enter_opens_it(page, server, text, shown, title):
    box = search_box(page, server)
    box.fill(text)
    expect(page.get_by_role("option").first).to_contain_text(shown)
    box.press("Enter")
    expect(heading(panel(page), title)).to_be_visible()


def test_no_match_is_said_only_once_columns_are_searched(page, server):
    slow = HeldSearches(page, WITH_COLUMNS)
    box = search_box(page, server)
    box.fill("sales.orders.nonsense")
    slow.wait_for(1)
    expect(matches(page)).to_have_text("Searching columns…")
    slow.release(1)
    expect(matches(page)).to_contain_text("No dataset, column or job matches")
    expect(page.get_by_role("option")).to_have_count(0)

    box.fill("orders.amount")
    box.press("Enter")
    slow.release(2)
    expect(heading(panel(page), "Without amount")).to_be_visible()


def test_a_late_answer_does_not_replace_a_newer_one(page, server):
    slow = HeldSearches(page, WITH_COLUMNS)
    box = search_box(page, server)
    box.fill("amount")
    slow.wait_for(1)
    for text in ("cafe", "sales."):
        box.fill(text)
    expect(page.get_by_role("option", name="sales.board").first).to_be_visible()
    box.press("ArrowDown")
    chosen = page.get_by_role("option", selected=True).get_attribute("href")
    slow.release(1)
    assert "q=sales." in slow.wait_for(2).request.url
    expect(matches(page)).not_to_contain_text("amount")
    slow.release(2)
    expect(matches(page)).not_to_contain_text("Searching")
    expect(page.get_by_role("option", selected=True)).to_have_attribute("href", chosen)


def test_datasets_stay_when_columns_cannot_be_searched(page, complaints, server):
    complaints.expect("ERR_FAILED")
    page.route(re.compile(WITH_COLUMNS), lambda route: route.abort())
    search_box(page, server).fill("cafe")
    expect(matches(page)).to_contain_text("Columns could not be loaded")
    expect(page.get_by_role("option").first).to_contain_text("shop.café")


@pytest.mark.parametrize("composing", [{"isComposing": True}, {"keyCode": 229}])
def test_enter_in_an_input_method_picks_nothing(page, server, composing):
    box = search_box(page, server)
    box.fill("cafe")
    expect(page.get_by_role("option").first).to_be_visible()
    box.dispatch_event("keydown", {"key": "Enter", **composing})
    assert box.input_value() == "cafe"


def test_escape_closes_the_token_dialog_that_search_opened(page, complaints, tmp_path):
    complaints.expect(401)
    table = [written("shop.orders", ["shop.raw"])]
    with serving_events(tmp_path, table, '[web]\nread_token = "open-sesame"\n') as server:
        box, dialog = search_box(page, server), page.get_by_role("dialog")
        expect(dialog).to_be_visible()
        page.keyboard.press("Escape")
        expect(page.locator("main")).to_contain_text("needs a token")
        box.fill("ord")
        expect(dialog).to_be_visible()
        page.keyboard.press("Escape")
        expect(matches(page)).to_contain_text("needs a token")
        expect(dialog).to_be_hidden()
        box.fill("orders")
        dialog.get_by_label("Token", exact=True).fill("open-sesame")
        page.keyboard.press("Enter")
        expect(page.get_by_role("option").first).to_contain_text("shop.orders")


@pytest.mark.parametrize("target", ["sales.orders", "sales.board"], ids=["present", "absent"])
def test_escape_closes_an_edges_panel_wherever_the_focus_is(page, server, target):
    visit(page, server, "shop.raw")
    go_on(page, "edge", ["shop.raw", target])
    expect(panel(page)).to_contain_text("↓ feeds")
    page.keyboard.press("Escape")
    expect(heading(panel(page), "shop.raw")).to_be_visible()


def test_names_that_differ_at_the_start_are_told_apart(page, large_server):
    visit(page, large_server, WORLDWIDE)
    link(panel(page), "Upstream").click()
    expect(panel(page).locator(".pair")).to_have_count(2)
    for name, region in zip(REGIONAL, ("emea", "apac"), strict=True):
        for within in (graph(page), panel(page)):
            label = within.locator(".name").filter(has_text=name)
            (read,) = label.evaluate_all(READ)
            assert re.fullmatch(rf".*{region}.*by_product", read or "")


def test_long_names_keep_every_difference_and_short_ones_are_whole(page, server):
    visit(page, server, "names.long")
    read = graph(page).locator(".name").evaluate_all(READ)
    assert None not in read
    assert len(set(read)) == len(LOOKALIKES) + 1
    visit(page, server, "names.short")
    assert set(graph(page).locator(".name").evaluate_all(READ)) == {*SHORT, "names.short"}


@pytest.mark.parametrize(
    ("name", "column", "end"), [(CHAIN[0], "value", CHAIN[20]), (HASHED, "row_hash", LAYERS[0])]
)
def test_a_long_trace_can_be_read_from_end_to_end(page, large_server, name, column, end):
    trace(page, large_server, name, column)
    expect(card(page, end)).to_be_attached()
    expect_on_screen(graph(page).locator(".card"))
    assert zoom(page) > 0.5


def test_a_wide_trace_is_on_screen_and_a_click_enlarges_a_card(page, large_server):
    trace(page, large_server, HUB, "id")
    expect_on_screen(graph(page).locator(".card"))
    card(page, CONSUMERS[7]).locator(".row").click()
    expect(heading(panel(page), CONSUMERS[7])).to_be_visible()
    expect_on_screen(card(page, CONSUMERS[7]))
    assert zoom(page) > 0.5


def test_the_more_card_is_on_screen(page, large_server):
    visit(page, large_server, HUB)
    expect_on_screen(link(graph(page), "more downstream"))
    visit(page, large_server, CONSUMERS[-1])
    link(page, f"Expand downstream of {HUB}").click()
    expect_on_screen(link(graph(page), "more downstream"))


def test_fit_shows_every_card(page, server):
    visit(page, server, "tall.root")
    go_on(page, "down", TALL)
    expect(link(graph(page), "more downstream")).to_have_count(len(TALL))
    page.get_by_role("button", name="Fit the graph").click()
    expect_on_screen(graph(page).locator(".card"))
    fitted = zoom(page)
    page.get_by_role("button", name="Zoom out").click()
    assert zoom(page) < fitted * 1.05


def test_an_incident_is_shown_whole_and_legible(page, server):
    page.goto(f"{server.url}/#/incidents")
    link(page, "Show in the graph").click()
    expect(graph(page).locator(".card")).to_have_count(len(FAILED_CHAIN))
    expect_on_screen(graph(page).locator(".card"))
    assert zoom(page) >= 0.55


def show(page, name):
    row = panel(page).locator(".pair .row").filter(has_text=name)
    row.get_by_text("Show").click()
    expect_on_screen(card(page, name))


def test_show_draws_a_neighbour_in_a_trace(page, large_server):
    trace(page, large_server, HUB, "id")
    link(graph(page), "more downstream").click()
    show(page, CONSUMERS[30])
    expect(page.locator(".tracing")).to_be_visible()


def test_show_leaves_a_trace_for_a_neighbour_that_it_does_not_reach(page, server):
    trace(page, server, "sales.orders", "amount")
    card(page, "sales.orders_eu").locator(".row").click()
    expect(heading(panel(page), "sales.orders_eu")).to_be_visible()
    link(panel(page), "Upstream").click()
    show(page, "shop.rates")


def test_show_draws_a_neighbour_that_was_collapsed(page, server):
    leaf = f"{TALL[0]}_leaf_9"
    visit(page, server, TALL[0])
    link(graph(page), "more downstream").click()
    show(page, leaf)
    link(page, f"Collapse downstream of {TALL[0]}").click()
    expect(card(page, leaf)).to_have_count(0)
    show(page, leaf)


def test_show_draws_a_neighbour_of_a_dataset_that_was_collapsed(page, server):
    visit(page, server, "sales.orders")
    card(page, "sales.orders_eu").locator(".row").click()
    expect(heading(panel(page), "sales.orders_eu")).to_be_visible()
    link(panel(page), "Upstream").click()
    expect(panel(page).locator(".pair")).to_have_count(2)
    link(page, "Collapse downstream of sales.orders").first.click()
    expect(card(page, "sales.orders_eu")).to_have_count(0)
    show(page, "shop.rates")
