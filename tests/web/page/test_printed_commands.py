"""Each command that the page prints, pasted into a shell, on a server with tokens and without."""

import json
import os
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from streamproc.demo import TRACKS
from streamproc.model.dumps import dump_record
from streamproc.model.records import Record
from tests.support.broker import free_port
from tests.support.catalogs.datahub_server import Gms
from tests.support.catalogs.rig import Rig, makes, makes_nothing, wait_for
from tests.support.commands import streamproc
from tests.support.deployment import command
from tests.support.events import METASTORE
from tests.support.fleet_events import edge_event, position
from tests.support.lineage_page import pasted, printed_command, region, shell_variables
from tests.support.serving import request, serving

AWKWARD = "-it's $(exit 1)"
LONG = 2**53 + 1


@pytest.fixture(scope="module", params=[(), ("read", "admin", "intake")], ids=["open", "tokens"])
def tokens(request):
    return {role: f"{role}-secret" for role in request.param}


def web_table(tokens):
    return "[web]\n" + "".join(f'{role}_token = "{token}"\n' for role, token in tokens.items())


@pytest.fixture
def visit(page, complaints, tokens):
    complaints.expect(401)

    def open_view(server, view):
        page.goto(f"{server.url}/#/{view}")
        if tokens and not page.evaluate("sessionStorage.length"):
            page.get_by_label("Token", exact=True).fill(tokens["read"])
            page.keyboard.press("Enter")

    return open_view


def as_told(within, server, tokens):
    """The variables of one who does as the page says, and sets no token unless it says to."""
    variables = {"STREAMPROC_STATE": str(server.state), "STREAMPROC_CONFIG": str(server.config)}
    roles = {"to web.admin_token": "admin", "to your token": "read", "to it": "intake"}
    for words, role in roles.items():
        if tokens and f"STREAMPROC_TOKEN {words}" in within.inner_text():
            variables["STREAMPROC_TOKEN"] = tokens[role]
    return variables


def paste_from(within, server, tokens, status=0):
    return pasted(printed_command(within), status, "y", **as_told(within, server, tokens))


def deliver(rig, *events):
    """In a process, since Playwright has this thread's event loop."""
    subprocess.run(command("run", rig.file(events), *rig.options), capture_output=True)


@pytest.fixture(scope="module")
def catalog():
    with Gms() as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def server(tmp_path_factory, tokens, catalog):
    """Its sink holds back the removal of two edges."""
    rig = Rig(tmp_path_factory.mktemp("commands"), catalog)
    rig.configure(f'{web_table(tokens)}[goals]\ntracks = "{TRACKS}"', max_removals=1)
    first = [makes("db.b", "db.a:email", job=AWKWARD), *(makes(f"db.t{n}", "db.a") for n in "01")]
    deliver(rig, *first)
    deliver(rig, *(makes_nothing(f"db.t{n}") for n in "01"))
    with serving(rig.folder, rig.config.read_text()) as running:
        yield running


@pytest.mark.parametrize(
    ("view", "status", "printed"),
    [
        (f"lineage?ns={METASTORE}&name=db.a&list=impact", 1, "db.b"),
        ("audit?column=*mail*", 3, "db.b"),
        ("unused", 0, "db.b"),
        ("goals?goal=hourly&witness=dt=20250303,hour=07", 1, "hour=07 is not ready"),
    ],
    ids=["check", "audit", "unused", "goals"],
)
def test_a_question_is_answered(page, visit, server, tokens, view, status, printed):
    visit(server, view)
    assert printed in paste_from(page.locator("main"), server, tokens, status)


def test_held_removals_are_confirmed(page, visit, server, tokens):
    visit(server, "fleet")
    paste_from(region(page, "Catalogs"), server, tokens)
    expect(region(page, "Catalogs")).not_to_contain_text("holds back")


def test_a_job_with_an_awkward_name_is_retired(page, visit, server, tokens):
    visit(server, "jobs")
    page.get_by_role("link", name=AWKWARD).click()
    paste_from(region(page, "Retire"), server, tokens)
    page.reload()
    expect(page.locator(".notice")).to_contain_text(["no longer runs"])


def test_the_empty_fleet_view_gives_an_event_to_send(page, visit, tmp_path, tokens):
    with serving(tmp_path, web_table(tokens)) as server:
        visit(server, "fleet")
        paste_from(region(page, "Records by source"), server, tokens)
        expect(region(page, "Recent changes")).to_contain_text("revenue")
        page.close()


def test_the_demo_starts_beside_the_server_and_leaves_its_folder(page, tmp_path):
    with serving(tmp_path) as server:
        page.goto(server.url)
        port = free_port()  # the printed one may be in use by whoever runs the tests
        line = page.locator(".command code", has_text="demo").inner_text()
        variables = shell_variables(STREAMPROC_STATE=str(server.state))
        words = ["sh", "-c", line.replace("6067", str(port))]
        with subprocess.Popen(words, env=variables, start_new_session=True) as demo:

            def answer():
                assert demo.poll() is None
                try:
                    return request(port, "GET", "/api/v1/datasets")[2]
                except ConnectionError:
                    return None

            try:
                assert json.loads(wait_for(answer))["datasets"]
            finally:
                if demo.poll() is None:
                    os.killpg(demo.pid, signal.SIGTERM)
        assert not json.loads(server.request("GET", "/api/v1/datasets")[2])["datasets"]


def load(folder, records, config, *options, exit_code=0):
    (dump := folder / "dump.jsonl").write_bytes(b"\n".join(map(dump_record, records)))
    (file := folder / "run.toml").write_text(config)
    state = str(folder / "state")
    done = streamproc("run", str(dump), "--state", state, "--config", str(file), *options)
    assert done.exit_code == exit_code, done.stderr


VIEW = '[[sources]]\ntopic = "view"\n'


def test_the_steps_of_a_replay_bring_a_letter_into_the_graph(page, visit, tmp_path, tokens):
    record = Record("view", 0, LONG, 1, None, edge_event("a"), [])
    load(tmp_path, [record], f"{VIEW}[limits]\njson_depth = 2\n", exit_code=3)
    with serving(tmp_path, web_table(tokens)) as server:
        visit(server, "fleet?cause=nested+too+deeply")
        letters = region(page, "Dead letters: nested too deeply")
        expect(letters).to_contain_text(f"view:0:{LONG}")
        steps = ["Set STREAMPROC_STATE", "Stop the server", "replay", "Start the server"]
        expect(letters.get_by_role("listitem")).to_contain_text(steps)
        line, variables = printed_command(letters), as_told(letters, server, tokens)
        page.close()
    assert "mart.a" in pasted(line, **variables)


def test_a_replayed_record_is_added_to_the_servers_dump(page, tmp_path):
    source = f'{VIEW}payload = "records"\nrecords_topic = "out"\n'
    records = [Record("view", 0, n, 1, b"%d" % n, b"v" * (n * 200), position(0, n)) for n in (0, 1)]
    out = ("--records-out", str(dump := tmp_path / "out.jsonl"))
    load(tmp_path, records, f"{source}[limits]\nevent_bytes = 100\n", *out, exit_code=3)
    with serving(tmp_path, source, *out) as server:
        page.goto(f"{server.url}/#/fleet?cause=too+large")
        letters = region(page, "Dead letters: too large")
        line, variables = printed_command(letters), as_told(letters, server, {})
        expect(letters).to_contain_text("Set RECORDS_OUT to")
        page.close()
    pasted(line, RECORDS_OUT=str(dump), **variables)
    assert [json.loads(each)["topic"] for each in dump.read_text().splitlines()] == ["out"] * 2


def test_offsets_above_2_to_the_53_are_exact(page, visit, tmp_path, tokens):
    records = [
        Record("view", n, LONG, 1, None, edge_event("a"), position(3, offset))
        for n, offset in enumerate([LONG, LONG + 2, 2])
    ]
    load(tmp_path, records, VIEW)
    cell = region(page, "Selected cell")
    with serving(tmp_path, web_table(tokens)) as server:
        for partition, facts in [(2, ["2", f"{LONG:,} offsets"]), (0, [f"{LONG:,}", "2 offsets"])]:
            visit(server, f"watermarks?partition={partition}&rt=3&cluster=0&epoch=0")
            expect(cell.locator("dd")).to_have_text([*facts, f"view:{partition}:{LONG}", "0", "0"])
        line, variables = printed_command(cell), as_told(cell, server, tokens)
        page.close()
    assert f"at {LONG}" in pasted(f"{line} --yes", **variables)


def test_no_replay_is_offered_for_letters_that_have_no_event(page, tmp_path):
    with Gms() as catalog:
        catalog.poison = {"db.b": 400}
        rig = Rig(tmp_path, catalog)
        deliver(rig, makes("db.b", "db.a"))
    with serving(tmp_path) as server:
        page.goto(f"{server.url}/#/fleet?cause=refused+by+a+catalog")
        letters = region(page, "Dead letters: refused by a catalog")
        expect(letters).to_contain_text("Not replayable")
        expect(letters.locator(".command")).to_have_count(0)
        page.close()
