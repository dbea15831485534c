"""`streamproc serve` and a fleet give the answers that a state folder gives."""

import json
import signal
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
from msgspec import msgpack

from streamproc.queries.ingest.listings import WatermarksQuery
from streamproc.web.rpc import decode_answers
from tests.support.answers import EXIT_CODES, Folder
from tests.support.commands import streamproc
from tests.support.serving import request, serving
from tests.support.statements import HIVE_SETTINGS
from tests.support.warehouse import EVENTS, days_ago

PARTITIONS = 4
SINCE = datetime.fromtimestamp(days_ago(30), UTC).isoformat()
ORDERS = ["amount", "coupon", "note", "fax", "typo"]
QUESTIONS = [
    (
        ("check", "shop.orders", *(f"--column={column}" for column in ORDERS)),
        ("check", {"dataset": "shop.orders", "column": ORDERS}),
    ),
    (
        ("check", "shop.customers", "--column=email", "--since", SINCE),
        ("check", {"dataset": "shop.customers", "column": "email", "since": SINCE}),
    ),
    (
        ("check", "shop.clicks", "--column=url"),
        ("check", {"dataset": "shop.clicks", "column": "url"}),
    ),
    (("check", "shop.customers"), ("check", {"dataset": "shop.customers"})),
    (("unused", "--since", SINCE), ("unused", {"since": SINCE})),
    (
        ("explain", "shop.orders", "mart.promo"),
        ("edge", {"source": "shop.orders", "target": "mart.promo"}),
    ),
    (
        ("explain", "shop.orders", "mart.board"),
        ("edge", {"source": "shop.orders", "target": "mart.board"}),
    ),
    (("diff", SINCE), ("diff", {"from": SINCE})),
]
OF_THE_DEPLOYMENT = {"first_seen", "last_seen", "event", "version", "time"}
"""When and from where each deployment got the events, and in what order."""


def get(port, view, parameters):
    status, _, body = request(port, "GET", f"/api/v1/{view}?{urlencode(parameters, doseq=True)}")
    return status, json.loads(body)


def lineage_of(answer):
    if isinstance(answer, list):
        return [lineage_of(each) for each in answer]
    if isinstance(answer, dict):
        return {k: lineage_of(v) for k, v in answer.items() if k not in OF_THE_DEPLOYMENT}
    return answer


def by_url(port, *arguments):
    return streamproc(*arguments, "--json", "--url", f"http://127.0.0.1:{port}")


def assert_same_answer(port, warehouse, arguments, view):
    local, remote = warehouse(*arguments, "--json"), by_url(port, *arguments)
    expected = lineage_of(json.loads(local.stdout))
    assert (remote.exit_code, lineage_of(json.loads(remote.stdout))) == (local.exit_code, expected)
    status, answer = get(port, *view)
    assert (status, lineage_of({key: answer[key] for key in expected})) == (200, expected)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    Folder(path := tmp_path_factory.mktemp("served")).run(*EVENTS)
    with serving(path, HIVE_SETTINGS) as running:
        yield running


@pytest.mark.parametrize(("arguments", "view"), QUESTIONS)
def test_a_server_answers_as_the_folder_does(server, warehouse, arguments, view):
    assert_same_answer(server.port, warehouse, arguments, view)


def test_a_server_answers_for_a_past_time(server):
    def count(view, name, at, **more):
        status, answer = get(server.port, view, {"at": at, **more})
        assert (status, answer["lost_until"]) == (200, None) and answer["at"]
        return len(answer[name])

    orders = {"dataset": "shop.orders"}
    for view, name, more in [
        ("edges", "edges", {}),
        ("downstream", "edges", orders),
        ("dataset", "downstream", orders),
    ]:
        today = len(get(server.port, view, more)[1][name])
        assert count(view, name, "2006-01-01", **more) == 0
        assert count(view, name, "0s", **more) == today > 0
    near = get(server.port, "diff", {"from": "2006-01-01", **orders})[1]["changes"]
    assert len(near) == today and {each["source"]["name"] for each in near} == {"shop.orders"}
    assert get(server.port, "edges", {"at": "soon"})[0] == 400


def test_a_server_writes_the_same_comment(server, warehouse):
    _, answer = get(server.port, "check", {"dataset": "shop.orders", "markdown": "true"})
    assert f"{answer['markdown']}\n" == warehouse("check", "shop.orders", "--markdown").stdout


@pytest.mark.parametrize(
    ("view", "parameters", "name", "count"),
    [
        ("diff", {"from": "2006-01-01"}, "changes", 5),
        ("unused", {"since": "60h"}, "datasets", 3),
    ],
)
def test_small_pages_add_up_to_the_whole_answer(server, view, parameters, name, count):
    pages = [get(server.port, view, parameters | {"limit": 1})[1]]
    while cursor := pages[-1]["next"]:
        pages.append(get(server.port, view, parameters | {"limit": 1, "cursor": cursor})[1])
    whole = get(server.port, view, parameters)[1][name]
    assert [each for page in pages for each in page[name]] == whole and len(whole) == count


@pytest.mark.parametrize(
    ("view", "parameters", "status"),
    [
        ("check", {}, 400),
        ("check", {"dataset": "shop.orders", "since": "lately"}, 400),
        ("diff", {"from": "1d", "to": "2d"}, 400),
        ("edge", {"source": "shop.orders", "target": "no.such"}, 404),
    ],
)
def test_a_question_that_has_no_answer_is_refused(server, view, parameters, status):
    assert get(server.port, view, parameters)[0] == status


async def test_a_fleet_answers_alike_and_is_unsure_while_a_worker_is_paused(fleet, warehouse):
    topic = await fleet.create(fleet.topic("view"), PARTITIONS)
    fleet.configure({"topic": topic}, session_timeout="60s")  # a pause must not end in a takeover
    fleet.add_settings(HIVE_SETTINGS)
    workers = [fleet.start_worker(name) for name in ("one", "two")]
    sends = [
        {
            "value": json.dumps(event).encode(),
            "partition": n % PARTITIONS,
            "headers": [("sp-upstream-partition", b"%d" % n), ("sp-upstream-offset", b"1")],
        }
        for n, event in enumerate(EVENTS)
    ]
    await fleet.produce(topic, sends)
    await fleet.read_at_least(fleet.edges, 5)

    def holds_a_lane(worker):
        reply = request(worker.port, "POST", "/api/v1/ask?here", msgpack.encode(WatermarksQuery()))
        return any(decode_answers(WatermarksQuery(), reply[2]).by_lane.values())

    def agrees():
        try:
            assert all(map(holds_a_lane, workers))
            for worker in workers:
                for question in QUESTIONS:
                    assert_same_answer(worker.port, warehouse, *question)
        except (AssertionError, ConnectionError, KeyError, ValueError) as error:
            print(repr(error)[:1000])  # pytest shows it if they never agree
            return False
        return True

    await fleet.wait_for(agrees)
    asked, paused = workers
    _, edge = get(asked.port, "edge", {"source": "shop.orders", "target": "mart.promo"})
    assert edge["jobs"][0]["event"] == f"{topic}:3:0"

    for worker in workers:
        _, listed = get(worker.port, "datasets", {"scope": "!mart.*"})
        assert "mart.promo" not in json.dumps(listed["datasets"])
        assert listed["datasets"] and listed["scope"]["datasets_left_out"]

    def fax():
        return by_url(asked.port, "check", "shop.orders", "--column=fax")

    await fleet.wait_for(lambda: fax().exit_code == EXIT_CODES["safe"])
    paused.process.send_signal(signal.SIGSTOP)
    try:
        unsure = fax()
    finally:
        paused.process.send_signal(signal.SIGCONT)
    assert unsure.exit_code == EXIT_CODES["unknown"]
    assert "unavailable" in json.loads(unsure.stdout)["findings"][0]["reasons"][-1]
    await fleet.wait_for(lambda: fax().exit_code == EXIT_CODES["safe"])

    async def reject(name):
        await fleet.produce(topic, [{"value": b'{"job": 1, "inputs": ["%s"]}' % name}])

    await reject(b"shop.unrelated")
    await fleet.read_at_least(fleet.dead_letters, 1)
    await fleet.wait_for(lambda: fax().exit_code == EXIT_CODES["safe"])
    await reject(b"shop.orders")
    await fleet.wait_for(lambda: "1 dead letter names shop.orders" in fax().stdout)
    for worker in workers:
        worker.stop()
