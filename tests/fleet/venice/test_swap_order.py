"""The order in which the lanes of a Venice source take its topics."""

from itertools import product

import pytest

from streamproc.fleet.venice.swap_order import SwapState

TOPICS = V9, V10, V11 = "s_v9", "s_v10", "s_v11"


def swap_state(current, *lanes, existing=TOPICS):
    return SwapState(current, dict.fromkeys(existing, 2), dict(enumerate(lanes)))


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (swap_state(V9, V9, V9), None),
        (swap_state(None, V9, V10), None),
        (swap_state(V10, V9, V9, existing=[V9]), None),
        (swap_state(V11, V9, V9), V11),
        (swap_state(V11, V9, V10), V10),
        (swap_state(V11, V9, V10, existing=[V9, V11]), V11),
        (swap_state(V11, "", V10), V11),
        (swap_state(V9, V11, V10), V9),
    ],
)
def test_where_the_first_lane_goes_next(state, expected):
    assert state.next_after(state.lanes[0]) == expected


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (swap_state(V10, V10, V9, V10, "", None), [1, 4]),
        (swap_state(V11, V10, V9, V11), [1]),
        (swap_state(V9, V9, V10), [1]),
        (swap_state(None, V9, V10), [1]),
        (swap_state(None, V10, V10), []),
    ],
)
def test_whom_the_first_lane_waits_for(state, expected):
    assert state.lanes_before(state.lanes[0]) == expected


@pytest.mark.parametrize("current", TOPICS)
def test_from_any_state_the_lanes_read_one_topic_at_a_time_and_all_arrive(current):
    for lanes in product(TOPICS, repeat=4):
        for _ in TOPICS:
            state = swap_state(current, *lanes)
            free = {topic for topic in lanes if not state.lanes_before(topic)}
            assert len(free) <= 1, lanes
            leaving = free | set(filter(state.was_rolled_back, lanes))
            lanes = [(topic in leaving and state.next_after(topic)) or topic for topic in lanes]
        assert set(lanes) == {current}
