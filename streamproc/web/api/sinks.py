"""The sinks' status, and an operator's orders to them."""

from typing import cast, get_args

from aiohttp.web import Request, StreamResponse

from streamproc.queries.status.sinks import SinksQuestion
from streamproc.sinks.delivery.queue import Order
from streamproc.web.context import Site
from streamproc.web.endpoint import Json, Parameters, list_of, view
from streamproc.web.graph_lane import NO_GRAPH, ask_graph, at_the_graphs_owner
from streamproc.web.route import Refusal, Route, json_response


async def _sinks(site: Site, asked: Parameters) -> Json:
    return {"sinks": [sink.as_json() for sink in await ask_graph(site, SinksQuestion())]}


async def _order(site: Site, request: Request) -> StreamResponse:
    name, order = request.match_info["name"], request.match_info["order"]
    if order not in get_args(Order) or all(sink.name != name for sink in site.config.sinks):
        raise Refusal(404, "this server has no such sink, or there is no such order")
    if await at_the_graphs_owner(site, request):
        await site.desk.couriers[name].order(cast(Order, order))
    return json_response({"sink": name, "order": order})


_ORDER = {
    "operationId": "orderSink",
    "summary": "Confirm held removals, or repair, withdraw or resume a sink",
    "parameters": [
        {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}},
        {"name": "order", "in": "path", "required": True, "schema": {"enum": get_args(Order)}},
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
    view(
        "sinks",
        "Each sink's backlog and last error",
        Parameters,
        _sinks,
        {"sinks": _SINKS},
        NO_GRAPH,
    ),
    Route("POST", "/api/v1/sinks/{name}/{order}", "admin", _order, _ORDER),
]
