import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from streamproc.state.rocks import Database
from streamproc.state.store import StateError
from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.damage import EVENTS, contents, crashed_state, file_of, flip, flip_middle

pytestmark = pytest.mark.usefixtures("in_empty_folder")

CHECK = ("check", "mart.t1")


def halve(file):
    os.truncate(file, file.stat().st_size // 2)


def flip_last(file):
    flip(file, -1)


DAMAGE = [
    ("*.log", flip_middle),
    ("*.log", flip_last),
    ("*.log", halve),
    ("*.log", Path.unlink),
    ("CURRENT", flip_middle),
    ("CURRENT", Path.unlink),
    ("MANIFEST-*", flip_middle),
    ("MANIFEST-*", flip_last),
    ("MANIFEST-*", halve),
    ("MANIFEST-*", Path.unlink),
    ("*.sst", flip_last),
    ("*.sst", halve),
    ("*.sst", Path.unlink),
]


@pytest.fixture
def state(tmp_path):
    return crashed_state(tmp_path / "state")


def edge_count(state):
    return len(json_lines(streamproc("edges", "--state", str(state), "--format", "json").stdout))


@pytest.mark.parametrize(("pattern", "damage"), DAMAGE)
def test_damage_is_refused_each_time_and_nothing_changes(state, pattern, damage):
    file = file_of(state, pattern)
    damage(file)
    before = contents(state)
    run = ("run", write_lines("events.jsonl", EVENTS[0]))
    for command in (run, run, ("edges",), ("status",), ("serve",), ("state", "export", "backup")):
        result = streamproc(*command, "--state", str(state))
        assert result.exit_code == 1
        assert "is damaged" in result.stderr
        assert file.name in result.stderr or "*.log" in result.stderr
        assert f"streamproc state repair --state {state}" in result.stderr
    assert contents(state) == before


@pytest.mark.parametrize(("pattern", "damage"), DAMAGE)
def test_a_repair_keeps_the_files_and_says_what_it_lost(state, pattern, damage):
    damage(file_of(state, pattern))
    before = contents(state)
    assert "add --yes" in streamproc("state", "repair", "--state", str(state)).stdout
    assert contents(state) == before

    result = streamproc("state", "repair", "--state", str(state), "--yes")
    [kept] = state.glob("rocksdb.damaged-*")
    assert {f.name: v for f, v in contents(kept).items()} == {f.name: v for f, v in before.items()}
    assert str(kept) in result.stdout
    assert result.exit_code == (0 if pattern == "CURRENT" else 3)
    assert ("Lost:" in result.stdout) == (pattern != "CURRENT")
    assert (edge_count(state) == len(EVENTS)) == (pattern in ("CURRENT", "MANIFEST-*"))
    assert answers(state)[0][1] == (pattern != "CURRENT")
    assert "is intact" in streamproc("state", "repair", "--state", str(state)).stdout

    streamproc("run", write_lines("events.jsonl", *EVENTS), "--state", str(state))
    assert edge_count(state) == len(EVENTS)


def answers(state):
    results = [streamproc(*each, "--state", str(state)) for each in (CHECK, ("unused",))]
    return [(each.exit_code, "rewind --reset repair" in each.output) for each in results]


@pytest.mark.parametrize(("pattern", "place"), [("*.log", 2), ("*.sst", 3), ("*.sst", 12)])
def test_after_a_loss_nothing_is_safe_until_the_input_is_given_again(state, pattern, place):
    at = ("--state", str(state))
    assert answers(state) == [(0, False)] * 2
    file = file_of(state, pattern)
    flip(file, file.stat().st_size // place)
    assert "--reset repair" in streamproc("state", "repair", *at, "--yes").stdout
    assert answers(state) == [(3, True)] * 2

    streamproc("state", "export", "backup", *at)
    streamproc("run", write_lines("other.jsonl", EVENTS[0]), "--state", "copy")
    streamproc("state", "import", "backup", "--state", "copy", "--yes")
    assert answers("copy") == [(3, True)] * 2

    assert streamproc("rewind", "--rebuild", *at, "--yes").exit_code == 0
    assert streamproc("run", write_lines("events.jsonl", *EVENTS), *at).exit_code == 0
    assert answers(state) == [(3, True)] * 2
    streamproc("rewind", "--reset", "repair", *at, "--yes")
    assert answers(state) == [(0, False)] * 2
    assert edge_count(state) == len(EVENTS)


def test_damage_that_only_a_later_read_finds_is_refused_and_repaired(state):
    table = file_of(state, "*.sst")
    flip(table, table.stat().st_size // 3)
    before = contents(state)
    result = streamproc("state", "export", "backup", "--state", str(state))
    assert result.exit_code == 1
    assert "is damaged" in result.stderr and table.name in result.stderr
    assert contents(state) == before and not Path("backup").exists()

    with Database(state) as database:
        for store in (database.lane("graph"), database.snapshot().lane("graph")):
            with pytest.raises(StateError, match=table.name):
                list(store.scan(b"", b"\xff"))
        with pytest.raises(StateError, match=table.name):
            database.write({"graph": {b"key": b"value"}})

    result = streamproc("state", "repair", "--state", str(state), "--yes")
    assert 'The rows from the table "' in result.stdout
    assert streamproc("state", "export", "backup", "--state", str(state)).exit_code == 0


def test_any_changed_byte_of_a_log_is_found_without_the_note_of_the_last_write(tmp_path):
    with Database(tmp_path / "running") as database:
        for size in (10, 300, 20):
            database.write({"graph": {b"%d" % size: b"x" * size}})
        state = shutil.copytree(tmp_path / "running", tmp_path / "state")
    (state / "rocksdb/LAST-WRITE").unlink(missing_ok=True)  # as formats 1 and 2 left it
    log = file_of(state, "*.log")
    for offset in range(log.stat().st_size):
        for bits in (1, 4, 0x80, 0xFF):
            flip(log, offset, bits)
            with pytest.raises(StateError, match=log.name):
                Database(state, read_only=True)
            flip(log, offset, bits)


@pytest.mark.parametrize("zeros", [False, True])
def test_a_torn_last_write_is_not_damage(tmp_path, zeros):
    running, state = tmp_path / "running", tmp_path / "state"
    rng = random.Random(1)
    with Database(running) as database:
        database.write({"graph": {b"first": b"1"}})
        shutil.copytree(running, state)
        database.write({"graph": {b"torn": rng.randbytes(70_000)}})
        whole = file_of(running, "*.log").read_bytes()
    log = file_of(state, "*.log")
    start = log.stat().st_size
    cuts = [*range(start, start + 10), *range(32_765, 32_778), len(whole) - 1]
    for cut in (start, 512, 32_768, 40_960) if zeros else cuts:
        log.write_bytes(whole[:cut].ljust(len(whole) if zeros else 0, b"\0"))
        with Database(state, read_only=True) as database:
            assert dict(database.lane("graph").scan(b"", b"\xff")) == {b"first": b"1"}
    Database(state).close()


WRITER = """
import itertools, os, pathlib, sys
from streamproc.state.rocks import Database
with Database(pathlib.Path(sys.argv[1]), memory_mb=1) as database:
    start = int(database.lane("a").get(b"count") or 0)
    for n in itertools.count(start + 1):
        rows = {b"count": b"%d" % n, b"%d" % (n % 100): os.urandom(20_000), b"n%d" % n: b"1"}
        database.write({"a": rows}, sync=True)
        if n == start + 1:
            print(flush=True)
"""


def test_neither_a_live_writer_nor_a_killed_one_looks_like_damage(tmp_path):
    for _ in range(3):
        command = [sys.executable, "-c", WRITER, tmp_path]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
            try:
                assert writer.stdout.readline()
                for _ in range(30):
                    with Database(tmp_path, read_only=True) as database:
                        lane = database.lane("a")
                        assert len(list(lane.scan(b"n", b"o"))) == int(lane.get(b"count"))
                with pytest.raises(StateError, match="in use"):
                    Database(tmp_path)
            finally:
                writer.kill()
