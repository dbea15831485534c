"""Jumps and long runs of drops, in both envelopes."""

import json
import random

import pytest
from msgspec import msgpack

from streamproc.queries.status.sources import ingest_lane_status
from streamproc.stages.ingest.skips import Skip, add_skip
from streamproc.stages.ingest.stage import IngestStage
from streamproc.stages.ingest.watermarks import WATERMARKS
from tests.support.driver import NOW_MS, Lane, Pipeline
from tests.support.view_log import ABSURD, ViewLog


class View(ViewLog):
    """A log whose records a pipeline reads as they are written."""

    def __init__(self, envelope):
        super().__init__(envelope)
        self.pipeline = Pipeline(self.config, rng=random.Random(1))

    def passed(self, offsets, **options):
        """Write a record at each upstream offset, and return the offsets that are forwarded."""
        seen = len(self.pipeline.forwarded)
        self.write(offsets, **options)
        self.pipeline.send(*self.take_unread())
        values = (json.loads(record.value) for record in self.pipeline.forwarded[seen:])
        return [int(value.split()[1]) for value in values]

    @property
    def lane(self):
        (lane,) = self.pipeline.ingest.values()
        return lane

    @property
    def watermark(self):
        ((_, watermark),) = self.lane.state[WATERMARKS].scan()
        return watermark

    @property
    def alarms(self):
        return ingest_lane_status("ingest/rows/0", self.lane.store).alarms.count

    def store_as_format_2(self):
        ((key, watermark),) = self.lane.state[WATERMARKS].scan()
        row = msgpack.decode(msgpack.encode(watermark))[:9]
        self.lane.store.commit({WATERMARKS.prefix + key: msgpack.encode(row)})


@pytest.fixture(params=["plain", "venice"])
def view(request):
    return View(request.param)


@pytest.mark.parametrize("before", [0, 10])
@pytest.mark.parametrize(
    "absurd",
    [
        [ABSURD],
        [10**6],
        [5_000],
        [5_000, 5_001],
        [ABSURD, ABSURD + 1, ABSURD + 2],
        [n * 10**12 for n in range(1, 80)],
    ],
)
def test_a_jump_does_not_make_the_offsets_below_it_seen(view, before, absurd):
    offsets = [*range(before), *absurd, *range(before, 200)]
    assert view.passed(offsets) == offsets
    assert view.passed(offsets) == []
    assert (view.watermark.high[0], view.alarms) == (199, 0)
    assert len(view.watermark.other_spans) <= 32


@pytest.mark.parametrize("offset", [ABSURD, 11])
def test_a_time_in_microseconds_hides_neither_later_records_nor_a_restart(view, offset):
    view.passed(range(10), time=NOW_MS)
    assert view.passed([offset], time=NOW_MS * 1000) == [offset]
    assert view.passed([12, 13], time=NOW_MS + 1) == [12, 13]
    assert view.passed([0], time=NOW_MS + 2) == [0]


def test_a_later_record_below_the_first_is_kept_and_reports_a_restart(view):
    view.passed([900], time=NOW_MS)
    assert (view.passed([0], time=NOW_MS + 1), view.alarms) == ([0], 1)


def test_the_offsets_in_an_ordinary_gap_count_as_seen(view):
    assert view.passed([900, 912, 950, 951, 500, 930]) == [900, 912, 950, 951]
    assert view.alarms == 0


def test_a_gap_is_ordinary_if_the_upstream_has_shown_steps_like_it(view):
    offsets = [*range(0, 40_000, 4_000), 50_000, 50_001]
    assert view.passed([*offsets, 45_000]) == offsets
    assert view.passed([140_000, 50_002]) == [140_000, 50_002]


@pytest.mark.parametrize("chunked", [False, True])
def test_the_record_that_really_has_a_mistaken_offset_is_kept(view, chunked):
    view.passed(range(10))
    view.passed([150], word="wrong", chunked=chunked)
    assert view.passed(range(10, 160), chunked=chunked) == [*range(10, 160)]
    assert (view.passed(range(160), chunked=chunked), view.alarms) == ([], 0)


@pytest.mark.parametrize("step_ms", [0, 1])
def test_times_show_that_a_small_step_was_a_mistake(view, step_ms):
    view.passed(range(10), time=NOW_MS)
    view.passed([15], word="wrong", time=NOW_MS)
    for expected in (True, False):
        for offset in range(10, 20):
            assert bool(view.passed([offset], time=NOW_MS + offset * step_ms)) == expected
    assert view.alarms == 0


@pytest.mark.parametrize("before", [0, 10])
def test_even_a_few_drops_below_a_small_mistaken_step_raise_an_alarm(view, before):
    view.passed(range(before))
    view.passed([12], word="wrong")
    assert view.passed(range(10, 15)) == [13, 14]
    assert (view.alarms, view.watermark.dropped_in_doubt) == (1, 3)


def test_replays_are_dropped_on_both_sides_of_a_jump_that_the_upstream_continues(view):
    offsets = [1, 2, 10**9, 10**9 + 2, 10**9 + 4]
    assert view.passed(offsets) == offsets
    assert view.passed([*offsets, 10**9 + 3]) == []
    assert view.watermark.high[0] == 10**9 + 4


def test_an_upstream_can_grow_past_a_mistaken_offset(view):
    offsets = [200_000, *range(1, 300_000, 9_000)]
    assert view.passed(offsets) == offsets
    assert view.passed(offsets) == []


def test_a_jump_that_format_2_stored_drops_no_more(view):
    view.passed([ABSURD])
    view.store_as_format_2()
    assert view.passed([2, 3, 2, ABSURD]) == [2, 3]


def test_a_watermark_that_format_2_stored_still_drops_a_replay_from_the_start(view):
    view.passed([0, 5_000_000, 5_000_001])
    view.store_as_format_2()
    assert view.passed([0, 5_000_000, 5_000_001]) == []


@pytest.mark.parametrize("again", [range(300), range(100, 300), range(150)])
def test_an_ordinary_replay_leaves_no_alarm(view, again):
    view.passed(range(300))
    assert view.passed([*again, 300]) == [300]
    assert view.alarms == 0


def test_a_replay_in_chunks_leaves_no_alarm(view):
    view.passed(range(120), chunked=True)
    assert view.passed(range(121), chunked=True) == [120]
    assert view.alarms == 0


def test_a_replay_that_is_cut_short_and_begins_again_leaves_no_alarm(view):
    view.passed(range(300))
    view.passed(range(100, 250))
    assert view.alarms == 1
    view.passed(range(300))
    assert view.alarms == 0


@pytest.mark.parametrize("new", [range(150), range(300), range(400), range(0, 400, 7)])
def test_a_restart_raises_an_alarm_that_outlasts_the_drops(view, new):
    view.passed(range(300))
    view.passed(new, word="new")
    assert view.alarms == 1
    (alarm,) = view.pipeline.alarms
    assert "rewind --recover" in alarm


def test_a_skipped_first_put_still_announces_the_edges_of_its_source():
    view = ViewLog("venice")
    view.write([1])
    lane = Lane(IngestStage(view.config, view.config.sources[0]))
    state = lane.state
    add_skip(state, Skip(view.topic, 0, 100))
    lane.store.commit(state.changes())
    output = lane.process(view.records[-1:])
    assert (len(output.messages), output.forwarded) == (1, [])
