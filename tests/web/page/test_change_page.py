"""The Check SQL view, in a real browser against `streamproc serve`."""

import pytest
from playwright.sync_api import expect

from tests.support.commands import streamproc
from tests.support.serving import serving

MARKUP = "<img src=x onerror=alert(1)>"
WAREHOUSE = f"""
create table orders (id int, amount int, note text);
create view paid as select id, amount from orders;
create view "{MARKUP}" as select amount from orders;
"""


@pytest.mark.also_firefox
def test_pasted_sql_is_judged_and_drawn(page, tmp_path):
    (tmp_path / "shop.sql").write_text(WAREHOUSE)
    state = str(tmp_path / "state")
    streamproc("run", str(tmp_path / "shop.sql"), "--dialect=postgres", "--state", state)
    with serving(tmp_path) as server:
        page.goto(server.url)
        page.get_by_role("link", name="Check SQL").click()
        box, status = page.get_by_label("Changed SQL"), page.get_by_role("status")
        check = page.get_by_role("button", name="Check", exact=True)
        page.get_by_label("dialect").fill("postgres")

        box.fill("alter table orders drop column amount")
        check.click()
        expect(status).to_contain_text("Breaks")
        cards = page.locator(".card")
        names = {"public.orders", "public.paid", f"public.{MARKUP}"}
        assert set(cards.locator(".name").all_text_contents()) == names
        expect(cards.locator(".outcome")).to_have_text(["changed", "will fail", "will fail"])
        expect(page.locator(".line")).to_have_count(2)
        expect(page.locator("main img")).to_have_count(0)
        assert "amount" not in page.url

        cards.get_by_text("public.paid").click()
        expect(page).to_have_title("public.paid · streamproc")
        page.go_back()
        expect(status).to_contain_text("Breaks")

        box.fill("alter table orders drop column note")
        expect(status).to_be_empty()
        check.click()
        expect(status).to_contain_text("Safe")
        expect(cards).to_have_count(0)

        box.fill("call refresh()")
        check.click()
        expect(status).to_contain_text("Unknown")
