"""The order in which the lanes of a Venice source take its topics."""

from itertools import product

import pytest

from streamproc.fleet.venice.swap_order import Standings

TOPICS = V9, V10, V11 = "s_v9", "s_v10", "s_v11"


def standings(current, *lanes, existing=TOPICS):
    return Standings(current, dict.fromkeys(existing, 2), dict(enumerate(lanes)))


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (standings(V9, V9, V9), None),
        (standings(None, V9, V10), None),
        (standings(V10, V9, V9, existing=[V9]), None),
        (standings(V11, V9, V9), V11),
        (standings(V11, V9, V10), V10),
        (standings(V11, V9, V10, existing=[V9, V11]), V11),
        (standings(V11, "", V10), V11),
        (standings(V9, V11, V10), V9),
    ],
)
def test_where_the_first_lane_goes_next(seen, expected):
    assert seen.next_after(seen.lanes[0]) == expected


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (standings(V10, V10, V9, V10, "", None), [1, 4]),
        (standings(V11, V10, V9, V11), [1]),
        (standings(V9, V9, V10), [1]),
        (standings(None, V9, V10), [1]),
        (standings(None, V10, V10), []),
    ],
)
def test_whom_the_first_lane_waits_for(seen, expected):
    assert seen.lanes_before(seen.lanes[0]) == expected


@pytest.mark.parametrize("current", TOPICS)
def test_from_any_standings_the_lanes_read_one_topic_at_a_time_and_all_arrive(current):
    for lanes in product(TOPICS, repeat=4):
        for _ in TOPICS:
            seen = standings(current, *lanes)
            free = {topic for topic in lanes if not seen.lanes_before(topic)}
            assert len(free) <= 1, lanes
            leaving = free | set(filter(seen.was_called_off, lanes))
            lanes = [(topic in leaving and seen.next_after(topic)) or topic for topic in lanes]
        assert set(lanes) == {current}
