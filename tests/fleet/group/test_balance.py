from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from streamproc.fleet.group.balance import ACCEPTABLE_RECOVERY_LAG, LocalState, MemberState, assign

layouts = st.dictionaries(st.sampled_from("abcde"), st.integers(1, 12), min_size=1)
memberships = st.lists(st.sets(st.sampled_from("uvwxyz"), min_size=1), min_size=1, max_size=4)
USUAL = {"graph": 1, "jobs": 8, "ingest": 8}
BIG = 10 * ACCEPTABLE_RECOVERY_LAG


def lanes(assignment):
    return {
        (topic, n): assigned for topic in assignment for n, assigned in enumerate(assignment[topic])
    }


def owners(assignment):
    return {lane: assigned.owner for lane, assigned in lanes(assignment).items()}


def rebalance(partitions, names, before=None, size=lambda lane: 10, standbys=1):
    """Every standby of the assignment before has caught up."""
    members = {name: MemberState(partitions, {topic: {} for topic in partitions}) for name in names}
    for (topic, n), assigned in lanes(before or {}).items():
        for name in {assigned.owner, *assigned.standbys}.intersection(names):
            state = LocalState(
                size((topic, n)), is_owner=name == assigned.owner, is_warmup=name == assigned.warmup
            )
            members[name].local_states[topic][n] = state
    return assign(partitions, members, standbys)


def assert_even(assignment, names):
    for some in (*assignment.values(), lanes(assignment).values()):
        counts = Counter(assigned.owner for assigned in some)
        assert max(counts.values()) - min(counts[name] for name in names) <= 1


@given(layouts, memberships, st.integers(0, 3))
def test_small_lanes_are_spread_at_once_with_their_standbys_and_then_stay(
    partitions, memberships, standbys
):
    assignment = {}
    for names in memberships:
        assignment = rebalance(partitions, names, assignment, standbys=standbys)
        assert {topic: len(assignment[topic]) for topic in assignment} == partitions
        assert_even(assignment, names)
        for assigned in lanes(assignment).values():
            assert len({*assigned.standbys} - {assigned.owner}) == min(standbys, len(names) - 1)
        assert rebalance(partitions, names, assignment, standbys=standbys) == assignment


@given(layouts, memberships)
def test_big_lanes_go_only_to_local_state_and_are_even_once_the_warmup_replicas_have_caught_up(
    partitions, memberships
):
    assignment = {}
    for names in memberships:
        before, assignment = assignment, rebalance(partitions, names, assignment, lambda _: BIG)
        for lane, assigned in lanes(before).items():
            warm = {assigned.owner, *assigned.standbys} & names
            assert not warm or owners(assignment)[lane] in warm
        assignment = rebalance(partitions, names, assignment, lambda _: BIG)
        assert_even(assignment, names)
        assert not any(assigned.warmup for assigned in lanes(assignment).values())


@given(st.integers(2, 6), st.data())
def test_the_graph_goes_to_its_standby(count, data):
    names = "uvwxyz"[:count]
    partitions = {
        "graph": 1,
        **data.draw(st.dictionaries(st.sampled_from("ij"), st.integers(1, 9))),
    }
    assignment = rebalance(partitions, names)
    (graph,) = assignment["graph"]
    after = rebalance(partitions, set(names) - {graph.owner}, assignment)
    assert (after["graph"][0].owner,) == graph.standbys


def test_the_lanes_of_one_of_three_go_to_their_standbys_and_no_other_moves():
    partitions = {"jobs": 6, "ingest": 12}
    assignment = rebalance(partitions, "abc")
    assert owners(rebalance(partitions, "ab", assignment)) == {
        lane: assigned.standbys[0] if assigned.owner == "c" else assigned.owner
        for lane, assigned in lanes(assignment).items()
    }


def test_a_worker_that_joins_takes_its_share_but_not_the_graph():
    assignment = rebalance(USUAL, ["old"])
    for count in range(1, 5):
        assignment = rebalance(USUAL, ["old", *"abcd"[:count]], assignment)
        assert assignment["graph"][0].owner == "old"
    assert sorted(Counter(owners(assignment).values()).values()) == [3, 3, 3, 4, 4]


def test_a_cold_worker_takes_the_small_lanes():
    assignment = rebalance({"jobs": 4}, ["old"])
    assignment = rebalance(
        {"jobs": 4}, ["old", "new"], assignment, lambda lane: [5, BIG, BIG, 9][lane[1]]
    )
    assert [assigned.owner for assigned in assignment["jobs"]] == ["new", "old", "old", "new"]


def test_of_two_that_claim_a_lane_the_one_that_fell_behind_loses_it():
    members = {
        "paused": MemberState(["t"], {"t": {0: LocalState(5, is_owner=True)}}),
        "rightful": MemberState(["t"], {"t": {0: LocalState(9, is_owner=True)}}),
    }
    assert assign({"t": 1}, members, 1)["t"][0].owner == "rightful"


def test_a_lane_goes_only_to_a_worker_that_knows_its_source():
    members = {"a": MemberState(["old"], {}), "b": MemberState(["old", "new"], {})}
    assignment = assign({"old": 2, "new": 2}, members, 1)
    assert {assigned.owner for assigned in assignment["old"]} == {"a", "b"}
    assert [(assigned.owner, assigned.standbys) for assigned in assignment["new"]] == [
        ("b", ())
    ] * 2
