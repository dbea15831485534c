"""The routes that say how a deployment is doing: to people, to Prometheus, and to probes.

They ignore unknown query parameters.
"""

import asyncio
from typing import Annotated, Any

from aiohttp.web import Request, Response, StreamResponse
from msgspec import UNSET, Meta, UnsetType

from streamproc.model.times import wall_clock_ms
from streamproc.queries.endpoint import Parameters, endpoint
from streamproc.queries.status.response import StatusResponse
from streamproc.queries.status.summary import StatusQuery, join_status
from streamproc.queries.status.workers import WORKERS_PATH, Workers
from streamproc.web.context import AppContext
from streamproc.web.metrics import CONTENT_TYPE, render_metrics
from streamproc.web.route import json_response, route
from streamproc.web.state_holder import StateHolder


def _operation(name: str, summary: str, *, if_200: str, if_503: str = "") -> dict[str, Any]:
    """An OpenAPI operation object."""
    responses = {"200": {"description": if_200}}
    if if_503:
        responses["503"] = {"description": if_503}
    return {"operationId": name, "summary": summary, "responses": responses}


_PARTIAL = "While `complete` is false, `unavailable` says what is left out, and why."
_WORKERS = _operation(
    "getWorkers", "Workers and their lanes: lag, restores and waits", if_200=_PARTIAL
)
_NAMES = (
    "If given, it also finds ambiguous paths and similar namespaces, which reads every name in the "
    "graph."
)
_METRICS = _operation("getMetrics", "This process's metrics", if_200="In Prometheus's text format.")
_HEALTH = _operation(
    "getHealth", "Liveness", if_200="It works, restores or waits.", if_503="It has stalled."
)
_READINESS = _operation(
    "getReadiness", "Readiness", if_200="It takes events.", if_503="It cannot store events."
)


@route("GET", WORKERS_PATH, "read", _WORKERS, response_type=Workers)
async def get_workers(context: AppContext, request: Request) -> StreamResponse:
    """With `?here`, which only other workers send, it gives just this process's report."""
    if "here" in request.query:
        return json_response(context.report())
    return json_response(await context.collect_workers())


class _StatusParameters(Parameters, kw_only=True, forbid_unknown_fields=False):
    names: Annotated[str | UnsetType, Meta(description=_NAMES)] = UNSET


@endpoint("status", "What the deployment holds, and how each source, sink and worker is doing")
async def get_status(context: StateHolder, parameters: _StatusParameters) -> StatusResponse:
    """As `streamproc status --json`: counts of records and edges, lag, and names to correct."""
    query = StatusQuery(check_names=parameters.names is not UNSET)
    answers, workers = await asyncio.gather(context.ask(query), context.collect_workers())
    return StatusResponse.of(join_status(answers, workers, wall_clock_ms()))


@route("GET", "/metrics", "read", _METRICS)
async def get_metrics(context: AppContext, request: Request) -> StreamResponse:
    body = await render_metrics(context, await context.collect_workers())
    return Response(body=body, headers={"Content-Type": CONTENT_TYPE})


@route("GET", "/healthz", "open", _HEALTH)
async def get_health(context: AppContext, request: Request) -> StreamResponse:
    if context.report().stalled:
        return json_response({"status": "stalled"}, 503)
    return json_response({"status": "ok"})


@route("GET", "/readyz", "open", _READINESS)
async def get_readiness(context: AppContext, request: Request) -> StreamResponse:
    if context.intake.ready:
        return json_response({"status": "ok"})
    return json_response({"status": "not ready"}, 503)
