"""What every catalog must do."""

import random

import pytest

from tests.support.catalogs.rig import Rig, makes, makes_nothing, wait_for
from tests.support.catalogs.standins import all_stand_ins
from tests.support.commands import spawn, streamproc
from tests.support.events import dataset, run_event
from tests.support.paths import CAPTURED

SHOP = (("db.b", "db.a:x", "db.a:y"), ("db.c", "db.b:x", "db.d"), ("lake/out", "db.c"))


@pytest.fixture(params=all_stand_ins(), ids=lambda kind: kind.__name__)
def rig(request, tmp_path):
    with request.param() as stand_in:
        yield Rig(tmp_path, stand_in)


def shop():
    return [makes(*each) for each in SHOP]


def test_it_follows_additions_changes_removals_and_returns(rig):
    rig.run(*shop())
    assert len(rig.stand_in.edges()) == 4
    for event in (
        makes("db.b", "db.a:x", "db.e:z"),
        makes("db.b", "db.a:x", job="second"),
        makes_nothing("db.b"),
        makes_nothing("db.b", job="second"),
        makes("db.b", "db.a:x", "db.a:y", "db.b"),
    ):
        rig.assert_equal()
        rig.run(event)
    rig.assert_equal()
    rig.command("sinks", "diff")


def test_a_job_with_two_outputs_makes_no_false_pair(rig):
    outputs = [dataset(f"db.{n}2", columns={"x": [(f"db.{n}", "x")]}) for n in "ab"]
    rig.run(run_event(["db.a", "db.b"], outputs))
    assert len(rig.stand_in.edges()) == 2
    rig.assert_equal()


def test_real_engines_events_arrive(rig):
    rig.configure(before='[hive]\nnamespace = "hive://metastore:9083"')
    rig.command("run", str(CAPTURED))
    assert len(rig.stand_in.edges()) > 15
    rig.assert_equal()
    rig.command("sinks", "diff")


def test_awkward_names_arrive(rig):
    rig.run(makes("lake/a (b), c~d/é 表%2F", 'lake/"q" & r#s:col,(1)~/é', job="<b>\n" + "j" * 3000))
    assert len(rig.stand_in.edges()) == 1
    rig.assert_equal()
    rig.command("sinks", "diff")


def test_it_ends_equal_through_faults_and_an_outage(rig):
    rng, stand_in = random.Random(7), rig.stand_in
    stand_in.fault_rate = 0.15
    for step in range(40):
        if step > 5 and len(stand_in.faults_seen) == 5:
            break
        events = [
            makes(f"db.t{rng.randrange(6)}", *{f"db.s{rng.randrange(5)}:{c}" for c in "xy"})
            if rng.random() < 0.8
            else makes_nothing(f"db.t{rng.randrange(6)}")
            for _ in range(4)
        ]
        stand_in.outage = {2: "hang up", 3: 500}.get(step)
        rig.configure(
            timeout="300ms", max_removals=1000, patience="1ms" if stand_in.outage else "60s"
        )
        rig.run(*events, exit_code=1 if stand_in.outage else 0)
        if not stand_in.outage:
            rig.assert_equal()
    assert len(stand_in.faults_seen) == 5
    assert rig.status()["refused"] == 0


@pytest.mark.parametrize("then", ["reverts", "goes"])
def test_a_write_that_a_kill_left_unacknowledged_is_undone(rig, then):
    rig.run(makes("db.b", "db.a:x"))
    rig.stand_in.hold = "db.fleeting"
    target = "db.b" if then == "reverts" else "db.new"
    with spawn("run", rig.file([makes(target, "db.fleeting:y")]), *rig.options) as process:
        wait_for(rig.stand_in.holding.is_set)
        process.kill()
    assert any("fleeting" in source for source, _ in rig.stand_in.edges())
    rig.stand_in.hold = None
    rig.run(makes("db.b", "db.a:x") if then == "reverts" else makes_nothing(target))
    assert len(rig.stand_in.edges()) == 1
    rig.assert_equal()


def test_ten_thousand_reruns_cause_no_call(rig):
    rig.run(*shop())
    calls = len(rig.stand_in.requests)
    rig.run(*(makes(*SHOP[n % 3]) for n in range(10_000)))
    assert len(rig.stand_in.requests) == calls > 0


@pytest.mark.parametrize("status", [400, 403, 500])
def test_a_poison_item_is_one_dead_letter_and_the_rest_arrive(rig, status):
    rig.stand_in.poison = {"db.t5": status}
    rig.run(*(makes(f"db.t{n}", "db.a:x") for n in range(9)), exit_code=3)
    assert len(rig.stand_in.edges()) == 8
    listed = rig.command("dead-letters", "list").stdout
    assert listed.count("the lineage of hive://metastore:9083 db.t5") == 1
    writes = len(rig.stand_in.writes)
    rig.run(exit_code=3)
    assert len(rig.stand_in.writes) == writes
    rig.stand_in.poison = {}
    rig.command("sinks", "repair")
    rig.assert_equal()


def test_wrong_credentials_pause_it_and_lose_nothing(rig, caplog):
    right, rig.stand_in.token = rig.stand_in.token, "another"
    assert streamproc("validate", str(rig.config)).exit_code == 1
    said = rig.run(*shop(), exit_code=1).output + str(status := rig.status()) + caplog.text
    assert (status["state"], status["backlog"], status["refused"]) == ("paused", 3, 0)
    assert "401" in status["last_error"]
    assert right not in said
    rig.stand_in.token = right
    assert streamproc("validate", str(rig.config)).exit_code == 0
    rig.run()
    rig.assert_equal()


def test_plan_and_validate_change_nothing(rig):
    rig.run(*shop(), options=["--no-sinks"])
    plan = rig.json("sinks", "plan")
    assert (plan["add"], plan["names"], plan["known_names"]) == (3, 5, 0)
    assert streamproc("validate", str(rig.config)).exit_code == 0
    assert not rig.stand_in.writes
    rig.run()
    assert rig.json("sinks", "plan")["unchanged"] == 3


def test_diff_finds_what_someone_changed_and_repair_fixes_only_that(rig):
    rig.run(*shop())
    rig.stand_in.lose_an_item()
    if rig.stand_in.owns_its_items:
        rig.stand_in.add_a_false_input()
    found, writes = rig.json("sinks", "diff", exit_code=1), rig.status()["writes"]
    assert found["missing"] > 0
    assert found["extra"] == rig.stand_in.owns_its_items
    rig.command("sinks", "repair")
    assert rig.status()["writes"] == writes + 1 + rig.stand_in.owns_its_items
    rig.assert_equal()
    rig.command("sinks", "diff")


def test_repair_removes_what_a_lost_state_left_behind(rig):
    rig.run(*shop())
    rig.state = rig.folder / "another"
    rig.run(*shop()[:1])
    found = rig.json("sinks", "diff", exit_code=int(rig.stand_in.owns_its_items))
    rig.command("sinks", "repair", exit_code=int(rig.stand_in.owns_its_items))
    assert len(rig.stand_in.edges()) == 4
    rig.command("sinks", "confirm")
    expected = (2, 1) if rig.stand_in.owns_its_items else (0, 4)
    assert (found["extra"], len(rig.stand_in.edges())) == expected


def test_the_edges_of_another_deployment_are_left_alone(rig):
    (folder := rig.folder / "other").mkdir()
    other = Rig(folder, rig.stand_in)
    other.configure(before='name = "other"')
    # Where edges have no owner, an identical one cannot be told from ours.
    identical = shop()[:1] if rig.stand_in.owns_its_items else []
    other.run(makes("db.c", "db.theirs:x"), *identical)
    rig.run(*shop())
    rig.command("sinks", "diff")
    rig.command("sinks", "repair")
    assert len(rig.stand_in.edges()) == 5
    rig.command("sinks", "withdraw", "--yes")
    other.assert_equal()
    other.command("sinks", "diff")


def test_withdraw_removes_all_until_it_is_resumed(rig):
    rig.configure(max_removals=0)
    rig.run(*shop())
    rig.command("sinks", "withdraw")
    rig.assert_equal()
    rig.command("sinks", "withdraw", "--yes")
    rig.run(makes("db.later", "db.a"))
    assert rig.stand_in.edges() == set()
    assert (rig.status()["state"], rig.status()["items"]) == ("withdrawn", 0)
    rig.command("sinks", "resume")
    rig.assert_equal()
