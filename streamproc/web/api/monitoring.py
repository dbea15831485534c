"""How the deployment is doing: for people, for Prometheus, and for probes."""

import asyncio
from typing import Any

from aiohttp.web import Request, StreamResponse
from msgspec import DecodeError, json

from streamproc.model.times import wall_clock_ms
from streamproc.queries.status.summary import StatusQuery, join_status
from streamproc.queries.status.workers import WORKERS_PATH, WorkerReport, Workers, join_reports
from streamproc.web.context import AppContext, PeerError
from streamproc.web.metrics import metrics
from streamproc.web.route import Route, json_response


async def _all_workers(context: AppContext) -> Workers:
    reports, silent = [context.report()], {}
    expected = context.lanes.expected()

    async def ask(url: str) -> None:
        try:
            reply = await context.get_from_peer(url, f"{WORKERS_PATH}?here")
            reports.append(json.decode(reply, type=WorkerReport))
        except PeerError as error:
            silent[url] = str(error)
        except DecodeError:
            silent[url] = "it is of another release"

    await asyncio.gather(*map(ask, context.lanes.peers()))
    return join_reports(reports, silent, expected)


async def _workers(context: AppContext, request: Request) -> StreamResponse:
    return json_response(
        context.report() if "here" in request.query else await _all_workers(context)
    )


async def _status(context: AppContext, request: Request) -> StreamResponse:
    answers, workers = await asyncio.gather(context.ask(StatusQuery()), _all_workers(context))
    return json_response(join_status(answers, workers, wall_clock_ms()).as_json())


async def _health(context: AppContext, request: Request) -> StreamResponse:
    if context.report().stalled:
        return json_response({"status": "stalled"}, 503)
    return json_response({"status": "ok"})


async def _readiness(context: AppContext, request: Request) -> StreamResponse:
    if context.intake.ready:
        return json_response({"status": "ok"})
    return json_response({"status": "not ready"}, 503)


def _operation(name: str, summary: str, answer: str, failure: str = "") -> dict[str, Any]:
    responses = {"200": {"description": answer}}
    if failure:
        responses["503"] = {"description": failure}
    return {"operationId": name, "summary": summary, "responses": responses}


_PARTIAL = "While `complete` is false, `unavailable` says what is left out, and why."
_WORKERS = _operation("getWorkers", "Workers and their lanes: lag, restores and waits", _PARTIAL)
_STATUS = _operation("getStatus", "What `streamproc status --json` prints", _PARTIAL)
_METRICS = _operation("getMetrics", "This process's metrics", "In Prometheus's text format.")
_HEALTH = _operation("getHealth", "Liveness", "It works, restores or waits.", "It has stalled.")
_READINESS = _operation("getReadiness", "Readiness", "It takes events.", "It cannot store events.")

ROUTES = [
    Route("GET", WORKERS_PATH, "read", _workers, _WORKERS),
    Route("GET", "/api/v1/status", "read", _status, _STATUS),
    Route("GET", "/metrics", "read", metrics, _METRICS),
    Route("GET", "/healthz", "open", _health, _HEALTH),
    Route("GET", "/readyz", "open", _readiness, _READINESS),
]
