"""A worker's HTTP intake, on a broker with the default message limit."""

import asyncio
import json
from contextlib import suppress
from http.client import HTTPException

from tests.support.events import run_event
from tests.support.serving import ONE, event_into, request


async def post(worker, body):
    with suppress(OSError, HTTPException):
        return (await asyncio.to_thread(request, worker.port, "POST", ONE, body))[0]


async def test_what_was_answered_reaches_the_graph_across_a_rebalance_and_a_kill(fleet):
    async def accepted(body):
        return await post(first, body) == 200

    first = fleet.start_worker("first")
    large = run_event(["db.a"], ["db.large"], job="large")
    large["run"]["facets"] = {"spark.logicalPlan": {"plan": "x" * 23_000_000}}
    await fleet.wait_for(lambda: accepted(event_into("db.ready")))
    assert await accepted(json.dumps(large).encode())
    assert await post(first, b"{}") == 400

    second, answered = fleet.start_worker("second"), {"db.ready", "db.large"}
    async with asyncio.timeout(120):
        while " runs, from " not in second.log:
            name = f"db.t{len(answered)}"
            assert await accepted(event_into(name)), "refused in a rebalance"
            answered.add(name)
            await asyncio.sleep(0.05)
    assert await accepted(event_into("db.last"))
    first.kill()

    async def all_there():
        return {name for _, name, *_ in await fleet.graph()} == {*answered, "db.last"}

    await fleet.wait_for(all_there)
    for path in ("/table/", "/router/"):
        assert (await asyncio.to_thread(request, second.port, "GET", path))[0] == 404
    second.stop()
