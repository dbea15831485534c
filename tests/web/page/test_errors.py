"""What goes wrong reaches the page as a sentence, with none of Python's names."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.broker import free_port
from tests.support.events import run_event
from tests.support.lineage_page import region
from tests.support.serving import ONE, event_into, serving


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    sink = f'[[sinks]]\ntype = "datahub"\nurl = "http://127.0.0.1:{free_port()}"\nlinger = "1ms"\n'
    with serving(tmp_path_factory.mktemp("errors"), sink) as running:
        yield running


def test_a_catalog_that_is_down(page, server):
    server.request("POST", ONE, event_into("db.b"))
    page.goto(f"{server.url}/#/fleet")
    expect(region(page, "Catalogs")).to_contain_text("does not answer (connection refused)")


def test_a_link_with_a_bad_value(page, server, complaints):
    complaints.expect(400)
    page.goto(f"{server.url}/#/unused?since={'x' * 10_000}"[:6000])
    expect(page.locator("main")).to_contain_text("since: Expected text with a length of at most")


@pytest.mark.parametrize(
    ("path", "body", "sentence"),
    [
        ("datasets?limit=x", None, "limit: Expected a whole number"),
        ("datasets?limit=0", None, "limit: Expected a whole number of at least 1"),
        ("datasets?colour=x", None, "parameters: There is no field `colour`"),
        ("goal-status", None, "parameters: The field `goal` is missing"),
        ("dead-letters/x", None, "id: The text is not in the expected form"),
        ("goal-marks?goal=a&mark=x", "", "mark: Expected none or not-ready or ready"),
        ("lineage/batch", '[{"run":', "The data ends too soon"),
        (
            "lineage",
            json.dumps(run_event(job=7)),
            "Expected text, got a whole number, at `$.job.name`",
        ),
    ],
)
def test_a_bad_request(server, path, body, sentence):
    _, _, answer = server.request("GET" if body is None else "POST", f"/api/v1/{path}", body)
    assert json.loads(answer)["error"].endswith(sentence)
