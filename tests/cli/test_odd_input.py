"""Odd input ends in the graph, or the command says that it did not."""

import json
from pathlib import Path

import pytest

from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.events import hive_record, run_event

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def run(*events):
    """The exit code, and the edges' ends."""
    lines = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in events]
    result = streamproc("run", write_lines("events", *lines))
    changes = json_lines(result.stdout)
    return result.exit_code, [(each["source"]["name"], each["target"]["name"]) for each in changes]


def copy(state, **options):
    return run_event(["db.a"], ["db.b"], state=state, **options)


EDGE = [("db.a", "db.b")]


@pytest.mark.parametrize("state", ["COMPLETE ", " complete\n", None, ""])
def test_a_padded_or_absent_event_type_makes_the_edge(state):
    assert run(copy(state)) == (0, EDGE)


@pytest.mark.parametrize("state", ["COMPLETED", "FAILED", "done"])
def test_an_unknown_event_type_is_a_dead_letter(state):
    assert run(copy(state)) == (3, [])


def test_an_event_with_no_type_is_part_of_its_run():
    start = run_event(["db.a"], state="START")
    untyped = run_event([], ["db.b"], state=None, at=1)
    assert run(start, untyped) == run(untyped, start) == (0, EDGE)
    assert run(copy(None), copy("FAIL ")) == run(copy("fail"), copy(None)) == (0, [])


def test_other_keywords_match_in_any_case_and_padding():
    start = json.dumps(copy("START", streaming=True)).replace("STREAMING", "streaming ")
    assert run(start.encode()) == (0, EDGE)
    record = hive_record("insert into db.b select count(*) from db.a", [("db.a", "db.b.n")])
    record["vertices"][0]["vertexType"] = "table"
    assert run(record) == (0, EDGE)
    record["vertices"][0]["vertexType"] = "TABEL"
    assert run(record) == (3, [])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_windows_byte_spoils_neither_the_edge_nor_its_names(encoding):
    record = hive_record("insert into db.b select x -- café", [("db.größe.x", "db.b.x")])
    value = json.dumps(record, ensure_ascii=False).encode(encoding)
    wrapped = b'{"events": [' + value + b"]}"
    for text in value, b"10:00:00 INFO \xe9: " + value, wrapped:
        assert run(text) == (0, [("db.größe", "db.b")])


@pytest.mark.parametrize("command", ["run", "explain"])
def test_input_that_is_not_empty_and_yields_nothing_is_an_error(command):
    assert streamproc(command, write_lines("README", b"# Events")).exit_code == 3
    assert streamproc(command, write_lines("empty", b" ")).exit_code == 0


def test_a_readme_among_good_files_is_no_error():
    events = write_lines("events", json.dumps(copy("COMPLETE")).encode())
    assert streamproc("run", events, write_lines("README", b"# Events")).exit_code == 0


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "cp1252"])
def test_a_configuration_is_read_in_the_encodings_of_windows(encoding):
    text = '\ufeff# café\r\n[hive]\r\nnamespace = "hive://m:1"\r\n'
    Path("c.toml").write_bytes(text.encode(encoding, "ignore"))  # cp1252 has no byte order mark
    record = json.dumps(hive_record("insert into db.b select x", [("db.a.x", "db.b.x")]))
    result = streamproc("run", write_lines("events", record.encode()), "--config", "c.toml")
    assert json.loads(result.stdout)["source"]["namespace"] == "hive://m:1"
