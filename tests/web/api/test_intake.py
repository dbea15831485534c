import asyncio
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from select import select

import pytest

from streamproc.runtime.intake_queue import IntakeQueue, IntakeUnavailable
from tests.support.commands import streamproc
from tests.support.events import hive_record
from tests.support.paths import CAPTURED
from tests.support.serving import BATCH, ONE, event_into, serving

FLINK = CAPTURED / "flink-newline-in-name.txt"


def targets(server):
    lines = streamproc("edges", "--state", str(server.state)).stdout.splitlines()
    return {json.loads(line)["target"]["name"] for line in lines}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = '[limits]\nevent_bytes = 100_000\ntime_ahead = "5000w"'
    with serving(tmp_path_factory.mktemp("intake"), limits) as server:
        yield server


def test_any_format_is_in_the_graph_once_it_is_answered(server):
    hive = hive_record("INSERT INTO db.h SELECT x FROM db.a", [("db.a.x", "db.h.x")])
    packed = gzip.compress(event_into("db.chunked"))
    answers = [
        server.request("POST", ONE, event_into("db.plain")),
        server.request("POST", ONE, iter([packed[:9], packed[9:]]), Content_Encoding="gzip"),
        server.request("POST", ONE, json.dumps(hive)),
        server.request("POST", ONE, FLINK.read_bytes()),
    ]
    assert [status for status, _, _ in answers] == [200] * 4
    assert targets(server) >= {"db.plain", "db.chunked", "db.h", "shop.clicks_clean"}


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "named"),
    [
        (ONE, event_into("db.x").replace(b'"db.a"', b"7"), {}, 400, "$.inputs[0].name"),
        (ONE, b"", {}, 400, "invalid JSON"),
        (ONE, b"not gzip at all", {"Content_Encoding": "gzip"}, 400, ""),
        (ONE, bytes(100_001), {}, 413, "limits.event_bytes (100,000)"),
        (ONE, gzip.compress(bytes(10**7)), {"Content_Encoding": "gzip"}, 413, "limits.event_bytes"),
        (BATCH, b'{\n"events": []\n}', {}, 400, "a JSON array"),
    ],
    ids=["field", "empty", "bad gzip", "large", "large when unpacked", "no array"],
)
def test_bad_input_is_refused_with_its_cause(server, path, body, headers, status, named):
    got, _, answer = server.request("POST", path, body, **headers)
    assert got == status and named in answer.decode()


def test_a_batch_stores_its_good_events_and_names_the_others(server):
    body = b"[%b, 7, %b]" % (event_into("db.first"), event_into("db.last"))
    status, _, answer = server.request("POST", BATCH, body)
    answer = json.loads(answer)
    assert (status, answer["status"], answer["summary"]["successful"]) == (
        200,
        "partial_success",
        2,
    )
    assert [failed["index"] for failed in answer["failed_events"]] == [1]
    assert targets(server) >= {"db.first", "db.last"}


def test_no_event_that_was_answered_is_missing_after_a_kill(tmp_path):
    answered = set()

    def send(number):
        with suppress(OSError, HTTPException):
            if server.request("POST", ONE, event_into(f"db.t{number}"))[0] == 200:
                answered.add(f"db.t{number}")
            if len(answered) > 100:
                server.process.kill()

    with serving(tmp_path) as server, ThreadPoolExecutor(8) as pool:
        list(pool.map(send, range(400)))
    assert 100 < len(answered) < 400 and targets(server) >= answered


def test_overload_is_a_503_that_asks_for_a_retry(tmp_path):
    with serving(tmp_path, "[limits]\nevent_bytes = 16_000_000") as server:

        def unfinished():
            connection = HTTPConnection("127.0.0.1", server.port)
            connection.request("POST", ONE, bytes(13_000_000), {"Content-Length": "16000000"})
            return connection

        slow = [unfinished() for _ in range(5)]

        def overloaded():
            for at, connection in enumerate(slow):
                # Its last bytes can arrive after the probe's, and then it is the one refused.
                if select([connection.sock], [], [], 0)[0]:
                    connection.close()
                    slow[at] = unfinished()
            status, headers, _ = server.request("POST", ONE, bytes(3_000_000))
            return status == 503 and headers["Retry-After"] == "1"

        assert any(overloaded() for _ in range(200))
        for connection in slow:
            connection.close()
        assert any(server.request("POST", ONE, event_into("db.x"))[0] == 200 for _ in range(200))


async def test_a_failed_store_fails_every_request_that_waits():
    async def store(events):
        raise OSError("the disk is full")

    inbox = IntakeQueue()
    delivering = asyncio.create_task(inbox.deliver(store))
    await asyncio.sleep(0)
    results = await asyncio.gather(inbox.put([b"1"]), inbox.put([b"2"]), return_exceptions=True)
    assert [type(result) for result in results] == [IntakeUnavailable] * 2
    assert isinstance(delivering.exception(), OSError) and not inbox.ready


def test_a_missing_key_is_named(server):
    status, _, answer = server.request("POST", ONE, b'{"eventType": "COMPLETE", "run": {}}')
    assert status == 400 and b"is missing" in answer


def test_a_wrong_path_or_method_is_reported_in_json_and_head_is_allowed(server):
    for path, expected in (("/nowhere", 404), (ONE, 405)):
        status, _, answer = server.request("GET", path)
        assert status == expected and "openapi.json" in json.loads(answer)["error"]
    assert server.request("HEAD", "/healthz")[0] == 200


@pytest.mark.parametrize("headers", [{}, {"Content_Encoding": "gzip"}])
def test_json_lines_get_a_result_for_each_line(server, headers):
    lines = [event_into("db.first"), b"", b"{broken", b" \r", b"[]", event_into("db.last") + b"\r"]
    body = b"\n".join(lines)
    status, _, reply = server.request(
        "POST", BATCH, gzip.compress(body) if headers else body, **headers
    )
    answer = json.loads(reply)
    assert (status, answer["summary"]["successful"]) == (200, 2)
    assert [(each["index"], each["line"]) for each in answer["failed_events"]] == [(1, 3), (2, 5)]
    edges = server.request("GET", "/api/v1/edges?limit=1000")[2]
    assert b"db.first" in edges and b"db.last" in edges
