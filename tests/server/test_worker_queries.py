"""Any worker answers for the whole fleet."""

import json
import signal
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor

from msgspec import msgpack

from streamproc.queries.ingest.listings import WatermarksQuery
from streamproc.web.rpc import decode_answers
from tests.support.events import run_event
from tests.support.serving import request

PARTITIONS = 6
VIEWS = ("watermarks", "edges", "datasets?q=db", "upstream?dataset=db.b", "dead-letters")


def get(worker, path):
    try:
        status, _, body = request(worker.port, "GET", f"/api/v1/{path}")
    except ConnectionError:
        return {}
    answer = json.loads(body)
    assert status in (200, 404) or (status == 503 and not answer["complete"]), answer
    return answer


async def test_three_workers_agree_and_say_what_a_paused_one_leaves_out(fleet):
    view = await fleet.create(fleet.topic("view"), PARTITIONS)
    fleet.configure({"topic": view}, session_timeout="30s")  # a pause must not end in a takeover
    workers = [fleet.start_worker(name) for name in ("one", "two", "three")]
    event = json.dumps(run_event(["db.a"], ["db.b"])).encode()
    position = [("sp-upstream-partition", b"0"), ("sp-upstream-offset", b"7")]
    sends = [{"value": event, "partition": n, "headers": position} for n in range(PARTITIONS)]
    await fleet.produce(view, [*sends, b"{broken"])
    await fleet.read_at_least(fleet.edges, 1)
    await fleet.read_at_least(fleet.dead_letters, 1)

    def holds_a_mark(worker):
        body = msgpack.encode(WatermarksQuery())
        reply = request(worker.port, "POST", "/api/v1/ask?here", body)[2]
        return any(decode_answers(WatermarksQuery(), reply).by_lane.values())

    def settled():
        answers = [[get(worker, path) for path in VIEWS] for worker in workers]
        whole = all(answer.get("complete") for each in answers for answer in each)
        marked = whole and all(len(each[0]["watermarks"]) == PARTITIONS for each in answers)
        return marked and all(map(holds_a_mark, workers)) and answers

    first, second, third = await fleet.wait_for(settled)
    assert first == second == third
    watermarks, edges, _, _, letters = first
    assert [each["partition"] for each in watermarks["watermarks"]] == [*range(PARTITIONS)]
    assert edges["edges"][0]["target"]["name"] == "db.b"
    (letter,) = letters["letters"]
    raw = get(workers[1], f"dead-letters/{letter['id']}")
    assert b64decode(raw["dump"]["value"]) == b"{broken"
    printed = await fleet.wait_for(
        lambda: fleet.streamproc("edges", "--url", f"http://127.0.0.1:{workers[0].port}").stdout
    )
    assert json.loads(printed)["target"]["name"] == "db.b"

    *others, paused = workers
    paused.process.send_signal(signal.SIGSTOP)
    try:
        with ThreadPoolExecutor() as threads:
            partial = list(threads.map(lambda worker: get(worker, "watermarks"), others))
    finally:
        paused.process.send_signal(signal.SIGCONT)
    for answer in partial:
        assert not answer["complete"] and len(answer["watermarks"]) < PARTITIONS
        assert any(f":{paused.port} does not" in why for why in answer["unavailable"].values())
    await fleet.wait_for(lambda: get(paused, "watermarks") == watermarks)
    for worker in workers:
        worker.stop()
