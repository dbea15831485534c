"""Any worker answers for the whole fleet."""

import json
import random
import signal
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from msgspec import msgpack

from streamproc import connect
from streamproc.queries.ingest.listings import WatermarksQuery
from streamproc.web.rpc import decode_answers
from tests.support.answers import Folder
from tests.support.events import run_event
from tests.support.serving import request, serving
from tests.system.simulation import health_world

PARTITIONS = 6
PLATFORM_SEED = 21
VIEWS = ("watermarks", "edges", "datasets?q=db", "upstream?dataset=db.b", "dead-letters")


def get(worker, path):
    try:
        status, _, body = request(worker.port, "GET", f"/api/v1/{path}")
    except ConnectionError:
        return {}
    answer = json.loads(body)
    assert status in (200, 404) or (status == 503 and not answer["complete"]), answer
    return answer


def on_call_questions(platform):
    for days in (0, 5, 10):
        time = f"{datetime.fromtimestamp(platform.start + days * 86_400, UTC):%Y-%m-%dT%H:%M:%SZ}"
        yield f"incidents?now={time}"
        yield f"edges?at={time}"
        yield f"downstream?dataset=db.raw&at={time}"
        yield from (f"health?dataset=db.t{n}&now={time}" for n in range(7))
    yield from (f"describe?dataset=db.t{n}&now={time}" for n in range(7))
    yield from ("search?q=t1", "audit?column=*", "upstream?dataset=t1")
    yield "jobs"
    yield from (f"job?name={job.name}" for job in platform.jobs[:2])


async def require_embedded_answers(fleet, topic, earlier):
    """A platform's history is shuffled over the partitions. `earlier` was sent before it."""
    rng = random.Random(PLATFORM_SEED)
    platform = health_world.generate(rng)
    events = [event for _, event in health_world.events(platform)]
    (folder := fleet.folder / "embedded").mkdir()
    Folder(folder).run(earlier, *events)
    with serving(folder) as server:
        expected = {path: get(server, path) for path in on_call_questions(platform)}
    assert not [answer for answer in expected.values() if "error" in answer]
    assert {answer.get("status") for answer in expected.values()} >= {"failed", "late", "stale"}
    assert len({len(answer["edges"]) for path, answer in expected.items() if "edges?" in path}) > 1

    rng.shuffle(events)
    values = [json.dumps(event).encode() for event in events]
    await fleet.produce(
        topic, [{"value": v, "partition": rng.randrange(PARTITIONS)} for v in values]
    )
    for worker in fleet.workers:
        await fleet.wait_for(lambda w=worker: all(get(w, p) == a for p, a in expected.items()))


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
    client = connect(f"http://127.0.0.1:{workers[0].port}")
    marks = client.watermarks()
    assert marks.complete and len(marks.watermarks) == PARTITIONS
    assert len(client.status().workers) == 3 and client.lanes().runtime == "fleet"
    for worker in workers:
        assert request(worker.port, "POST", "/api/v1/lineage", b"{")[0] == 400
    refused = get(workers[0], "refused")
    assert refused["complete"] and len({row["worker"] for row in refused["requests"]}) == 3

    url = f"http://127.0.0.1:{workers[0].port}"
    export = fleet.streamproc("state", "export", fleet.folder / "backup", "--url", url)
    assert export.returncode == 1 and "Stop every worker" in export.stderr

    fleet.add_settings(
        '[naming]\nignore = ["db.b"]\n[[datasets]]\nmatch = "db.b"\nowners = ["us"]\n'
    )
    for worker in workers:
        worker.process.send_signal(signal.SIGHUP)
    await fleet.wait_for(lambda: all("Reloaded " in worker.log for worker in workers))
    reloads = [each["reload"] for each in get(workers[0], "workers")["workers"]]
    assert [each["needs_restart"] for each in reloads] == [["naming.ignore"]] * 3
    assert '"us"' in json.dumps(get(workers[0], "describe?dataset=db.b"))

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
    await require_embedded_answers(fleet, view, earlier=json.loads(event))
    url = f"http://127.0.0.1:{workers[0].port}"
    done = fleet.streamproc("jobs", "retire", "etl", "--reason", "replaced", "--yes", "--url", url)
    assert done.returncode == 0, done.stderr
    await fleet.wait_for(
        lambda: "replaced" in (get(workers[1], "edge?source=db.a&target=db.b").get("reason") or "")
    )
    for worker in workers:
        worker.stop()
