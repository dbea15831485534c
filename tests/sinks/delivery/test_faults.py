"""Whether the loop puts a failure down to an item or to the catalog, and what it does then."""

import pytest

from streamproc.sinks import Faulted, Forbidden, Unavailable
from tests.support.catalogs.clock import FakeClock
from tests.support.catalogs.rig import Rig, makes, makes_nothing
from tests.support.catalogs.tiny import Shelf, Tiny


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    (info := tmp_path / "tiny_sink-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: tiny-sink\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[streamproc.sinks]\ntiny = tests.support.catalogs.tiny:Tiny\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(Tiny, "shelf", Shelf())
    return Tiny.shelf


@pytest.fixture
def rig(tmp_path, shelf):
    return Rig(tmp_path, shelf)


@pytest.fixture(params=[1, 100], ids="batches of {}".format)
def any_batch_size(request, monkeypatch):
    monkeypatch.setattr(Tiny, "batch_items", request.param)


@pytest.fixture
def clock():
    return FakeClock()


def tables(database, count):
    return [makes(f"{database}.t{n}", "db.a") for n in range(count)]


def failing(error, when=lambda write: True):
    def check(write):
        if when(write):
            raise error

    return check


def summary(rig):
    status = rig.status()
    return status["state"], status["backlog"], status["refused"]


@pytest.mark.usefixtures("any_batch_size")
def test_a_long_outage_of_writes_alone_makes_no_dead_letter(rig, shelf, clock):
    shelf.check = failing(Faulted("500"))
    rig.deliver(clock, *tables("db", 40), exit_code=1)
    assert len(clock.pauses) > 5
    assert summary(rig) == ("retrying", 40, 0)
    shelf.check = lambda write: None
    rig.run()
    assert len(shelf.items) == 40


def test_rights_that_are_lost_within_a_round_make_no_dead_letter(rig, shelf, monkeypatch):
    monkeypatch.setattr(Tiny, "batch_items", 10)
    shelf.check = failing(Forbidden("403"), lambda _: shelf.items)
    rig.run(*tables("db", 40), exit_code=1)
    assert summary(rig) == ("paused", 30, 0)


@pytest.mark.usefixtures("any_batch_size")
@pytest.mark.parametrize("error", [Forbidden("403"), Faulted("500")], ids=str)
@pytest.mark.parametrize("closed", ["first", "last"])
def test_a_whole_database_that_fails_holds_back_no_other(rig, shelf, clock, error, closed):
    shelf.check = failing(error, lambda write: write.key.startswith(closed))
    rig.deliver(clock, *tables(closed, 30), *tables("good", 5), exit_code=3)
    assert sorted(shelf.items) == [f"good.t{n}" for n in range(5)]
    assert summary(rig) == ("up to date", 0, 30)
    rig.deliver(clock, command="repair", exit_code=3)
    assert summary(rig) == ("up to date", 0, 30)


def test_pauses_double_up_to_a_minute_until_patience_ends(rig, shelf, clock):
    rig.configure(backoff="10s", patience="200s")
    shelf.check = failing(Unavailable("503"))
    rig.deliver(clock, *tables("db", 1), exit_code=1)
    assert clock.pauses == [10, 20, 40, 60, 60, 10]


@pytest.mark.parametrize(("patience", "expected"), [("1h", [600]), ("5m", [])])
def test_a_long_retry_after_is_waited_whole_or_not_at_all(rig, shelf, clock, patience, expected):
    rig.configure(patience=patience)
    shelf.check = failing(Unavailable("429", 600), lambda _: len(shelf.calls) == 1)
    rig.deliver(clock, *tables("db", 1), exit_code=0 if expected else 1)
    assert (clock.pauses, len(shelf.calls)) == (expected, 1 + len(expected))


def test_a_failed_write_never_follows_a_newer_one(rig, shelf):
    stopped = FakeClock(seconds=0.005)
    rig.configure(patience="0ms")
    shelf.check = failing(Unavailable("503"), lambda write: write.body == ["db.s2"])
    for n, exit_code in ((1, 0), (2, 1), (3, 0)):
        rig.deliver(stopped, makes("db.b", f"db.s{n}"), exit_code=exit_code)
    rig.deliver(stopped, makes_nothing("db.b"))
    assert [(write.body, write.time_ms) for (write,) in shelf.calls] == [
        (["db.s1"], 5),
        (["db.s2"], 6),
        (["db.s3"], 7),
        (None, 8),
    ]


def test_a_sink_that_is_added_later_gets_the_whole_graph(rig, shelf):
    rig.config.write_text("")
    rig.run(*tables("db", 3), makes_nothing("db.t1"))
    rig.configure()
    assert rig.status()["state"] == "not started"
    rig.run()
    assert shelf.items == {"db.t0": ["db.a"], "db.t2": ["db.a"]}


def test_widening_the_patterns_sends_only_what_is_new(rig, shelf):
    rig.configure(exclude=["hr.*"])
    rig.run(*tables("db", 1), *tables("hr", 1))
    rig.configure()
    rig.run()
    assert [[write.key for write in call] for call in shelf.calls] == [["db.t0"], ["hr.t0"]]


def test_many_orphans_wait_for_confirmation(rig, shelf):
    rig.configure(max_removals=2)
    shelf.items = {f"old.t{n}": ["db.a"] for n in range(3)}
    rig.run(*tables("db", 1))
    rig.command("sinks", "repair", exit_code=1)
    assert (rig.status()["held_removals"], len(shelf.items)) == (3, 4)
    rig.command("sinks", "confirm")
    assert list(shelf.items) == ["db.t0"]


def test_a_withdrawal_takes_what_the_deletion_limit_holds(rig, shelf):
    rig.configure(max_removals=0)
    rig.run(*tables("db", 2))
    rig.run(makes_nothing("db.t0"), exit_code=1)
    rig.command("sinks", "withdraw", "--yes")
    assert (shelf.items, rig.status()["state"]) == ({}, "withdrawn")
