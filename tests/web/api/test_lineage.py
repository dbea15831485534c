"""The JSON views, on `streamproc serve`."""

import json
import subprocess
from base64 import b64decode

import pytest
from msgspec import msgpack

from streamproc.queries.ingest.dead_letters import RawDeadLetterQuery
from tests.support.deployment import command
from tests.support.serving import serving
from tests.support.view_topic import SECRET, fill

TOKENS = '[web]\nread_token = "reader"\nadmin_token = "keeper"\n'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    fill(folder := tmp_path_factory.mktemp("views"))
    with serving(folder, TOKENS) as running:
        yield running


def get(server, path, expect=200, token="reader"):
    status, _, body = server.request("GET", f"/api/v1/{path}", Authorization=f"Bearer {token}")
    assert status == expect, body
    return json.loads(body)


@pytest.mark.parametrize(
    ("path", "name", "count"),
    [
        ("datasets?q=DB.T&", "datasets", 5),
        ("edges?", "edges", 7),
        ("downstream?dataset=db.a&", "nodes", 6),
        ("watermarks?", "watermarks", 6),
        ("chunks?", "chunks", 4),
        ("dead-letters?", "letters", 4),
        ("dead-letters?order=newest&", "letters", 4),
    ],
)
def test_small_pages_add_up_to_the_whole_list(server, path, name, count):
    def items(page):
        return [{**item, "age_seconds": 0} for item in page[name]]

    whole, pages = get(server, f"{path}limit=1000"), [get(server, f"{path}limit=1")]
    while cursor := pages[-1]["next"]:
        pages.append(get(server, f"{path}limit=1&cursor={cursor}"))
    assert [item for page in pages for item in items(page)] == items(whole)
    assert len(whole[name]) == len(pages) == count
    assert (whole["complete"], whole["unavailable"], whole["next"]) == (True, {}, None)
    assert SECRET.decode() not in json.dumps(whole)


def test_a_trace_goes_by_column_and_stops_at_a_depth(server):
    (node,) = get(server, "upstream?dataset=db.b&column=y")["nodes"]
    assert (node["name"], node["column"]) == ("db.a", "x")
    near = get(server, "downstream?dataset=db.a&depth=1")
    assert [node["name"] for node in near["nodes"]] == ["db.b"] and near["deeper"]


def test_a_miss_offers_what_was_meant(server):
    assert get(server, "upstream?dataset=db.bb", 404)["near"][0]["name"] == "db.b"
    assert get(server, "upstream?dataset=db.b&column=z", 404)["columns"] == ["y"]
    assert len(get(server, "upstream?dataset=twin", 409)["choices"]) == 2
    assert len(get(server, "upstream?dataset=twin&namespace=x://q")["nodes"]) == 1


def test_a_replay_shows_in_the_matrix_and_in_its_story(server):
    mark = get(server, "watermarks")["watermarks"][3]
    assert (mark["partition"], mark["upstream"]["partition"], mark["offset"]) == (1, 0, 7)
    assert (mark["set_by"], mark["replays"], mark["alarm"]) == ("view:1:0", 1, False)
    (reading,) = get(server, "records/view/1/3")["readings"]
    assert (reading["outcome"], reading["watermarks"][0]["set_by"]) == ("replay", "view:1:0")


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("edges?limit=0", "limit"),
        ("edges?limit=1&limit=2", "limit"),
        ("edges?limt=1", "limt"),
        ("edges?cursor=%ff", "cursor"),
        ("chunks?cursor=AQ==", "cursor"),
        ("upstream", "dataset"),
        ("upstream?dataset=db.a&depth=x", "depth"),
        (f"records/view/0/{2**64}", "offset"),
    ],
)
def test_a_bad_parameter_is_named(server, path, name):
    assert name in get(server, path, 400)["error"]


def test_only_the_admin_gets_a_letters_bytes(server):
    listed = get(server, "dead-letters?limit=1")
    (cause,), letter_id = listed["causes"], listed["letters"][0]["id"]
    assert listed["causes"][cause] == 4 and not get(server, "dead-letters?cause=other")["letters"]
    get(server, f"dead-letters/{letter_id}", 401)
    raw = get(server, f"dead-letters/{letter_id}", token="keeper")
    assert b64decode(raw["dump"]["value"]) == b"{" + SECRET
    get(server, f"dead-letters/{'0' * 12}", 404, token="keeper")

    def ask(question):
        body = msgpack.encode(question)
        return server.request("POST", "/api/v1/ask", body, Authorization="Bearer reader")

    assert ask(RawDeadLetterQuery(letter_id))[0] == 400
    for kind in ("ChunksQuery", "WatermarksQuery"):
        status, _, body = ask({"type": kind})
        assert status == 200 and b"view" in body and SECRET not in body


def test_commands_say_the_same_by_url_as_from_the_folder(server, monkeypatch):
    monkeypatch.setenv("STREAMPROC_TOKEN", "keeper")
    letter_id = get(server, "dead-letters")["letters"][0]["id"]
    for words in (
        ["dead-letters", "--json"],
        ["dead-letters", "show", letter_id],
        ["resolve", "s3a://lake", "raw/dt=1"],
    ):
        by_url, by_state = (
            subprocess.run(command(*words, *where), capture_output=True, check=True).stdout
            for where in (("--url", server.url), ("--state", server.state))
        )
        assert by_url and by_url == by_state
