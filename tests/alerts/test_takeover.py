"""One alert for one incident, across SIGKILL of the worker that runs the graph lane."""

import json
import time
from contextlib import suppress

from tests.support.alerting import brief, reach, rule, run_at
from tests.support.serving import request, samples
from tests.support.webhook import SECRET, webhook


def get(worker, path):
    with suppress(OSError):
        return json.loads(request(worker.port, "GET", path)[2])
    return {}


def rules_of(worker):
    alerts = get(worker, "/api/v1/status").get("alerts") or {}
    return {each["name"]: each for each in alerts.get("rules", ())}


def graph_owner(workers):
    for worker in workers:
        for lane in get(worker, "/api/v1/workers?here").get("lanes", ()):
            if (lane["lane"], lane["role"], lane["phase"]) == ("graph", "owner", "running"):
                return worker
    return None


async def test_only_a_request_in_flight_is_repeated(fleet):
    async def send(job, source, target, state="COMPLETE"):
        event = run_at(time.time(), job, [source], [target], state)
        await fleet.produce(fleet.intake, [json.dumps(event).encode()])

    with webhook() as good, webhook() as hanging:
        hanging.answering.clear()
        fleet.add_settings(
            '[alerts]\ngroup_wait = "1s"\n'
            + rule("good", good.url)
            + rule("hanging", hanging.url, 'timeout = "10m"')
        )
        workers = [fleet.start_worker("one"), fleet.start_worker("two")]
        await fleet.wait_for(lambda: all(len(rules_of(each)) == 2 for each in workers))
        await send("load", "db.raw", "db.a")
        await send("clean", "db.a", "db.b")
        await send("load", "db.raw", "db.a", "FAIL")
        await fleet.wait_for(lambda: rules_of(workers[0]).get("good", {}).get("sent"))
        await fleet.wait_for(lambda: hanging.bodies)

        owner = await fleet.wait_for(lambda: graph_owner(workers))
        owner.kill()
        (survivor,) = set(workers) - {owner}
        hanging.answering.set()
        await send("clean", "db.a", "db.b", "FAIL")
        await send("other", "db.raw", "db.x", "FAIL")  # while no worker has the graph
        await fleet.wait_for(lambda: len(good.bodies) >= 2)
        await send("load", "db.raw", "db.a")
        await send("clean", "db.a", "db.b")
        await fleet.wait_for(lambda: [r["sent"] for r in rules_of(survivor).values()] == [3, 3])

        first, _, recovery = good.bodies
        assert brief(good.bodies) == [("failed", "db.a"), ("failed", "db.x"), ("recovered", "db.a")]
        assert (reach(first), recovery["recovers"]) == (["db.b"], first["id"])
        assert hanging.bodies == [first, *good.bodies]
        found = samples(request(survivor.port, "GET", "/metrics")[2])
        assert found["streamproc_alerts_total", "sent", "good"] == 3
        survivor.stop()
        assert SECRET not in owner.log + survivor.log
