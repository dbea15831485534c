import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from streamproc.model.dumps import dump_record, load_record
from tests.support.commands import json_lines, spawn, streamproc, write_lines
from tests.support.runtime_events import event, from_topic

pytestmark = pytest.mark.usefixtures("in_empty_folder")

RECORDS_CONFIG = b'[[sources]]\ntopic = "rows"\npayload = "records"\nrecords_topic = "out"'
BAD_EVENT = event("a", "b").replace(b"2025-01-01T00:00:00Z", b"yesterday")


def rows(name, *offsets):
    records = (from_topic(b"row %d" % n, n, topic="rows") for n in offsets)
    return write_lines(name, *map(dump_record, records))


def values_in(name):
    return [load_record(line).value for line in Path(name).read_bytes().splitlines()]


def suggested(result):
    words = shlex.split(result.stderr.splitlines()[-1])
    return words[words.index("streamproc") + 1 :]


def test_changes_go_to_stdout_and_a_second_run_prints_none():
    write_lines("events", event("a", "b"), event("b", "c"))
    first, second = (streamproc("run", "events", "--state", "state") for _ in range(2))
    assert [(c["op"], c["target"]["name"]) for c in json_lines(first.stdout)] == [
        ("add", "b"),
        ("add", "c"),
    ]
    assert "2 processed\n2 edge changes: 2 add" in first.stderr
    assert (first.exit_code, second.exit_code, second.stdout) == (0, 0, "")


def test_without_state_nothing_is_kept():
    write_lines("events", event("a", "b"))
    assert [len(streamproc("run", "events").stdout.splitlines()) for _ in range(2)] == [1, 1]
    assert os.listdir() == ["events"]


@pytest.mark.parametrize("path", ["it's here.jsonl", "."])
def test_the_suggested_commands_work_as_they_are_printed(path):
    write_lines("it's here.jsonl", event("a", "b; $(c)"))
    kept = streamproc(*suggested(streamproc("run", path)))
    answer = streamproc(*suggested(kept))
    assert (kept.exit_code, answer.exit_code) == (0, 0)
    assert "1 dataset upstream" in answer.stdout


def test_bad_events_are_named_counted_and_saved_and_the_rest_goes_on():
    write_lines("events", *[BAD_EVENT] * 25, event("a", "b"))
    result = streamproc("run", "events", "--dead-letters-out", "dead")
    assert (result.exit_code, len(json_lines(result.stdout))) == (3, 1)
    shown = [line for line in result.stderr.splitlines() if line.startswith("dead letter:")]
    assert len(shown) == 20 and "5 not shown" in result.stderr
    assert "events:1" in shown[0] and "eventTime" in shown[0]
    assert values_in("dead") == [BAD_EVENT] * 25


def test_an_unreadable_file_is_exit_3_and_so_is_input_without_any_lineage():
    Path("cut.gz").write_bytes(b"\x1f\x8b\x08")
    cut, plain = streamproc("run", "cut.gz"), streamproc("run", write_lines("notes", b"hello"))
    assert (cut.exit_code, plain.exit_code) == (3, 3)
    assert "cut.gz" in cut.stderr and "no lineage" in plain.stderr


def test_unfinished_chunks_are_reported():
    write_lines("dump", dump_record(from_topic(b"half", 7, part=(0, 2))))
    assert "view:0:7: 1 of 2 slices" in streamproc("run", "dump").stderr


def test_forwarded_records_add_up_over_runs_with_state():
    options = ("--config", write_lines("c.toml", RECORDS_CONFIG), "--records-out", "out")
    streamproc("run", rows("first", 1, 2, 1), *options, "--state", "state")
    streamproc("run", rows("second", 2, 3), *options, "--state", "state")
    assert values_in("out") == [b"row 1", b"row 2", b"row 3"]
    streamproc("run", "second", *options)
    assert values_in("out") == [b"row 2", b"row 3"]


def test_a_line_that_a_crash_cut_short_does_not_spoil_the_next():
    Path("out").write_bytes(b'{"topic": "o')
    config = write_lines("c.toml", RECORDS_CONFIG)
    streamproc("run", rows("dump", 1), "--config", config, "--records-out", "out", "--state", "s")
    assert load_record(Path("out").read_bytes().splitlines()[1]).value == b"row 1"


def test_records_with_state_and_nowhere_to_go_are_refused_and_not_lost():
    command = ("run", rows("dump", 1), "--config", write_lines("c.toml", RECORDS_CONFIG))
    refused = streamproc(*command, "--state", "state")
    assert refused.exit_code == 2 and "--records-out" in refused.stderr
    streamproc(*command, "--state", "state", "--records-out", "out")
    assert values_in("out") == [b"row 1"]


@pytest.mark.parametrize(
    "arguments",
    [
        "in/events --records-out in/events",
        "in/events --dead-letters-out link",
        "in --dead-letters-out in/events",
        "in --state in/state",
        "in --config c.toml --records-out c.toml",
        "in --records-out old --dead-letters-out old",
        "in --records-out -",
        "missing --records-out old",
    ],
)
def test_no_output_overwrites_an_input(arguments):
    os.mkdir("in")
    os.symlink(write_lines("in/events", event("a", "b")), "link")
    files = ["in/events", write_lines("c.toml", RECORDS_CONFIG), write_lines("old", b"kept")]
    before = [Path(name).read_bytes() for name in files]
    assert streamproc("run", *arguments.split()).exit_code == 2
    assert [Path(name).read_bytes() for name in files] == before


def test_no_output_overwrites_the_file_on_stdin():
    with open(write_lines("events", event("a", "b"))) as events:
        process = spawn("run", "-", "--records-out", "events", stdin=events)
        process.communicate()
    assert (process.returncode, Path("events").read_bytes()) == (2, event("a", "b") + b"\n")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stdin_is_streamed_and_a_signal_ends_the_run_with_its_state_whole(stop):
    with spawn("run", "-", "--state", "state") as process:
        process.stdin.write(event("a", "b") + b"\n")
        process.stdin.flush()
        assert json_lines(process.stdout.readline())[0]["op"] == "add"
        busy = streamproc("run", write_lines("events", event("x", "y")), "--state", "state")
        assert busy.exit_code == 1 and "in use" in busy.stderr
        process.send_signal(stop)
        assert process.wait() == 128 + stop
        errors = process.stderr.read()
    assert b"1 processed" in errors and b"Traceback" not in errors
    assert len(json_lines(streamproc("edges", "--state", "state").stdout)) == 1


def test_a_change_that_met_a_closed_pipe_comes_again():
    reader, writer = os.pipe()
    os.close(reader)
    write_lines("events", event("a", "b"))
    process = spawn("run", "events", "--state", "state", stdout=writer, stdin=subprocess.DEVNULL)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == (b"", 1)
    assert len(json_lines(streamproc("run", "events", "--state", "state").stdout)) == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_change_that_met_a_full_disk_comes_again():
    write_lines("events", event("a", "b"))
    with open("/dev/full", "wb") as full:
        process = spawn("run", "events", "--state", "state", stdout=full)
    errors = process.communicate()[1]
    assert errors == b"Error: cannot write to stdout: No space left on device\n"
    assert process.returncode == 1
    assert len(json_lines(streamproc("run", "events", "--state", "state").stdout)) == 1
