"""What the Lineage view says of lists, counts and traces that are too large to draw."""

from playwright.sync_api import expect

from tests.support.large_graph import HUB
from tests.support.lineage_page import link, panel, visit


def test_a_hub_counts_all_its_consumers(page, large_server):
    visit(page, large_server, HUB)
    expect(link(panel(page), "Downstream")).to_have_text("Downstream 500")
