"""What the workers' reports say together: who has left, and which lanes lack whom."""

from msgspec.structs import replace

from streamproc.cli.output.workers import worker_lines
from streamproc.fleet.group.members import GroupMetadata, Member
from streamproc.queries.status.workers import (
    Departure,
    Membership,
    WorkerReport,
    join_reports,
    lane_reports,
)
from streamproc.runtime.lane_status import LaneStatus


def report(url, role, *, in_group=True, standbys=1, left=()):
    lanes = lane_reports({"graph": LaneStatus(role, "running")})
    return WorkerReport(url, True, False, [], lanes, None, Membership(in_group, standbys, [*left]))


def join(*reports):
    return join_reports(reports, {}, ["graph"])


def test_a_worker_that_is_out_of_its_group_runs_no_lane():
    fleet = join(report("a", "standby"), report("b", "owner", in_group=False))
    assert fleet.lanes_without_owner == ["graph"] and not fleet.complete
    text = "\n".join(worker_lines(fleet))
    assert "No worker runs 1 lane: graph" in text and "is out of its group" in text


def test_in_an_outage_each_lane_keeps_its_owner():
    fleet = join(report("a", "standby", in_group=False), report("b", "owner", in_group=False))
    assert fleet.lanes_without_owner == fleet.lanes_without_standby == []


def test_in_an_outage_no_lag_is_zero():
    assert join(report("a", "owner")).lag_seconds["graph"] == 0
    assert set(join(report("a", "owner", in_group=False)).lag_seconds.values()) == {None}
    cannot_write = replace(report("a", "owner"), ready=False)
    assert join(cannot_write).lag_seconds["graph"] is None
    assert join(replace(cannot_write, membership=None)).lag_seconds["graph"] == 0


def test_a_standby_is_missed_only_where_one_is_wanted():
    assert join(report("a", "owner")).lanes_without_standby == ["graph"]
    assert join(report("a", "owner", standbys=0)).lanes_without_standby == []
    assert join(report("a", "owner"), report("b", "standby")).lanes_without_standby == []


def test_the_latest_departure_of_each_worker_that_is_still_away_is_given():
    one = report("a", "owner", left=[Departure("b", 1), Departure("c", 5), Departure("d", 3)])
    two = report("b", "standby", left=[Departure("c", 2)])
    assert join(one, two).left == [Departure("c", 5), Departure("d", 3)]


def test_a_departure_is_remembered_for_an_hour_or_until_the_worker_is_back():
    a, b, c = (Member(url, {}) for url in "abc")
    group = GroupMetadata(a)
    assert not group.in_group
    for members in ([a, b, c], [a], [a, b]):
        group.set_members(members)
    assert group.in_group
    group.left_ms.expire(group.left_ms.timer() + 3500)
    assert list(group.left_ms) == ["c"]
    group.left_ms.expire(group.left_ms.timer() + 3601)
    assert not group.left_ms
