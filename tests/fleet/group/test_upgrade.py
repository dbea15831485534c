"""Who runs the lanes of a group whose members differ in their state format."""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from msgspec import convert, to_builtins

from streamproc.fleet.changelog.restore import FORMAT_KEY, Changelog, Checkpoint, store_rows
from streamproc.fleet.group import assignor, balance
from streamproc.fleet.group.assignor import LaneAssignor
from streamproc.fleet.group.members import GroupMetadata, Member
from streamproc.state.rocks import Database
from streamproc.state.store import FORMAT_VERSION

LANES = [Changelog("log", number, 1000, f"jobs/{number}") for number in range(6)]
CLUSTER = SimpleNamespace(partitions_for_topic=lambda topic: set(range(len(LANES))))
RULES = {"naming": "00"}


class Released:
    """A member of format 2. It reads and passes on only the keys that its release knows."""

    def __init__(self, name, rules=RULES):
        self.name = name
        self._rules = rules
        self.roles = {}

    def metadata(self, topics):
        info = {"peer": {"url": self.name, "rules": self._rules}, "standbys": 1, "copies": {}}
        return SimpleNamespace(subscription=topics, user_data=json.dumps(info))

    def assign(self, cluster, members):
        infos = {name: json.loads(member.user_data) for name, member in members.items()}
        states = {
            name: convert(
                {"topics": ["log"], "local_states": info["copies"]},
                balance.MemberState,
                str_keys=True,
            )
            for name, info in infos.items()
        }
        plan = to_builtins(balance.assign({"log": len(LANES)}, states, 1))
        peers = {n: {key: i["peer"][key] for key in ("url", "rules")} for n, i in infos.items()}
        return {
            name: SimpleNamespace(user_data=json.dumps({"you": name, "peers": peers, "plan": plan}))
            for name in members
        }

    def receive(self, answer):
        self.roles = {
            lane: "owner" if owner == self.name else "standby"
            for lane, (owner, standbys, _) in zip(
                LANES, json.loads(answer.user_data)["plan"]["log"], strict=True
            )
            if self.name in (owner, *standbys)
        }


class Worker:
    """The real assignor, in a release of some format."""

    def __init__(self, name, database, version):
        self.name = name
        self.database = database
        self.group = GroupMetadata(Member(name, RULES))
        self.assignor = LaneAssignor(
            self.group, database, standbys=1, changelogs=lambda _: LANES, is_whole=None
        )
        self.version = version
        self.roles = {}

    def metadata(self, topics):
        return self._call(self.assignor.metadata, topics)

    def assign(self, cluster, members):
        return self._call(self.assignor.assign, cluster, members)

    def receive(self, answer):
        self.assignor.on_assignment(answer)
        self.roles = self._call(self.assignor.adopt)

    def _call(self, method, *arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(assignor, "FORMAT_VERSION", self.version)
            return method(*arguments)


@pytest.fixture
def worker(tmp_path):
    with ExitStack() as stack:
        yield lambda name, version=FORMAT_VERSION: Worker(
            name, stack.enter_context(Database(tmp_path / name)), version
        )


@pytest.fixture(params=["from format 2", "to the next format"])
def releases(request, worker):
    """What makes an old member, and what makes a new one."""
    if request.param == "from format 2":
        return Released, worker
    return worker, lambda name: worker(name, FORMAT_VERSION + 1)


def rebalance(leader, *others):
    members = (leader, *others)
    answers = leader.assign(CLUSTER, {each.name: each.metadata(["log"]) for each in members})
    for member in members:
        member.receive(answers[member.name])


def owned(member):
    return {lane for lane, role in member.roles.items() if role == "owner"}


@pytest.mark.parametrize("leader", ["old", "new"])
def test_old_workers_run_every_lane_until_the_last_has_left(releases, leader, caplog):
    make_old, make_new = releases
    old, one, two = make_old("old"), make_new("one"), make_new("two")
    for lane in LANES:  # it ran them before its upgrade, so it has the best state
        store_rows(one.database, lane, {FORMAT_KEY: b"2"}, Checkpoint(10**9, 0))

    for _ in range(2):
        rebalance(*((old, one, two) if leader == "old" else (one, two, old)))
        assert owned(old) == set(LANES)
        assert owned(one) == owned(two) == set()
        assert one.roles.keys() | two.roles.keys() == set(LANES)
    assert "runs no lane until the workers of an older format have left: old." in caplog.text
    assert one.group.config_mismatch() is None

    rebalance(two, one)
    assert owned(one) == set(LANES)  # until the other has caught up


@pytest.mark.parametrize("known_from", ["the group", "a changelog"])
def test_an_old_worker_that_returns_gets_only_standbys(releases, known_from, caplog):
    make_old, make_new = releases
    old, one, two = make_old("old"), make_new("one"), make_new("two")
    if known_from == "the group":
        rebalance(two)
    else:
        store_rows(two.database, LANES[0], {FORMAT_KEY: b"%d" % two.version}, Checkpoint(1, 0))

    rebalance(one, two, old)
    assert old.roles == dict.fromkeys(LANES, "standby")
    assert len(owned(one)) == len(owned(two)) == 3
    assert "which these workers cannot read: old." in caplog.text


def test_the_rules_of_an_old_worker_that_returns_block_no_lane(worker):
    new = worker("new")
    rebalance(new)
    rebalance(new, Released("old", {"naming": "ff"}))
    assert new.group.config_mismatch() is None


def test_a_worker_that_is_held_back_asks_for_no_promotion(worker, monkeypatch):
    monkeypatch.setattr(assignor, "_PROMOTION_DELAY_SECONDS", 0)
    new = worker("new")
    rebalance(Released("old"), new)
    new.group.lanes = {lane.lane: SimpleNamespace(restored=True) for lane in new.roles}
    assert new.roles
    assert not new.assignor.is_ready_for_promotion()


def test_a_source_that_only_new_workers_have_waits_for_the_upgrade(worker):
    old, new = worker("old"), worker("new", FORMAT_VERSION + 1)
    answers = old.assign(CLUSTER, {"old": old.metadata([]), "new": new.metadata(["log"])})
    new.receive(answers["new"])
    assert new.roles == dict.fromkeys(LANES, "standby")
    rebalance(new)
    assert owned(new) == set(LANES)
