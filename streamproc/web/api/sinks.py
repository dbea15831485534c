"""The route by which an operator gives a sink a command."""

from typing import cast, get_args

from aiohttp.web import Request, StreamResponse
from msgspec import Struct, field

from streamproc.queries.endpoint import NO_GRAPH, ApiError
from streamproc.sinks.delivery.lifecycle import SinkCommand
from streamproc.web.context import AppContext
from streamproc.web.graph_lane import graph_writer_or_forward
from streamproc.web.route import json_response, route

_COMMANDS = get_args(SinkCommand)

# The HTTP API calls a command an order.
_OPERATION = {
    "operationId": "orderSink",
    "summary": "Confirm held removals, or repair, withdraw or resume a sink",
    "parameters": [
        {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}},
        {"name": "order", "in": "path", "required": True, "schema": {"enum": _COMMANDS}},
    ],
    "responses": {
        "200": {"description": "The order is stored, and will be carried out."},
        "404": {"description": "No such sink or order."},
        "503": {"description": NO_GRAPH[503]},
    },
}


class SinkCommandResponse(Struct):
    """The sink, and the order that was stored for it."""

    sink: str
    command: SinkCommand = field(name="order")


@route("POST", "/api/v1/sinks/{name}/{order}", "admin", _OPERATION, SinkCommandResponse)
async def post_sink_command(context: AppContext, request: Request) -> StreamResponse:
    """Store the command, or forward it to the worker that owns the graph lane."""
    name = request.match_info["name"]
    command = cast(SinkCommand, request.match_info["order"])
    if command not in _COMMANDS or name not in (sink.name for sink in context.config.sinks):
        raise ApiError(404, "this server has no such sink, or there is no such order")
    if await graph_writer_or_forward(context, request):
        await context.sink_manager.runners[name].apply(command)
    return json_response(SinkCommandResponse(name, command))
