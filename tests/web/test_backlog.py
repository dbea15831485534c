"""Which input counts as a backlog."""

import asyncio
from itertools import count

import pytest

from streamproc.kafka.errors import KafkaFailure
from streamproc.queries.status.workers import LaneReport, WorkerReport, join_reports
from streamproc.web import backlog


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(backlog, "_POLL_SECONDS", 0)


def reasons(lane, position_and_end, phase="running", waiting_for=None):
    """`position_and_end` gives them for each poll. The lane itself never knows of more input."""
    polls = count()
    end = None

    async def collect():
        nonlocal end
        position, end = position_and_end(next(polls))
        progress = "t", position, position, 0.0, False
        report = LaneReport(lane, "owner", phase, waiting_for, 0, 0, *progress)
        return join_reports([WorkerReport("url", True, False, [], [report])], {}, [])

    async def ends_of(partitions):
        if end is None:
            raise KafkaFailure("no answer")
        return dict.fromkeys(partitions, end)

    return asyncio.run(backlog.await_backlog(collect, ends_of))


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


def test_there_may_be_a_backlog_if_kafka_does_not_answer():
    assert reasons("graph", lambda poll: (5, None)) == ["there may be a backlog (Kafka: no answer)"]
