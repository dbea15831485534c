"""Dead letters in an embedded state."""

import asyncio
import json
from pathlib import Path

import pytest

from streamproc.config.loading import load_config
from streamproc.config.settings import Config, Limits
from streamproc.embedded import Runtime, open_database
from streamproc.model.dumps import dump_record, load_record
from streamproc.model.records import Record
from streamproc.operations.dead_letters.directory import DirectoryStore
from streamproc.relay import Message, sliced
from streamproc.stages.ingest.redrive import Redrive
from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.driver import DAY_MS, NOW_MS, Pipeline
from tests.support.events import hive_record

HIVE = json.dumps(hive_record("insert into b select x from a", [("db.a.x", "db.b.x")])).encode()
SOURCES = """
[[sources]]
name = "hive"
topic = "{topic}"
hive.namespace = "hive://own:9083"
[[sources]]
topic = "view"
payload = "records"
records_topic = "out"
"""
AT = ("--state", "state", "--config", "c.toml")


def at(offset):
    return [("sp-upstream-partition", b"0"), ("sp-upstream-offset", b"%d" % offset)]


def letters(*filters):
    return json.loads(streamproc("dead-letters", *AT, "--json", *filters).stdout)["letters"]


def stored(database):
    return asyncio.run(DirectoryStore(database).summaries())


@pytest.fixture
def rejected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = [
        Record("hive", 0, 0, 1, None, HIVE, at(1)),
        Record("hive", 0, 1, 1, None, b"secret\x1b[2J\xff", at(2)),
        Record("view", 2, 0, 1, b"k", b"v" * 200, at(1)),
    ]
    write_lines("dump", *map(dump_record, records))
    Path("c.toml").write_text(SOURCES.format(topic="hive") + "[limits]\nevent_bytes = 100\n")
    with open_database(Path("state")) as database:
        Runtime(database, load_config(Path("c.toml")), lambda _: None).run(records)
    Path("c.toml").write_text(SOURCES.format(topic="hive"))


def test_only_show_prints_bytes_and_as_harmless_text(rejected):
    listing = streamproc("dead-letters", *AT).stdout
    assert listing.startswith("3 dead letters\n  2 too large\n")
    assert "secret" not in listing + json.dumps(letters())
    _, garbled = letters("--source", "hive")
    assert (
        "  secret\\x1b[2J\\xff\n" in streamproc("dead-letters", *AT, "show", garbled["id"]).stdout
    )
    assert streamproc("dead-letters", "show", "nothing", *AT).exit_code == 1


@pytest.mark.parametrize("topic", ["hive", "moved"])
def test_a_replay_keeps_its_sources_settings_and_happens_once(rejected, topic):
    Path("c.toml").write_text(SOURCES.format(topic=topic))
    before, replay = letters(), ("dead-letters", "replay", *AT, "--records-out", "out")
    assert (streamproc(*replay).exit_code, letters()) == (2, before)

    done = streamproc(*replay, "--yes")
    assert done.exit_code == 3
    assert [change["target"]["namespace"] for change in json_lines(done.stdout)] == [
        "hive://own:9083"
    ]
    assert [letter["id"] for letter in letters()] == [before[1]["id"]]
    assert streamproc(*replay, "--yes").stdout == ""
    (forwarded,) = map(load_record, Path("out").read_bytes().splitlines())
    assert (forwarded.partition, forwarded.value) == (2, b"v" * 200)
    told = json.loads(streamproc("explain", "hive:0:0", *AT, "--json").stdout)
    assert [reading["outcome"] for reading in told["readings"]] == ["dead letter", "processed"]


def test_a_record_with_nowhere_to_go_stays_in_the_list(rejected):
    assert streamproc("dead-letters", "replay", "--source", "view", *AT).exit_code == 2
    assert len(letters("--source", "view")) == 1


@pytest.mark.parametrize(
    "option", [("--cause", "show"), ("--source", "show"), ("--token-file", "-")]
)
def test_an_options_value_is_not_taken_for_the_subcommand(rejected, option):
    before = streamproc("dead-letters", *option, "--json", *AT, "list", input="")
    after = streamproc("dead-letters", "list", *option, "--json", *AT, input="")
    assert (before.exit_code, before.output) == (0, after.output)


def test_purge_takes_ids_or_filters(rejected):
    purge = ("dead-letters", "purge", *AT)
    assert (streamproc(*purge, "--cause", "too large").exit_code, len(letters())) == (2, 3)
    streamproc(*purge, "--cause", "too large", "--yes")
    (left,) = letters()
    assert (streamproc(*purge, left["id"]).exit_code, letters()) == (0, [])


def test_dead_letters_expire_from_when_they_were_last_rejected():
    now, broken = NOW_MS, [Record("t", 0, offset, 1, None, b"{") for offset in (0, 1)]
    with open_database() as database:
        runtime = Runtime(database, Config(), lambda _: None, lambda: now)
        runtime.process(broken)
        now += 29 * DAY_MS
        runtime.process(broken[1:])
        assert len(stored(database)) == 2
        now += DAY_MS
        runtime.process()
        assert [letter.origin.offset for letter in stored(database)] == [1]


@pytest.mark.parametrize("value", [None, b"\xc1", b"\x92\x01\x02"])
def test_a_forged_wrapper_is_a_dead_letter(value):
    with open_database() as database:
        forged = Record("streamproc-intake", 0, 0, 1, None, value, [("sp-resent", b"1")])
        Runtime(database, Config(), lambda _: None).process([forged])
        assert [letter.cause for letter in stored(database)] == ["invalid header"]


def test_a_dead_letter_that_is_still_too_large_comes_back_whole_from_the_intake():
    original = Record("t", 0, 7, 1, None, b"x" * 3_000_000)
    wrapped = Redrive("t", original).wrapped()
    pieces = sliced(Message("streamproc-intake", 0, None, wrapped.value, wrapped.headers))
    run = Pipeline(Config(limits=Limits(event_bytes=100)))
    run.send(*(Record(m.topic, 0, n, 1, None, m.value, m.headers) for n, m in enumerate(pieces)))
    (letter,) = run.dead_letters
    assert (letter.source, letter.record.offset, letter.record.value) == ("t", 7, original.value)
