"""The deletion limit by itself, at times that the test chooses."""

import pytest

from streamproc.model.datasets import Dataset
from streamproc.sinks.delivery.deletion_limit import DeletionLimit
from streamproc.sinks.delivery.state import SinkState
from streamproc.stages.graph.sink_tables import PendingTarget
from streamproc.state.memory import MemoryStore
from streamproc.state.tables import State

MINUTE_MS = 60_000
ENTRY = PendingTarget(Dataset("hive://metastore", "db.t"))


@pytest.fixture
def sink():
    return SinkState(State(MemoryStore()), "sink")


@pytest.mark.parametrize(("minutes_later", "braked"), [(59, True), (60, False)])
def test_removals_count_for_an_hour(sink, minutes_later, braked):
    limit = DeletionLimit(sink)
    for now_ms, expected in ((0, False), (minutes_later * MINUTE_MS, braked)):
        limit.set_held(ENTRY, 2, now_ms)
        assert limit.review(3, now_ms)
        assert sink.progress.braked is expected
        limit.set_held(ENTRY, 0, now_ms)


def test_the_review_waits_for_an_empty_queue_for_at_most_a_minute(sink):
    limit = DeletionLimit(sink)
    limit.set_held(ENTRY, 1, now_ms=0)
    sink.enqueue(PendingTarget(Dataset("hive://metastore", "db.other")))
    assert not limit.review(100, MINUTE_MS - 1)
    assert limit.review(100, MINUTE_MS)
    assert sink.progress.sweep.tables == ["held"]


def test_one_orphan_waits_for_confirmation(sink):
    limit = DeletionLimit(sink)
    limit.expect_orphans()
    limit.set_held(ENTRY, 1, now_ms=0)
    limit.review(100, now_ms=0)
    assert (sink.progress.braked, sink.progress.sweep) == (True, None)
    limit.confirm()
    assert (sink.progress.braked, sink.progress.sweep.tables) == (False, ["held"])
