"""The rebalance messages, which workers of two releases exchange during a rolling upgrade."""

import json
from functools import partial
from types import SimpleNamespace

from streamproc.config.kafka import Kafka
from streamproc.fleet.changelog.restore import (
    CHANGELOG_ID_KEY,
    Changelog,
    Checkpoint,
    is_seen_whole,
    store_rows,
)
from streamproc.fleet.group.assignor import LaneAssignor
from streamproc.fleet.group.members import GroupMetadata, LaneLocation, Member
from streamproc.state.rocks import Database
from streamproc.state.store import FORMAT_VERSION

GRAPH = Changelog("log", 0, 1000, "graph")
URL = "http://127.0.0.1:1"  # only ever compared
MEMBER_JSON = {"url": URL, "rules": {"naming": "00", "state format": str(FORMAT_VERSION)}}


def test_the_messages_of_a_rebalance_keep_their_json(tmp_path):
    group = GroupMetadata(Member(URL, {"naming": "00"}))
    cluster = SimpleNamespace(partitions_for_topic=lambda topic: {0})
    with Database(tmp_path) as database:
        store_rows(database, GRAPH, {}, Checkpoint(offset=7, current_ms=0))
        assignor = LaneAssignor(
            group, database, standbys=1, changelogs=lambda _: [GRAPH], is_whole=None
        )

        answer = assignor.assign(cluster, {"a": assignor.metadata(["log"])})["a"]
        assert json.loads(answer.user_data) == {
            "you": "a",
            "peers": {"a": MEMBER_JSON},
            "plan": {"log": [["a", [], None]]},
            "running_format": FORMAT_VERSION,
        }
        assignor.on_assignment(answer)
        assert assignor.adopt() == {GRAPH: "owner"}
        assert group.locations == {"graph": LaneLocation(URL, ())}

        assert json.loads(assignor.metadata(["log"]).user_data) == {
            "peer": MEMBER_JSON,
            "standbys": 1,
            "copies": {"log": {"0": [7, True, False]}},
            "local_states": {"log": {"0": [7, True, False]}},
            "format_in_use": FORMAT_VERSION,
        }


async def test_a_lane_that_has_left_is_wiped_only_once_its_changelog_is_whole(fleet):
    log = Changelog(await fleet.create(fleet.topic("log")), 0, 1000, "graph")
    plan = {"you": "a", "peers": {"b": MEMBER_JSON}, "plan": {log.topic: [["b", [], None]]}}
    with Database(fleet.folder / "state") as database:
        store_rows(database, log, {CHANGELOG_ID_KEY: b"old"}, Checkpoint(offset=7, current_ms=0))
        assignor = LaneAssignor(
            GroupMetadata(Member(URL, {"naming": "00"})),
            database,
            standbys=0,
            changelogs=lambda _: [log],
            is_whole=partial(is_seen_whole, Kafka(brokers=fleet.address), database),
        )
        assignor.on_assignment(SimpleNamespace(user_data=json.dumps(plan)))
        assert assignor.adopt() == {}
        await assignor.wipe_unassigned_lanes()
        assert database.lane_names() == ["graph"]

        async def wiped():
            await assignor.wipe_unassigned_lanes()
            return not database.lane_names()

        await fleet.produce(log.topic, [{"key": CHANGELOG_ID_KEY, "value": b"new"}])
        await fleet.wait_for(wiped)
