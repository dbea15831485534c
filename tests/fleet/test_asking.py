"""Any worker answers for the whole fleet."""

import json

from tests.events import run_event


async def test_each_worker_gives_the_graph_or_says_that_it_is_unavailable(fleet):
    workers = [fleet.start_worker(name) for name in ("one", "two")]
    await fleet.wait_for(lambda: fleet.partitions(fleet.intake))
    await fleet.produce(fleet.intake, [json.dumps(run_event(["db.a"], ["db.b"])).encode()])
    await fleet.read_at_least(fleet.edges, 1)

    def edges(worker):
        done = fleet.streamproc("edges", "--url", f"http://127.0.0.1:{worker.port}")
        if done.returncode:
            assert "the graph is unavailable" in done.stderr or "no streamproc" in done.stderr
        return done.stdout

    answers = [await fleet.wait_for(lambda worker=worker: edges(worker)) for worker in workers]
    assert answers[0] == answers[1] and json.loads(answers[0])["target"]["name"] == "db.b"
    for worker in workers:
        worker.stop()
