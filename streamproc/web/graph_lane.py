"""Sends a request that changes the graph lane's state to the worker that runs that lane."""

from aiohttp.web import Request

from streamproc.model.lanes import GRAPH_LANE
from streamproc.queries.endpoint import ApiError
from streamproc.state.writer import LaneWriter
from streamproc.web.context import FORWARDED_HEADER, AppContext, PeerError


async def graph_writer_or_forward(context: AppContext, request: Request) -> LaneWriter | None:
    """Return the graph lane's writer if the lane runs here.

    Otherwise forward the request to its worker, and return None once that has carried it out.
    """
    if context.sink_manager.graph_writer:
        return context.sink_manager.graph_writer
    owner = context.lanes.elsewhere().get(GRAPH_LANE)
    if not owner or FORWARDED_HEADER in request.headers:
        raise ApiError(503, "the graph is being taken over or restored, or waits for Kafka")
    try:
        await context.post_to_peer(owner, request.raw_path)
    except PeerError as error:
        raise ApiError(503, f"the graph is unavailable: {error}") from None
    return None
