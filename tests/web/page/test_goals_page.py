from playwright.sync_api import expect

from streamproc.demo import TRACKS, click_writes
from tests.support.serving import serving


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
