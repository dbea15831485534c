"""The rebalance messages, which workers of two releases exchange during a rolling upgrade."""

import json
from types import SimpleNamespace

from streamproc.fleet.changelog.restore import Changelog, Checkpoint, store_rows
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
        assignor = LaneAssignor(group, database, standbys=1, changelogs=lambda _: [GRAPH])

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
