from hypothesis import given
from hypothesis import strategies as st

from streamproc.fleet.assignor import Member, spread

layouts = st.dictionaries(st.sampled_from("abcde"), st.integers(1, 12), min_size=1)


def rebalance(partitions, names, before):
    return spread(partitions, {name: Member(partitions, before.get(name, {})) for name in names})


def lanes_of(held):
    return {(topic, n) for topic, numbers in held.items() for n in numbers}


@given(layouts, st.lists(st.sets(st.sampled_from("uvwxyz"), min_size=1), min_size=1, max_size=4))
def test_lanes_are_given_out_once_and_evenly_and_then_stay(partitions, memberships):
    assigned = {}
    for names in memberships:
        assigned = rebalance(partitions, names, assigned)
        for topic, count in partitions.items():
            shares = [held[topic] for held in assigned.values()]
            assert sorted(n for share in shares for n in share) == list(range(count))
            assert max(map(len, shares)) - min(map(len, shares)) <= 1
        totals = [len(lanes_of(held)) for held in assigned.values()]
        assert max(totals) - min(totals) <= 1
        again = rebalance(partitions, names, assigned)
        assert all(lanes_of(again[name]) == lanes_of(assigned[name]) for name in names)


def test_a_worker_that_joins_takes_its_share_but_not_the_graph():
    partitions = {"graph": 1, "jobs": 8, "ingest": 8}
    assigned = rebalance(partitions, ["old"], {})
    for count in range(1, 5):
        assigned = rebalance(partitions, ["old", *"abcd"[:count]], assigned)
        assert assigned["old"]["graph"] == [0]
    assert sorted(len(lanes_of(held)) for held in assigned.values()) == [3, 3, 3, 4, 4]


def test_a_lane_that_two_claim_goes_to_one_and_only_to_one_that_knows_its_source():
    members = {"a": Member(["old"], {"old": [0]}), "b": Member(["old", "new"], {"old": [0]})}
    assigned = spread({"old": 2, "new": 2}, members)
    assert sorted(assigned["a"]["old"] + assigned["b"]["old"]) == [0, 1]
    assert (assigned["a"].get("new"), sorted(assigned["b"]["new"])) == (None, [0, 1])
