"""Asking the graph from a view, and refusing when it cannot answer."""

from aiohttp.web import Request

from streamproc.model.edges import dataset_as_json
from streamproc.model.lanes import GRAPH_LANE
from streamproc.queries.endpoint import NO_GRAPH as NO_GRAPH
from streamproc.queries.endpoint import ApiError
from streamproc.queries.endpoint import ask_graph as ask_graph
from streamproc.queries.graph.queries import NotFound
from streamproc.state.writer import LaneWriter
from streamproc.web.context import PASSED_ON, AppContext, PeerError

NO_ROOT = {404: "No such dataset or column. See `near`.", 409: "Ambiguous. See `choices`."}


def refusal_of(miss: NotFound) -> ApiError:
    datasets = [dataset_as_json(choice.dataset) for choice in miss.datasets]
    if miss.kind == "ambiguous":
        return ApiError(409, f"{miss.message}; give a namespace", choices=datasets)
    if miss.kind == "column":
        return ApiError(404, miss.message, near=miss.near_columns, columns=miss.known_columns)
    return ApiError(404, miss.message, near=datasets)


async def at_the_graphs_owner(context: AppContext, request: Request) -> LaneWriter | None:
    """The graph's ledger if it is here. Otherwise the request is passed on, and has been done."""
    if context.sink_manager.graph_writer:
        return context.sink_manager.graph_writer
    if not (owner := context.lanes.elsewhere().get(GRAPH_LANE)) or PASSED_ON in request.headers:
        raise ApiError(503, "the graph is being taken over or restored")
    try:
        await context.order_peer(owner, request.raw_path)
    except PeerError as error:
        raise ApiError(503, f"the graph is unavailable: {error}") from None
    return None
