"""Which input counts as a backlog."""

import asyncio
from itertools import count

import pytest

from streamproc.queries.status.workers import LaneReport, WorkerReport, join_reports
from streamproc.web import backlog


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(backlog, "_POLL_SECONDS", 0)


def reasons(lane, position_and_end, phase="running", waiting_for=None):
    """`position_and_end` gives them for each poll."""
    polls = count()

    async def collect():
        position, end = position_and_end(next(polls))
        lag = float(position != end)
        report = LaneReport(lane, "owner", phase, waiting_for, 0, 0, "t", position, end, lag, False)
        return join_reports([WorkerReport("url", True, False, [], [report])], {}, [])

    return asyncio.run(backlog.await_backlog(collect))


@pytest.mark.parametrize("lane", ["ingest/events/0", "jobs/3", "graph"])
def test_a_lane_that_stays_behind_has_a_backlog_and_a_live_stream_has_none(lane):
    assert lane in reasons(lane, lambda poll: (poll, 1_000))[0]
    assert lane in reasons(lane, lambda poll: (5, 6))[0]
    assert reasons(lane, lambda poll: (10 * poll, 10 * poll + 15)) == []
    assert reasons(lane, lambda poll: (5, 5)) == []


def test_a_lane_that_cannot_read_may_have_a_backlog_unless_its_topic_does_not_exist():
    assert reasons("jobs/0", lambda poll: (5, 5), "restoring")
    assert reasons("jobs/0", lambda poll: (5, 5), "waiting", "Kafka: timed out")
    assert not reasons("jobs/0", lambda poll: (None, None), "waiting", 'partition 0 of "t"')
