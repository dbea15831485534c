import re
import signal

import pytest
from playwright.sync_api import expect

from streamproc.demo import TRACKS, click_writes
from tests.support.lineage_page import pasted, printed_command, region
from tests.support.serving import serving

CHAIN = "Blocking chain"
BERLIN = """
name = "sales"
version = "1.0.0"
zone = "Europe/Berlin"
variables = { region = { values = ["eu", "us"] } }

[[goals]]
name = "hourly"
dataset = "s3://lake/sales"
variables = ["dt", "hour", "region"]
end = 2025-03-05

[[goals]]
name = "daily"
variables = ["dt", "region"]
needs = [{ goal = "hourly" }]
end = 2025-03-05
"""


@pytest.fixture(scope="module")
def tracks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracks")
    (folder / "sales.toml").write_text(BERLIN)
    return folder


@pytest.fixture(scope="module")
def server(tmp_path_factory, tracks):
    with serving(tmp_path_factory.mktemp("goals"), f'[goals]\ntracks = "{tracks}"') as running:
        yield running


def chosen_window(page):
    return page.locator(".window[aria-current]")


@pytest.mark.also_firefox
def test_a_click_on_the_calendar_shows_the_blocking_chain(page, tmp_path):
    with serving(tmp_path, f'[goals]\ntracks = "{TRACKS}"') as server:
        for record in click_writes():
            assert server.request("POST", "/api/v1/lineage", record.value)[0] < 300
        page.goto(f"{server.url}/#/goals")
        expect(page.locator(".window")).to_have_count(48)
        expect(page.locator(".window.bad")).to_have_count(1)
        page.get_by_role("link", name="clicks / day_complete").click()
        page.get_by_role("link", name="dt=20250303 is not ready").click()
        chain = page.get_by_role("region", name="Blocking chain")
        expect(chain).to_contain_text("23 of 24 hours; missing hour=07")
        chain.get_by_role("link", name="hourly dt=20250303,hour=07").click()
        expect(page.locator(".window[aria-current]")).to_contain_text("07")
        page.goto("about:blank")  # or its next refresh would find the server gone


def test_a_link_to_a_witness_opens_the_calendar_of_its_values(page, server):
    page.goto(f"{server.url}/#/goals?goal=daily&witness=dt=20250303,region=us")
    region(page, CHAIN).get_by_role("link", name="hour=07,region=us").click()
    expect(chosen_window(page)).to_have_accessible_name(re.compile("hour=07,region=us"))
    expect(page.get_by_role("link", name="us", exact=True)).to_have_attribute(
        "aria-current", "true"
    )


def test_midnight_in_berlin_opens_its_own_day(page, server):
    page.goto(f"{server.url}/#/goals?goal=daily&witness=dt=20250303,region=eu")
    region(page, CHAIN).get_by_role("link", name="hour=00").click()
    expect(chosen_window(page)).to_have_accessible_name(re.compile("dt=20250303,hour=00"))


def test_a_copied_link_keeps_its_goal_when_a_track_is_added(page, new_page, server, tracks):
    page.goto(f"{server.url}/#/goals")
    page.locator(".window").first.click()
    expect(region(page, CHAIN)).to_be_visible()
    (added := tracks / "added.toml").write_text(BERLIN.replace("sales", "added"))
    try:
        (other := new_page()).goto(page.url)
        expect(other.get_by_role("link", name="added / hourly")).to_be_visible()
        expect(other.locator("[aria-current=true]").first).to_have_text("sales / hourly")
    finally:
        added.unlink()


def test_a_link_to_a_goal_that_is_gone_opens_no_other(page, server):
    page.goto(f"{server.url}/#/goals?track=sales&goal=weekly")
    expect(page.locator("main")).to_contain_text("has the goal sales / weekly")
    expect(page.locator(".window")).to_have_count(0)


def test_a_faulty_track_is_named_and_leaves_the_others(page, server, tracks):
    (faulty := tracks / "faulty.toml").write_text('name = "sales"\nversion = 2\ngoals = []\n')
    try:
        page.goto(f"{server.url}/#/goals?goal=daily&witness=dt=20250303,region=eu")
        expect(page.locator(".notice")).to_contain_text("faulty.toml: version: expected text")
        expect(chosen_window(page)).to_be_visible()
        line = printed_command(region(page, CHAIN))
        for variables in ({}, {"STREAMPROC_CONFIG": str(server.config)}):
            assert "is not ready" in pasted(line, 1, **variables)
        # It may be the latest version, so a question that names none has no answer.
        assert server.request("GET", "/api/v1/goal-status?goal=daily&track=sales")[0] == 503
    finally:
        faulty.unlink()


@pytest.mark.parametrize("row", [0, 13])
def test_a_clicked_hour_and_its_cause_are_both_on_screen(new_page, server, row):
    page = new_page(viewport={"width": 1280, "height": 800})
    page.goto(f"{server.url}/#/goals")
    page.locator(".window").nth(24 * row + 7).click()
    expect(region(page, CHAIN)).to_be_in_viewport(ratio=0.99)
    hour, chain = chosen_window(page).bounding_box(), region(page, CHAIN).bounding_box()
    assert 0 < hour["y"] < hour["y"] + hour["height"] < chain["y"]


def test_a_paused_server_leaves_the_calendar_under_a_notice(page, server):
    page.clock.install()
    page.goto(f"{server.url}/#/goals")
    expect(page.locator(".window").first).to_be_visible()
    server.process.send_signal(signal.SIGSTOP)
    try:
        page.clock.fast_forward(30_000)
        expect(page.get_by_text(re.compile(r"\d+ s old")).first).to_be_visible()
        expect(page.locator(".window").first).to_be_visible()
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(page.get_by_text(re.compile(r"\d+ s old"))).to_have_count(0)
