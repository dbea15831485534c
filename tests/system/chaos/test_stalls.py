"""A stall that no worker reports is counted, and a silenced connection is truly silent."""

import asyncio

import msgspec
import pytest

from streamproc.queries.status.workers import WorkerReport, join_reports, lane_reports
from streamproc.runtime.lane_status import LaneStatus
from tests.support.broker import free_ports
from tests.system.chaos.proxy import Proxy
from tests.system.chaos.stalls import Stalls, shows_trouble


@pytest.mark.parametrize(
    ("lengths", "reports", "counts"),
    [
        ([45], [], (0, 0)),
        ([46], [], (1, 1)),
        ([100, 20, 100], [], (2, 2)),
        ([100], range(40, 100, 5), (1, 0)),
        ([100], range(50, 100), (1, 1)),  # too late
        ([100], range(60), (1, 1)),  # it fell silent
        ([50, 50], range(50), (2, 1)),
    ],
)
def test_stalls_are_counted_once_each(lengths, reports, counts):
    now = 0
    stalls = Stalls(clock=lambda: now)
    for length in lengths:
        for wait in range(length + 1):
            now += 1
            if now in reports:
                stalls.trouble_reported()
            stalls.observe(wait)
    assert (stalls.count, stalls.silent) == counts


def answer(lane=(), worker=(), expected=("graph",), unreachable=()):
    """Made of the API's own structs, so that a renamed field fails here."""
    (well,) = lane_reports({"graph": LaneStatus("owner", "running")})
    lanes = [well, msgspec.structs.replace(well, **dict(lane))]
    report = WorkerReport("url", True, False, [], lanes)
    report = msgspec.structs.replace(report, **dict(worker))
    return msgspec.to_builtins(join_reports([report], dict(unreachable), expected))


@pytest.mark.parametrize(
    ("changes", "shown"),
    [
        ({}, False),
        ({"lane": {"lag_seconds": 5}}, False),
        ({"unreachable": {"peer": "no answer"}}, False),
        ({"lane": {"role": "standby", "phase": "waiting"}}, False),
        ({"lane": {"lag_seconds": 40}}, True),
        ({"lane": {"phase": "waiting"}}, True),
        ({"lane": {"waiting_for": "Kafka"}}, True),
        ({"worker": {"waits": ["Kafka"]}}, False),
        ({"worker": {"stalled": True}}, True),
        ({"expected": ["graph", "jobs/0"]}, True),
    ],
)
def test_what_counts_as_a_report(changes, shown):
    assert shows_trouble(answer(**changes), true_wait=50) == shown


async def test_a_silenced_connection_passes_neither_bytes_nor_a_close_while_new_ones_work():
    async def echo_one_line(reader, writer):
        served.append(writer)
        lines.append(await reader.readline())
        writer.write(lines[-1])

    served, lines = [], []
    port, target = free_ports(2)
    proxy = Proxy(port, target)
    async with await asyncio.start_server(echo_one_line, "127.0.0.1", target):
        await proxy.start()
        old_reader, old = await asyncio.open_connection("127.0.0.1", port)
        while not proxy.silence():
            await asyncio.sleep(0.01)
        old.write(b"old\n")
        new_reader, new = await asyncio.open_connection("127.0.0.1", port)
        new.write(b"new\n")
        assert await new_reader.readline() == b"new\n"
        assert lines == [b"new\n"]

        for writer in served:
            writer.close()
        assert await new_reader.read() == b""
        assert not old_reader.at_eof()
        for each in (old, new, proxy):
            each.close()
