from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from streamproc.fleet.group.balance import WARM_OFFSETS, Candidate, Copy, spread

layouts = st.dictionaries(st.sampled_from("abcde"), st.integers(1, 12), min_size=1)
memberships = st.lists(st.sets(st.sampled_from("uvwxyz"), min_size=1), min_size=1, max_size=4)
USUAL = {"graph": 1, "jobs": 8, "ingest": 8}
BIG = 10 * WARM_OFFSETS


def lanes(plan):
    return {(topic, n): seats for topic in plan for n, seats in enumerate(plan[topic])}


def owners(plan):
    return {lane: seats.owner for lane, seats in lanes(plan).items()}


def rebalance(partitions, names, before=None, size=lambda lane: 10, standbys=1):
    """Every standby of the plan before has caught up."""
    members = {name: Candidate(partitions, {topic: {} for topic in partitions}) for name in names}
    for (topic, n), seats in lanes(before or {}).items():
        for name in {seats.owner, *seats.standbys}.intersection(names):
            copy = Copy(size((topic, n)), name == seats.owner, name == seats.heir)
            members[name].copies[topic][n] = copy
    return spread(partitions, members, standbys)


def assert_even(plan, names):
    for some in (*plan.values(), lanes(plan).values()):
        counts = Counter(seats.owner for seats in some)
        assert max(counts.values()) - min(counts[name] for name in names) <= 1


@given(layouts, memberships, st.integers(0, 3))
def test_small_lanes_are_spread_at_once_with_their_standbys_and_then_stay(
    partitions, memberships, standbys
):
    plan = {}
    for names in memberships:
        plan = rebalance(partitions, names, plan, standbys=standbys)
        assert {topic: len(plan[topic]) for topic in plan} == partitions
        assert_even(plan, names)
        for seats in lanes(plan).values():
            assert len({*seats.standbys} - {seats.owner}) == min(standbys, len(names) - 1)
        assert rebalance(partitions, names, plan, standbys=standbys) == plan


@given(layouts, memberships)
def test_big_lanes_go_only_to_a_copy_and_are_even_once_the_heirs_have_caught_up(
    partitions, memberships
):
    plan = {}
    for names in memberships:
        before, plan = plan, rebalance(partitions, names, plan, lambda _: BIG)
        for lane, seats in lanes(before).items():
            warm = {seats.owner, *seats.standbys} & names
            assert not warm or owners(plan)[lane] in warm
        plan = rebalance(partitions, names, plan, lambda _: BIG)
        assert_even(plan, names)
        assert not any(seats.heir for seats in lanes(plan).values())


@given(st.integers(2, 6), st.data())
def test_the_graph_goes_to_its_standby(count, data):
    names = "uvwxyz"[:count]
    partitions = {
        "graph": 1,
        **data.draw(st.dictionaries(st.sampled_from("ij"), st.integers(1, 9))),
    }
    plan = rebalance(partitions, names)
    (graph,) = plan["graph"]
    after = rebalance(partitions, set(names) - {graph.owner}, plan)
    assert (after["graph"][0].owner,) == graph.standbys


def test_the_lanes_of_one_of_three_go_to_their_standbys_and_no_other_moves():
    partitions = {"jobs": 6, "ingest": 12}
    plan = rebalance(partitions, "abc")
    assert owners(rebalance(partitions, "ab", plan)) == {
        lane: seats.standbys[0] if seats.owner == "c" else seats.owner
        for lane, seats in lanes(plan).items()
    }


def test_a_worker_that_joins_takes_its_share_but_not_the_graph():
    plan = rebalance(USUAL, ["old"])
    for count in range(1, 5):
        plan = rebalance(USUAL, ["old", *"abcd"[:count]], plan)
        assert plan["graph"][0].owner == "old"
    assert sorted(Counter(owners(plan).values()).values()) == [3, 3, 3, 4, 4]


def test_a_cold_worker_takes_the_small_lanes():
    plan = rebalance({"jobs": 4}, ["old"])
    plan = rebalance({"jobs": 4}, ["old", "new"], plan, lambda lane: [5, BIG, BIG, 9][lane[1]])
    assert [seats.owner for seats in plan["jobs"]] == ["new", "old", "old", "new"]


def test_of_two_that_claim_a_lane_the_one_that_fell_behind_loses_it():
    members = {
        "paused": Candidate(["t"], {"t": {0: Copy(5, runs=True)}}),
        "rightful": Candidate(["t"], {"t": {0: Copy(9, runs=True)}}),
    }
    assert spread({"t": 1}, members, 1)["t"][0].owner == "rightful"


def test_a_lane_goes_only_to_a_worker_that_knows_its_source():
    members = {"a": Candidate(["old"], {}), "b": Candidate(["old", "new"], {})}
    plan = spread({"old": 2, "new": 2}, members, 1)
    assert {seats.owner for seats in plan["old"]} == {"a", "b"}
    assert [(seats.owner, seats.standbys) for seats in plan["new"]] == [("b", ())] * 2
