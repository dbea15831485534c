"""The Watermarks and Fleet views in a browser, on `streamproc serve` and on a fleet."""

import math
import re
import subprocess

import pytest
from msgspec import to_builtins
from playwright.sync_api import expect

from streamproc.cli.output.exits import SOME_REJECTED
from streamproc.model.dumps import dump_record
from streamproc.model.records import Record
from streamproc.queries.status.workers import (
    Departure,
    Membership,
    WorkerReport,
    join_reports,
    lane_reports,
)
from streamproc.runtime.lane_status import LaneStatus
from tests.support.deployment import Deployment, command
from tests.support.fleet_events import edge_event, position
from tests.support.lineage_page import pasted, printed_command, wait
from tests.support.serving import request, serving
from tests.support.view_log import ViewLog

AWKWARD = "-it's $(exit 1) <b>"
FIRST_CELL = "View partition 0, RT partition 3"


def messages(topic=AWKWARD):
    """A replay in view partition 0; an alarm, a bad record and a lone slice in partition 1."""

    def at(rt, offset, time=1):
        more = [("sp-upstream-topic", topic.encode()), ("sp-upstream-time", b"%d" % time)]
        return position(rt, offset) + more

    piece = [("sp-chunk-id", b"c"), ("sp-chunk-index", b"0"), ("sp-chunk-count", b"3")]
    for partition, value, headers in [
        (0, edge_event("a"), at(3, 1500)),
        (0, edge_event("a"), at(3, 1500)),
        (1, edge_event("a"), at(3, 1400)),
        (1, edge_event("a"), at(4, 60)),
        (1, edge_event("a"), at(4, 0, time=2)),
        (1, b"{", []),
        (1, b"part", piece),
    ]:
        yield {"partition": partition, "value": value, "headers": headers}


@pytest.fixture
def server(tmp_path):
    records = [
        Record("view", each["partition"], offset, 1, None, each["value"], each["headers"])
        for offset, each in enumerate(messages())
    ]
    (dump := tmp_path / "dump.jsonl").write_bytes(b"\n".join(map(dump_record, records)))
    (config := tmp_path / "run.toml").write_text('[[sources]]\ntopic = "view"\n')
    run = command("run", dump, "--state", tmp_path / "state", "--config", config)
    done = subprocess.run(run, capture_output=True)
    assert done.returncode == 3, done.stderr
    with serving(tmp_path) as running:
        yield running


@pytest.fixture
def fleet(broker, tmp_path):
    deployment = Deployment(broker.address, tmp_path)
    yield deployment
    deployment.close()


def part(page, name):
    return page.get_by_role("region", name=name, exact=True)


@pytest.mark.also_firefox
def test_arrow_keys_choose_a_cell_and_its_link_can_be_shared(server, page, new_page):
    page.goto(f"{server.url}/#/watermarks")
    expect(part(page, "Unfinished chunks")).to_contain_text("1 of 3")
    page.get_by_role("application").focus()
    for key, text in [
        ("ArrowDown", FIRST_CELL),
        ("ArrowRight", "It has no mark"),
        ("ArrowDown", "Alarm: the upstream seems to have been recreated"),
    ]:
        page.keyboard.press(key)
        expect(part(page, "Selected cell")).to_contain_text(text)
    (other := new_page()).goto(page.url)
    expect(part(other, "Selected cell")).to_contain_text("View partition 1, RT partition 4")


def test_the_command_of_a_clicked_cell_resets_that_mark_alone(server, page):
    page.goto(f"{server.url}/#/watermarks")
    page.locator(".cells.shade-1").click()  # the only one with a replay
    expect(part(page, "Selected cell")).to_contain_text(FIRST_CELL)
    line = page.locator(".command code").inner_text()
    page.close()
    server.process.terminate()
    server.process.wait()
    plan = pasted(f"{line} --yes", STREAMPROC_STATE=str(server.state))
    (reset,) = [each for each in plan.splitlines() if "is reset" in each]
    assert "ingest/view/0" in reset and AWKWARD in reset and "at 1500" in reset


def test_a_long_run_of_drops_shows_in_the_metrics_and_with_its_rewind(tmp_path, page):
    view = ViewLog("plain")
    view.write(range(200))
    view.write(range(150), word="new")
    (dump := tmp_path / "dump.jsonl").write_bytes(b"\n".join(map(dump_record, view.records)))
    view.write_config(config := tmp_path / "run.toml")
    run = ("run", dump, "--state", tmp_path / "state", "--config", config)
    subprocess.run(command(*run, "--records-out", tmp_path / "out"), check=True)
    with serving(tmp_path) as server:
        metrics = page.request.get(f"{server.url}/metrics").text()
        page.goto(f"{server.url}/#/watermarks")
        page.locator(".alarm-link").click()
        expect(part(page, "Selected cell")).to_contain_text("Dropped 150 records in a row")
        line = page.locator(".command code").first.inner_text()
        page.close()
    assert 'streamproc_watermark_alarms{source="rows_v1"} 1' in metrics
    assert 'streamproc_dropped_in_doubt{source="rows_v1"} 150' in metrics
    plan = pasted(line, STREAMPROC_STATE=str(server.state))
    assert "brings back the 150 records" in plan and "Done" in plan


@pytest.mark.also_firefox
def test_the_fleet_view_of_one_process_is_live_and_leads_to_lineage(server, page):
    page.goto(f"{server.url}/#/fleet")
    expect(part(page, "Process")).to_contain_text("runs every stage")
    page.get_by_role("link", name="invalid JSON").click()
    expect(part(page, "Dead letters: invalid JSON")).to_contain_text("view:1:5")
    server.request("POST", "/api/v1/lineage", edge_event("b"), Content_Type="application/json")
    part(page, "Recent changes").get_by_role("link", name="mart.b").click()
    expect(page).to_have_url(re.compile(r"#/lineage\?ns=hive.*&name=mart\.b$"))


def test_dead_letters_are_replayed_by_the_printed_command(server, page):
    page.goto(f"{server.url}/#/fleet?cause=invalid+JSON")
    line = printed_command(part(page, "Dead letters: invalid JSON"))
    page.close()
    server.process.terminate()
    server.process.wait()
    settings = {"STREAMPROC_CONFIG": str(server.state.with_name("run.toml"))}
    # It is still not JSON, so it is rejected again.
    printed = pasted(f"{line} 2>&1", SOME_REJECTED, STREAMPROC_STATE=str(server.state), **settings)
    assert "invalid JSON" in printed


def test_an_unavailable_part_leaves_the_others(server, page, complaints):
    complaints.expect(503)
    refusal = {"error": "the graph is being restored"}
    page.route("**/api/v1/changes?*", lambda route: route.fulfill(status=503, json=refusal))
    page.route("**/api/v1/dead-letters?*", lambda route: None)  # never answered
    page.goto(f"{server.url}/#/fleet")
    expect(part(page, "Recent changes")).to_contain_text(refusal["error"])
    expect(part(page, "Dead letters")).to_contain_text("Waiting for an answer")
    expect(part(page, "Records by source")).to_contain_text("1 watermark alarm")


def test_lanes_in_trouble_come_first(server, page):
    healthy = {f"jobs/{n}": LaneStatus("owner", "running") for n in range(20)}
    troubled = {
        "jobs/20": LaneStatus("owner", restore_done=50, restore_total=200),
        "jobs/21": LaneStatus("owner", "waiting", "the router"),
        "jobs/22": LaneStatus("owner", "running", oldest_ms=1, moved_at=-math.inf),
        "jobs/23": LaneStatus("owner", "running", topic="t", hidden=range(7, 9)),
    }
    report = WorkerReport("http://a:1", True, True, [], lane_reports(healthy | troubled))
    workers = to_builtins(join_reports([report], {"http://b:1": "it is away"}, ["graph"]))
    page.route("**/api/v1/workers?*", lambda route: route.fulfill(json=workers))
    page.goto(f"{server.url}/#/fleet")
    rows = part(page, "Lanes").locator("tbody tr")
    for at, text in enumerate(["no owner answers", "stalled", "25% of 200", "waiting the router"]):
        expect(rows.nth(at)).to_contain_text(text)
    expect(rows.nth(4)).to_contain_text("waiting a producer to end its open transaction at t:23:7")
    expect(page.get_by_text("it is away")).to_be_visible()
    expect(rows).to_have_count(12)
    page.get_by_role("link", name="Show all 25 lanes").click()
    expect(rows).to_have_count(25)


def test_a_worker_that_left_or_is_out_of_its_group_is_shown(server, page):
    lanes = lane_reports({"graph": LaneStatus("owner", "running")})
    member = Membership(True, 1, [Departure("http://gone:1", 1)])
    reports = [
        WorkerReport("http://a:1", True, False, [], [], None, member),
        WorkerReport("http://b:1", True, False, [], lanes, None, Membership(False, 1, [])),
    ]
    workers = to_builtins(join_reports(reports, {}, ["graph"]))
    page.route("**/api/v1/workers?*", lambda route: route.fulfill(json=workers))
    page.goto(f"{server.url}/#/fleet")
    cards = page.locator("article.worker")
    expect(cards).to_contain_text(["ready", "out of its group", "It left the group"])
    expect(page.get_by_text("No standby for 1 lane")).to_be_visible()
    expect(part(page, "Lanes")).to_contain_text("no owner answers")


def test_empty_views_say_what_to_do(tmp_path, page):
    with serving(tmp_path) as server:
        page.goto(f"{server.url}/#/watermarks")
        expect(part(page, "Heat map")).to_contain_text("Add a [[sources]] table")
        page.goto(f"{server.url}/#/fleet")
        expect(part(page, "Records by source")).to_contain_text(f"{server.url}/api/v1/lineage")
        page.close()


def test_a_worker_serves_the_page_for_its_whole_fleet(fleet, page, complaints):
    complaints.expect(503)  # while the graph moves between workers
    topic = wait(fleet.create(fleet.topic("view"), 2))
    fleet.configure({"name": "view", "topic": topic})
    wait(fleet.produce(topic, messages(topic="")))
    first, *_ = workers = [fleet.start_worker(f"state{n}") for n in range(3)]
    wait(fleet.wait_for(lambda: all(is_ready(worker) for worker in workers)))

    page.goto(f"http://127.0.0.1:{first.port}/#/fleet")
    expect(part(page, "Workers").get_by_text("ready", exact=True)).to_have_count(3)
    expect(part(page, "Lanes")).to_contain_text("ingest/view/1")
    expect(part(page, "Recent changes")).to_contain_text("mart.a")
    page.goto(f"{page.url.partition('#')[0]}#/watermarks?partition=0&rt=3&cluster=0&epoch=0")
    line = page.locator(".command code").inner_text()
    # As in a worker's own shell, which has that variable.
    plan = pasted(line, STREAMPROC_CONFIG=str(fleet.config), STREAMPROC_STATE=str(first.state))
    assert "Plan for the fleet" in plan and plan.count("is reset") == 1 and "at 1500" in plan
    page.close()


def is_ready(worker):
    try:
        return request(worker.port, "GET", "/readyz")[0] == 200
    except ConnectionError:
        return False
