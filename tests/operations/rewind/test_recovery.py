"""The rewind that a watermark alarm prints, on a folder that is fed from dumps."""

import json
import shlex
from pathlib import Path

import pytest
from msgspec import msgpack

from streamproc.model.dumps import dump_record, load_record
from streamproc.stages.ingest.watermarks import WATERMARKS
from streamproc.state.rocks import Database
from tests.support.commands import streamproc, write_lines
from tests.support.view_log import ABSURD, ViewLog

PLACE = ("--state", "state", "--config", "rows.toml")


@pytest.fixture(params=["plain", "venice"])
def view(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    view = ViewLog(request.param)
    view.write_config("rows.toml")
    return view


def run(records):
    Path("out").unlink(missing_ok=True)
    dump = write_lines("dump", *map(dump_record, records))
    result = streamproc("run", dump, *PLACE, "--records-out", "out")
    assert result.exit_code == 0, result.output
    return [json.loads(load_record(line).value) for line in Path("out").read_bytes().splitlines()]


def recover_as_printed():
    (line,) = [each for each in streamproc("status", *PLACE).stdout.splitlines() if "--rec" in each]
    sources = json.loads(streamproc("status", "--json", *PLACE).stdout)["sources"]
    assert [each["recover_command"] for each in sources if each["recover_command"]] == [
        line.strip()
    ]
    words = shlex.split(line)
    result = streamproc(*words[words.index("rewind") :])
    assert result.exit_code == 0, result.output


def alarms():
    (source,) = (
        source
        for source in json.loads(streamproc("status", "--json", *PLACE).stdout)["sources"]
        if source["name"] != "intake"
    )
    return source["watermark_alarms"]


def named(word, offsets):
    return [f"{word} {offset}" for offset in offsets]


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("count", [110, 130])
def test_each_dropped_record_comes_back_and_no_other(view, count, chunked):
    view.write(range(120))
    view.write([5])
    for offset in range(count):
        view.write([offset], word="new", chunked=chunked)
        view.write([offset, None], word="other", partition=1)
    assert [value for value in run(view.records) if "new" in value] == named(
        "new", range(120, count)
    )
    assert alarms()[0]["dropped"] >= 110

    recover_as_printed()
    assert run(view.take_unread()) == named("new", range(min(count, 120)))
    view.write([count - 1, count], word="new")
    assert run(view.take_unread()) == [f"new {count}"]
    assert alarms() == []


def test_two_restarts_are_recovered_at_once_and_a_rebuild_keeps_them(view):
    for word, count in [("old", 120), ("new", 110), ("newer", 105)]:
        view.write(range(count), word=word)
    old = run(view.records)
    recover_as_printed()
    recovered = run(view.records)
    assert recovered == named("new", range(110)) + named("newer", range(105))
    assert streamproc("rewind", "--rebuild", "--force", "--yes", *PLACE).exit_code == 0
    assert run(view.records) == old + recovered


def test_what_a_jump_dropped_under_format_2_comes_back(view):
    view.write([1, ABSURD])
    run(view.take_unread())
    view.write(range(2, 5))
    view.take_unread()
    with Database(Path("state")) as database:
        (lane,) = (name for name in database.lane_names() if "rows" in name)
        ((key, row),) = database.lane(lane).scan(WATERMARKS.prefix, WATERMARKS.prefix + b"\xff")
        upstream = msgpack.decode(row)[0]
        set_by = [view.topic, 0, view.records[-4].offset]
        old_row = msgpack.encode([upstream, [ABSURD, 0], set_by, None, 0, 3, 0, [], -1])
        database.write({lane: {key: old_row}}, sync=False)
    view.write([5])
    assert run(view.take_unread()) == ["old 5"]
    recover_as_printed()
    assert run(view.records) == named("old", range(2, 5))


def test_the_few_records_below_a_small_mistaken_step_come_back(view):
    view.write(range(10))
    view.write([12], word="wrong")
    view.write(range(10, 15))
    run(view.records)
    recover_as_printed()
    assert run(view.records) == named("old", range(10, 13))


def test_it_is_refused_without_an_alarm(view):
    view.write(range(3))
    run(view.records)
    result = streamproc("rewind", "--recover", "--yes", *PLACE)
    assert (result.exit_code, "has an alarm" in result.stderr) == (1, True)
