"""The Fleet and Watermarks views say what they do not know, while real parts fail."""

import json
import os
import re
import signal
import socket
from contextlib import contextmanager, suppress

import pytest
from playwright.sync_api import expect

from streamproc.model.dumps import dump_record
from streamproc.model.records import Record
from tests.support.broker import Broker, require_java_and_maven
from tests.support.catalogs.datahub_server import Gms
from tests.support.catalogs.rig import sink_toml, wait_for
from tests.support.commands import streamproc
from tests.support.deployment import PATIENCE_SECONDS, Deployment
from tests.support.fleet_events import edge_event, position
from tests.support.lineage_page import pasted, printed_command, region, wait
from tests.support.serving import ONE, event_into, request, serving

SLOW = {"timeout": PATIENCE_SECONDS * 1000}
PIECE = [("sp-chunk-index", b"0"), ("sp-chunk-count", b"3")]


@pytest.fixture
def page(new_page):
    return new_page(viewport={"width": 1280, "height": 800})


@pytest.fixture
def own_broker(tmp_path):
    require_java_and_maven()
    broker = Broker(tmp_path / "kafka")
    broker.start()
    yield broker
    broker.stop()


@pytest.fixture
def fleet(own_broker, tmp_path):
    deployment = Deployment(own_broker.address, tmp_path)
    yield deployment
    deployment.close()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The oldest unfinished record and the newest dead letter are the last by name."""
    folder = tmp_path_factory.mktemp("outages")
    (config := folder / "run.toml").write_text('[[sources]]\ntopic = "view"\n')

    def run(partition, start, pieces, bad):
        values = [(b"part", [("sp-chunk-id", b"%d" % n), *PIECE]) for n in range(pieces)]
        records = [
            Record("view", partition, offset, 1, None, *each)
            for offset, each in enumerate(values + [(b"{", [])] * bad, start)
        ]
        (dump := folder / f"{partition}-{start}.jsonl").write_bytes(
            b"\n".join(map(dump_record, records))
        )
        done = streamproc(*map(str, ("run", dump, "--state", folder / "state", "--config", config)))
        assert done.exit_code == 3, done.output

    run(1, 0, pieces=1, bad=60)
    run(0, 0, pieces=250, bad=1)
    run(1, 900, pieces=0, bad=1)
    with serving(folder, config.read_text()) as running:
        yield running


@contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def tile(page, label):
    return page.locator(".tile").filter(has=page.get_by_text(label, exact=True)).locator("strong")


def run_clock_until(page, locator):
    """In steps, since the page sets each timer only after the answers before it."""
    wait_for(lambda: page.clock.run_for(1000) or locator.is_visible())


def test_the_oldest_unfinished_record_is_on_top_and_all_can_be_reached(server, page):
    page.goto(f"{server.url}/#/watermarks")
    chunks = region(page, "Unfinished chunks")
    expect(chunks.locator("tbody tr").first).to_contain_text("view:1:0")
    expect(chunks).to_contain_text("Showing 200 of 251")
    chunks.get_by_role("link", name="Newer").click()
    expect(chunks.locator("tbody tr")).to_have_count(51)
    chunks.get_by_role("link", name="Back to the oldest").click()
    expect(chunks.locator("tbody tr")).to_have_count(200)


def test_the_newest_dead_letter_is_on_top_and_all_can_be_reached(server, page):
    page.goto(f"{server.url}/#/fleet?cause=invalid+JSON")
    letters = region(page, "Dead letters: invalid JSON")
    expect(letters.locator("tbody tr").first).to_contain_text("view:1:900")
    expect(letters).to_contain_text("Showing 50 of 62")
    first = letters.locator("code.whole").all_inner_texts()
    letters.get_by_role("link", name="Older").click()
    expect(letters.locator("tbody tr")).to_have_count(12)
    assert len({*first, *letters.locator("code.whole").all_inner_texts()}) == 62


def test_the_letters_of_a_clicked_cause_are_on_screen(server, page):
    page.goto(f"{server.url}/#/fleet")
    page.get_by_role("link", name="invalid JSON").click()
    letters = region(page, "Dead letters: invalid JSON")
    expect(letters.locator("tbody tr").first.locator("td").last).to_be_in_viewport(ratio=1)
    expect(letters).to_be_in_viewport(ratio=0.99)


@pytest.mark.parametrize("view", ["goals", "fleet", "watermarks"])
def test_a_paused_server_leaves_a_notice_until_it_answers(server, page, view):
    page.clock.install()
    page.goto(f"{server.url}/#/{view}")
    expect(page.locator("main:not([aria-busy]) > *")).to_be_visible()
    notice = page.get_by_role("alert").filter(has_text="may be out of date")
    with paused(server.process.pid):
        run_clock_until(page, notice)
        expect(notice).to_contain_text("has not answered")
        shown = page.locator("main").inner_text()
        page.clock.run_for(4000)
        assert re.findall("As of .*", page.locator("main").inner_text()) == re.findall(
            "As of .*", shown
        )
    expect(notice).to_be_hidden()


def test_a_selection_holds_the_picture_and_says_so(server, page):
    page.clock.install()
    page.goto(f"{server.url}/#/fleet")
    page.get_by_role("heading", name="Fleet").select_text()
    notice = page.get_by_text("while text is selected")
    run_clock_until(page, notice)
    assert page.evaluate("getSelection().toString()") == "Fleet"
    page.evaluate("getSelection().removeAllRanges()")
    expect(notice).to_be_hidden()


def test_a_failed_reload_shows(tmp_path, page):
    with serving(tmp_path) as server:
        page.goto(f"{server.url}/#/fleet")
        server.config.write_text("[nameing]\n")
        server.process.send_signal(signal.SIGHUP)
        failure = page.get_by_text("A reload failed, so the old rules stay")
        expect(failure).to_contain_text("nameing")
        expect(failure).to_be_in_viewport()
        server.config.write_text("")
        server.process.send_signal(signal.SIGHUP)
        expect(failure).to_be_hidden()
        page.close()


def test_a_catalog_that_hangs_or_refuses_is_not_shown_as_well(tmp_path, page):
    with Gms() as catalog, socket.create_server(("127.0.0.1", 0)) as silent:
        catalog.poison["db.bad"] = 422
        hung = f"http://127.0.0.1:{silent.getsockname()[1]}"
        sinks = sink_toml(catalog, name="picky") + sink_toml(catalog, name="hung", url=hung)
        with serving(tmp_path, sinks) as server:
            for target in ("db.bad1", "db.bad2", "db.bad3", "db.good"):
                server.request("POST", ONE, event_into(target), Content_Type="application/json")
            page.goto(f"{server.url}/#/fleet")
            catalogs = region(page, "Catalogs")
            picky, hanging = (catalogs.locator("tbody tr").nth(at) for at in range(2))
            expect(picky.locator(".tag.warn")).to_have_text("3 datasets refused")
            expect(catalogs.locator(".notice")).to_contain_text("db.bad2")
            expect(hanging.locator(".tag.warn")).to_have_text("retrying")
            expect(hanging).to_contain_text("has not answered for 15 s")
            expect(catalogs.locator(".tag.good")).to_have_count(0)
            page.close()


def test_a_fleet_loses_a_worker_and_then_kafka(own_broker, fleet, page, new_page, complaints):
    complaints.expect(503)
    topic = wait(fleet.create(fleet.topic("view"), 2))
    fleet.configure({"name": "view", "topic": topic})
    marked = [{"partition": n, "value": edge_event("a"), "headers": position(3, 7)} for n in (0, 1)]
    wait(fleet.produce(topic, marked))
    workers = {f"127.0.0.1:{w.port}": w for w in map(fleet.start_worker, ("one", "two"))}
    doomed, partition = wait(fleet.wait_for(lambda: a_settled_owner(workers)))
    (url,) = (f"http://{host}" for host in workers if host != doomed)

    page.goto(f"{url}/#/fleet")
    running = tile(page, "Lanes running")
    all_running = re.compile(r"^(\d+) of \1$")
    expect(running).to_have_text(all_running, **SLOW)
    check_rejected_records_show_in_both_sections(fleet, topic, page)
    check_the_printed_replay_works(fleet, page)

    marks = new_page()
    marks.goto(f"{url}/#/watermarks?source=view&partition={partition}&rt=3&cluster=0&epoch=0")
    expect(region(marks, "Selected cell")).to_contain_text("Reset this mark")
    expect(tile(marks, "Marks")).to_have_text("2")
    # Without Kafka no other worker can take over, so the lane stays without an owner.
    kafka = int((own_broker.folder / str(own_broker.port) / "pid").read_text())
    with paused(kafka):
        workers[doomed].kill()
        expect(marks.get_by_text("The cell in this link is unavailable")).to_be_visible()
        expect(tile(marks, "Marks")).to_have_text(re.compile("at least 1|unknown"))
        expect(tile(marks, "Alarms")).to_have_text("unknown")
        expect(marks.get_by_text("may have been reset")).to_have_count(0)
    expect(region(marks, "Selected cell")).to_contain_text("Reset this mark", **SLOW)
    marks.close()

    gone = page.locator("article.worker", has_text=doomed)
    expect(gone).to_contain_text("It left the group", **SLOW)
    expect(tile(page, "Workers answering")).to_have_text("1 of 2")
    expect(page.get_by_text(re.compile(r"No standby for \d+ lanes"))).to_be_visible()
    expect(running).to_have_text(all_running, **SLOW)

    with paused(kafka):
        check_kafka_is_shown_as_away(page)
        lag = tile(page, "Lag of ingest")
        expect(lag).to_have_text(re.compile(r"^\d\d s$"))
        expect(lag).not_to_have_text(lag.inner_text())
    expect(running).to_have_text(all_running, **SLOW)
    os.kill(kafka, signal.SIGKILL)
    check_kafka_is_shown_as_away(page)
    page.close()


def a_settled_owner(workers):
    """The host of a worker and its view partition, once both workers run all their lanes."""
    with suppress(ConnectionError):
        port = next(iter(workers.values())).port
        found = json.loads(request(port, "GET", "/api/v1/workers")[2])
        lanes = [(each["url"], lane) for each in found["workers"] for lane in each["lanes"]]
        owners = {
            url.removeprefix("http://"): lane["lane"][-1]
            for url, lane in lanes
            if lane["role"] == "owner" and lane["lane"].startswith("ingest/view/")
        }
        is_running = found["complete"] and all(lane["phase"] == "running" for _, lane in lanes)
        if is_running and len(owners) == 2 and not found["lanes_without_standby"]:
            return owners.popitem()
    return None


def check_rejected_records_show_in_both_sections(fleet, topic, page):
    letters, sources = region(page, "Dead letters"), region(page, "Records by source")
    expect(letters).to_contain_text("No record has been rejected")
    wait(fleet.produce(topic, [{"partition": 0, "value": b"{"}] * 17))
    expect(sources.get_by_role("cell", name="17", exact=True)).to_be_visible()
    assert "No record has been rejected" not in letters.inner_text()
    expect(letters.get_by_role("cell", name="17", exact=True)).to_be_visible()


def check_the_printed_replay_works(fleet, page):
    page.get_by_role("link", name="invalid JSON").click()
    line = printed_command(region(page, "Dead letters: invalid JSON"))
    # As in a worker's own shell, which has both variables.
    shell = {
        "STREAMPROC_CONFIG": str(fleet.config),
        "STREAMPROC_STATE": str(fleet.workers[0].state),
    }
    assert "Sent 17 dead letters" in pasted(f"{line} 2>&1", **shell)
    page.go_back()


def check_kafka_is_shown_as_away(page):
    expect(tile(page, "Lanes running")).to_have_text(re.compile("^0 of"), **SLOW)
    lags = [tile(page, f"Lag of {stage}") for stage in ("ingest", "jobs", "graph")]
    assert not {lag.inner_text() for lag in lags} & {"0 s", "0.0 s"}
    lanes = region(page, "Lanes")
    expect(lanes).to_contain_text("waiting")
    expect(lanes.get_by_role("cell", name="0 s", exact=True)).to_have_count(0)
