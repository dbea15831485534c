"""The sinks' status, and an operator's orders to them."""

from typing import cast, get_args

from aiohttp.web import Request, StreamResponse

from streamproc.queries.status.sinks import SinksQuery
from streamproc.sinks.delivery.lifecycle import SinkCommand
from streamproc.web.context import AppContext
from streamproc.web.endpoint import Json, Parameters, endpoint, list_of
from streamproc.web.graph_lane import NO_GRAPH, ask_graph, at_the_graphs_owner
from streamproc.web.route import ApiError, Route, json_response


async def _sinks(context: AppContext, asked: Parameters) -> Json:
    return {"sinks": [sink.as_json() for sink in await ask_graph(context, SinksQuery())]}


async def _order(context: AppContext, request: Request) -> StreamResponse:
    name, order = request.match_info["name"], request.match_info["order"]
    if order not in get_args(SinkCommand) or all(
        sink.name != name for sink in context.config.sinks
    ):
        raise ApiError(404, "this server has no such sink, or there is no such order")
    if await at_the_graphs_owner(context, request):
        await context.sink_manager.runners[name].apply(cast(SinkCommand, order))
    return json_response({"sink": name, "order": order})


_ORDER = {
    "operationId": "orderSink",
    "summary": "Confirm held removals, or repair, withdraw or resume a sink",
    "parameters": [
        {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}},
        {
            "name": "order",
            "in": "path",
            "required": True,
            "schema": {"enum": get_args(SinkCommand)},
        },
    ],
    "responses": {
        "200": {"description": "The order is stored, and will be carried out."},
        "404": {"description": "No such sink or order."},
        "503": {"description": NO_GRAPH[503]},
    },
}
_SINKS = list_of(
    name="string", type="string", state="string", backlog="integer", last_error="string null"
)

ROUTES = [
    endpoint(
        "sinks",
        "Each sink's backlog and last error",
        Parameters,
        _sinks,
        {"sinks": _SINKS},
        NO_GRAPH,
    ),
    Route("POST", "/api/v1/sinks/{name}/{order}", "admin", _order, _ORDER),
]
