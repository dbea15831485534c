"""Who was heard when, and who has fallen silent."""

from msgspec import json

from streamproc.config.settings import Config, Source
from streamproc.model.records import Record
from streamproc.stages.ingest.last_seen import MAX_PRODUCERS, PRODUCERS, LastSeen, across_lanes
from streamproc.stages.ingest.stage import IngestStage
from tests.support.driver import DAY_MS, NOW_MS, Lane
from tests.support.events import run_event

MINUTE_MS = 60_000


def hear(lane, at_ms, *namespaces):
    events = [run_event(["db.a"], ["db.b"]) for _ in namespaces]
    for event, namespace in zip(events, namespaces, strict=True):
        event["job"]["namespace"] = namespace
    records = [Record("t", 0, n, None, None, json.encode(e)) for n, e in enumerate(events)]
    lane.process(records, NOW_MS + at_ms)
    return {heard.namespace: heard for _, heard in lane.state[PRODUCERS].scan()}


def new_lane():
    return Lane(IngestStage(Config(), Source(topic="t")))


def test_a_steady_producer_falls_silent_and_a_rare_one_does_not():
    lane = new_lane()
    hear(lane, 0, "once")
    for minute in range(5):
        heard = hear(lane, minute * MINUTE_MS, "steady")
    assert not heard["steady"].is_silent(NOW_MS + 14 * MINUTE_MS)
    assert heard["steady"].is_silent(NOW_MS + 15 * MINUTE_MS)
    assert not heard["once"].is_silent(NOW_MS + 100 * DAY_MS)


def test_a_nightly_burst_is_not_silent_by_day():
    lane = new_lane()
    for night in range(2):
        for minute in range(30):
            heard = hear(lane, night * DAY_MS + minute * MINUTE_MS, "nightly")["nightly"]
    assert not heard.is_silent(NOW_MS + 3 * DAY_MS)
    assert heard.is_silent(NOW_MS + 5 * DAY_MS)


def test_those_that_were_quiet_longest_are_forgotten():
    lane = new_lane()
    hear(lane, 0, "old")
    names = [f"n{n}" for n in range(MAX_PRODUCERS)]
    assert hear(lane, 1, *names).keys() == set(names)


def test_a_producer_that_any_lane_hears_is_not_silent():
    rows = [LastSeen("spark", "a", 0, MINUTE_MS, 9), LastSeen("spark", "a", DAY_MS)]
    assert across_lanes(rows) == [LastSeen("spark", "a", DAY_MS, MINUTE_MS, 9)]
