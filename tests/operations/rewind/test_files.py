"""Rewinding a folder that is fed from files, which needs no broker."""

import shutil
from itertools import count
from pathlib import Path

import pytest

from streamproc.model.dumps import dump_record, load_record
from streamproc.operations.rewind.request import Point
from streamproc.state.rocks import Database
from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.interrupted_rewind import interrupted_after
from tests.support.runtime_events import event, from_topic

GOOD, BAD, OTHER = event("a", "b"), event("wrong", "c"), event("x", "y")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines("rows.toml", b'[[sources]]\ntopic="rows"\npayload="records"\nrecords_topic="out"')


def rewind(*arguments, state="state"):
    return streamproc("rewind", "--state", state, "--config", "rows.toml", *arguments)


def changes(*paths, state="state"):
    lines = json_lines(streamproc("run", *paths, "--state", state).stdout)
    return sorted((line["op"], line["source"]["name"], line["version"]) for line in lines)


def forwarded(*records):
    Path("out").unlink(missing_ok=True)
    dump = write_lines("dump", *map(dump_record, records))
    streamproc("run", dump, "--state", "state", "--config", "rows.toml", "--records-out", "out")
    return [load_record(line).value for line in Path("out").read_bytes().splitlines()]


def row(offset, **options):
    return from_topic(b"%d" % offset, offset, topic="rows", **options)


def every_row():
    with Database(Path("state"), read_only=True) as database:
        return {n: list(database.lane(n).scan(b"", b"\xff")) for n in database.lane_names()}


def test_a_rebuild_publishes_only_the_difference_once_the_files_are_read():
    changes(write_lines("events", GOOD, BAD))
    write_lines("events", OTHER, GOOD)
    assert rewind("--reset", "claims", "--force", "--yes").exit_code == 0
    assert changes() == []
    assert changes("events") == [("add", "x", 1), ("remove", "wrong", 2)]


def test_a_rebuild_keeps_the_guard_against_a_forgotten_configuration():
    write_lines("rules.toml", b'[jobs]\nreplace_whole = ["etl/*"]')
    streamproc("run", write_lines("events", GOOD), "--state", "state", "--config", "rules.toml")
    assert rewind("--rebuild", "--yes").exit_code == 0
    assert "would undo them" in streamproc("run", "events", "--state", "state").stderr


def test_a_rebuild_that_is_interrupted_anywhere_publishes_nothing_and_can_be_repeated():
    changes(write_lines("events", GOOD, BAD))
    write_lines("events", GOOD)
    for commits in count():
        state = shutil.copytree("state", f"state{commits}")
        with interrupted_after(commits):
            result = rewind("--rebuild", "--force", "--yes", state=state)
        if result.exit_code == 0:
            break
        assert "Run the same command again" in result.stderr
        assert changes(state=state) == []
        assert rewind("--rebuild", "--force", "--yes", state=state).exit_code == 0
        assert changes("events", state=state) == [("remove", "wrong", 2)]
    assert commits >= 5


def test_a_rebuild_keeps_the_claims_of_a_missing_file_unless_forced():
    changes(write_lines("kept", GOOD), write_lines("gone", OTHER))
    Path("gone").unlink()
    assert "1 because gone is not a file here" in rewind("--rebuild", "--yes").stdout
    assert changes("kept") == []
    assert rewind("--rebuild", "--force", "--yes").exit_code == 0
    assert changes("kept") == [("remove", "x", 2)]


@pytest.mark.parametrize(
    "arguments",
    [("--rebuild",), ("--reset", "watermarks"), ("--reset", "counts"), ("--watermark", "0=1")],
)
def test_nothing_changes_without_yes(arguments):
    forwarded(row(5))
    before = every_row()
    assert "Nothing was changed" in rewind(*arguments).stdout
    assert every_row() == before
    assert "Done" in rewind(*arguments, "--yes").stdout
    assert every_row() != before


@pytest.mark.parametrize(
    ("arguments", "passed"),
    [
        (("--reset", "counts"), [b"4"]),
        (("--reset", "watermarks"), [b"1", b"2", b"3", b"4"]),
        (("--watermark", "0=reset"), [b"1", b"2", b"3", b"4"]),
        (("--watermark", "0=2"), [b"3", b"4"]),
        (("--watermark", "0=4"), []),
    ],
)
def test_a_watermark_decides_what_passes_again(arguments, passed):
    forwarded(*map(row, (1, 2, 3)))
    assert rewind(*arguments, "--yes").exit_code == 0
    assert forwarded(*map(row, (1, 2, 3, 4))) == passed


def test_chunks_that_were_reset_become_a_dead_letter():
    forwarded(row(1, part=(0, 2)))
    rewind("--reset", "chunks", "--yes")
    forwarded(row(2))
    status = json_lines(streamproc("status", "--json", "--state", "state").stdout)[0]
    assert status["dead_letters"] == {"unfinished chunks": 1}


def test_a_value_whose_chunks_were_reset_needs_all_its_chunks_again():
    forwarded(row(1, part=(0, 2)))
    rewind("--reset", "chunks", "--yes")
    assert forwarded(row(1, part=(1, 2))) == []
    assert forwarded(row(1, part=(0, 2))) == [b"11"]


@pytest.mark.parametrize(
    ("arguments", "exit_code", "words"),
    [
        ((), 2, "Give --to"),
        (("--to", "yesterday"), 2, "expected earliest"),
        (("--to", "2026-03-01T14:00"), 2, "needs a time zone"),
        (("--to", "2h", "--rebuild"), 2, "no --to"),
        (("--rebuild", "--source", "rows"), 2, "of every source"),
        (("--skip", "1", "2"), 2, "go with --rebuild"),
        (("--watermark", "0"), 2, "PARTITION=reset"),
        (("--to", "earliest"), 1, "Files have no position"),
        (("--reset", "chunks", "--source", "rose"), 1, 'no lane has the source "rose"'),
        (("--reset", "chunks", "--partition", "9"), 1, "partition 9"),
        (("--watermark", "3=reset"), 1, "no watermark matches upstream partition 3"),
        (("--watermark", "0=reset", "--upstream-epoch", "another"), 1, "no watermark matches"),
        (("--recover", "--to", "2h"), 2, "Give it alone"),
        (("--watermark", "7=1"), 1, "there is upstream partition 0"),
    ],
)
def test_a_wrong_request_is_explained(arguments, exit_code, words):
    forwarded(row(1))
    result = rewind(*arguments, "--yes")
    assert (result.exit_code, words in result.stderr) == (exit_code, True), result.stderr


def test_a_folder_in_use_is_refused():
    forwarded(row(1))
    with Database(Path("state")):
        result = rewind("--reset", "watermarks", "--yes")
    assert (result.exit_code, "in use" in result.stderr) == (1, True)


def test_times_and_durations():
    assert Point.parse("2h", 10_000_000) == Point("time", 2_800_000)
    assert str(Point.parse("2026-03-01T14:00+01:00", 2**42)) == "2026-03-01T13:00:00.000Z"
