"""The pool of parsers changes no result, and leaves no process behind."""

import json
import os
import signal
import subprocess
import sys
import time
from itertools import count, islice
from pathlib import Path
from types import SimpleNamespace

import pytest

from streamproc.config.settings import MIB, Config
from streamproc.embedded import parser_pool
from streamproc.embedded.parser_pool import ParserPool, pool_size
from streamproc.files.items import Idle, Notice
from streamproc.files.reading import read_paths
from streamproc.formats.parser import Parser
from streamproc.model.records import FILE_PARTITION, BadRecord, Record
from streamproc.stages.ingest.payloads import ParsedRecord, parser_settings
from tests.support.paths import CAPTURED, FIXTURES, SHOP

CONFIG = Config()

# The command, with so many processes from its first event on.
_RUN = """
import sys
from streamproc.cli import main
from streamproc.embedded import parser_pool as pool

size, is_ready = int(sys.argv.pop(1)), pool.ParserPool._is_ready
pool.QUICK_SECONDS, pool.pool_size = -10, lambda _: size
pool.ParserPool._is_ready = lambda self, item: is_ready(self, item) or True
main()
"""
_PLUG_IN = """
import os, sys
from streamproc.formats import Format
from streamproc.model.reports import Parsed

def read(value):
    print("a stray line", file=sys.stderr)
    if b"fatal" in value:
        os._exit(70)
    return Parsed((), f"the note {int(value.split()[1][:-1])}")

FORMAT = Format(name="note", markers=("note",), claims=lambda k: "note" in k, reader=lambda _: read)
"""


def sql(number):
    text = f"insert into t{number} select a from s"
    return json.dumps({"sql": text, "time": "2026-01-01T00:00:00Z"}).encode()


def records(numbers):
    return (Record("file", FILE_PARTITION, n, None, None, sql(n)) for n in numbers)


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return {int(each) for file in lists for each in file.read_text().split()}


def has_ended(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True


@pytest.fixture
def pool(monkeypatch):
    """One that finds every event slow, and has two processes."""
    monkeypatch.setattr(parser_pool, "QUICK_SECONDS", -10)
    monkeypatch.setattr(parser_pool, "pool_size", lambda _: 2)
    is_ready = ParserPool._is_ready
    monkeypatch.setattr(ParserPool, "_is_ready", lambda *given: is_ready(*given) or True)
    before, progress = children(os.getpid()), []
    with ParserPool(CONFIG, progress.append) as pool:
        pool.progress, pool.children = progress, lambda: children(os.getpid()) - before
        yield pool
    assert not pool.children()


def start(size, *arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", _RUN, str(size), "run", *map(str, arguments)]
    return subprocess.Popen(command, process_group=0, **pipes, **options)


def test_real_events_parse_as_they_do_in_this_process(pool):
    paths = [str(each) for each in (CAPTURED, SHOP, FIXTURES / "faults")]
    given = [*read_paths(paths, CONFIG.limits, pool.advance)]
    given = [item for item in given if not isinstance(item, Notice)]
    parser = Parser(*parser_settings(CONFIG, CONFIG.intake))
    ahead = 0
    for item, found in zip(given, pool.parse_ahead(given), strict=True):
        if isinstance(found, ParsedRecord):
            assert (Record.of(found), found.parsed) == (item, parser.parse(item.value))
            ahead += 1
        else:
            assert found is item
    assert ahead > 0.9 * len(given) and not pool.children()


@pytest.mark.parametrize("ending", [b"", b'{"note": "fatal"}\n'], ids=["whole", "parser crash"])
def test_a_run_prints_the_same_with_bad_records_and_a_plug_in(tmp_path, ending):
    (tmp_path / "note_format.py").write_text(_PLUG_IN)
    (info := tmp_path / "note_format-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: note-format\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[streamproc.formats]\nnote = note_format:FORMAT\n")
    odd = [
        b'{"sql": "select from from"}',
        b'{"sql": "insert into u select a from s; call p()", "time": 1767225600}',
        b'{"sql": "insert into v select a from s", "time": "2999-01-01T00:00:00Z"}',
        b'{"eventType": "COMPLETE", "eventTime": ',
        b'{"note": 1}',
        b'{"note": "one"}',
    ]
    lines = [*map(sql, range(150)), *odd, *(sql(n % 200) for n in range(2_100)), ending]
    (file := tmp_path / "events.jsonl").write_bytes(b"\n".join(lines))

    def printed(size):
        run = start(size, file, env=os.environ | {"PYTHONPATH": str(tmp_path)})
        out, errors = run.communicate()
        return run.returncode, out, errors.replace(b"a stray line\n", b"")

    code, out, errors = printed(2)
    assert (code, out, errors) == printed(0)
    assert code == (70 if ending else 3) and out.count(b"\n") == 201
    assert errors.count(b"dead letter:") == 5


def test_it_reads_only_so_far_ahead_and_reports_progress_as_it_parses(pool, monkeypatch):
    monkeypatch.setattr(parser_pool, "_AHEAD_ITEMS", 200)
    read = []

    def endless():
        for record in records(count()):
            read.append(record)
            pool.advance(1)
            yield record

    assert len([*islice(pool.parse_ahead(endless()), 301)]) == 301 == sum(pool.progress)
    assert 301 < len(read) <= 301 + 200


def test_what_was_read_before_a_fault_is_passed_on(pool):
    def failing():
        yield from records(range(150))
        raise OSError

    found = []
    with pytest.raises(OSError):
        found.extend(item.offset for item in pool.parse_ahead(failing()))
    assert found == [*range(150)]


def test_a_system_that_allows_no_process_is_no_fault(pool, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/absent")
    assert [item.offset for item in pool.parse_ahead(records(range(9)))] == [*range(9)]


@pytest.mark.parametrize(
    ("seconds", "pauses", "starts"),
    [
        (lambda n: 0.0001, False, False),
        (lambda n: 5 if n == 0 else 0.0001, False, False),
        (lambda n: 0.005, True, False),
        (lambda n: 0.005, False, True),
        (lambda n: 0.005 if n > 1_000 else 0, False, True),
    ],
    ids=["quick", "one slow event", "slow with pauses", "slow", "slow after quick"],
)
def test_processes_start_only_for_much_slow_input(monkeypatch, seconds, pauses, starts):
    clock, asked = SimpleNamespace(now=0.0), []

    def parse(value):
        clock.now += seconds(int(value))
        raise BadRecord("any", "any")

    def items():
        for number in range(3_000):
            yield Record("file", FILE_PARTITION, number, None, None, b"%d" % number)
            if pauses and number % 100 == 0:
                yield Idle()

    monkeypatch.setattr(parser_pool, "time", SimpleNamespace(thread_time=lambda: clock.now))
    monkeypatch.setattr(parser_pool, "shared_parser", lambda *_: SimpleNamespace(parse=parse))
    monkeypatch.setattr(parser_pool, "pool_size", lambda _: 2)
    monkeypatch.setattr(ParserPool, "_is_ready", lambda _, item: asked.append(item))
    with ParserPool(CONFIG, print) as pool:
        assert [*pool.parse_ahead(items())] == [*items()]
    assert bool(asked) == starts


def test_events_that_turn_quick_stay_in_this_process(pool, monkeypatch):
    monkeypatch.setattr(parser_pool, "_AHEAD_ITEMS", 100)
    items = pool.parse_ahead(records(n % 5 for n in range(2_000)))
    assert all(isinstance(item, ParsedRecord) for item in islice(items, 200))
    monkeypatch.setattr(parser_pool, "QUICK_SECONDS", 10)
    assert sum(isinstance(item, ParsedRecord) for item in items) < 400


@pytest.mark.parametrize(
    ("cores", "memory_mb", "size"),
    [(1, 9999, 0), (2, 9999, 2), (64, 9999, 8), (8, 1024, 2), (8, 512, 0), (8, 100, 0)],
)
def test_its_size_fits_the_machine(monkeypatch, cores, memory_mb, size):
    monkeypatch.setattr(parser_pool, "usable_cores", lambda: cores)
    monkeypatch.setattr(parser_pool, "usable_memory_bytes", lambda: memory_mb * MIB)
    assert pool_size(CONFIG) == size


@pytest.mark.parametrize("blow", ["Ctrl-C", "killed child", "killed parent"])
def test_a_paused_stream_is_printed_and_no_process_outlives_the_run(blow):
    with start(2, "-") as run:

        def send(numbers):
            run.stdin.write(b"".join(sql(n) + b"\n" for n in numbers))
            run.stdin.flush()
            names = {json.loads(run.stdout.readline())["target"]["name"] for _ in numbers}
            assert names == {f"t{n}" for n in numbers}

        send(range(150))
        started = children(run.pid)
        assert len(started) == 2
        if blow == "killed child":
            os.kill(min(started), signal.SIGKILL)
            send(range(150, 400))
        else:
            os.killpg(run.pid, signal.SIGINT if blow == "Ctrl-C" else signal.SIGKILL)
            run.wait()
        _, errors = run.communicate()
    assert run.returncode == {"Ctrl-C": 130, "killed child": 0, "killed parent": -9}[blow]
    assert b"Traceback" not in errors
    while not all(map(has_ended, started)):
        assert blow == "killed parent"
        time.sleep(0.05)
