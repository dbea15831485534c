"""Asking the graph from a view, and refusing when it cannot answer."""

from typing import TypeVar

from aiohttp.web import Request

from streamproc.model.edges import dataset_as_json
from streamproc.model.lanes import GRAPH_LANE
from streamproc.queries.base import Question
from streamproc.queries.graph.questions import NotFound
from streamproc.state.writer import Ledger
from streamproc.web.context import PASSED_ON, PeerError, Site
from streamproc.web.endpoint import coverage
from streamproc.web.route import Refusal

A = TypeVar("A")

NO_GRAPH = {503: "The graph's worker does not answer, or is restoring it."}
NO_ROOT = {404: "No such dataset or column. See `near`.", 409: "Ambiguous. See `choices`."}


async def ask_graph(site: Site, question: Question[A]) -> A:
    answers = await site.ask(question)
    if GRAPH_LANE not in answers.by_lane:
        why = answers.unavailable.get(GRAPH_LANE, "it is being taken over")
        raise Refusal(503, f"the graph is unavailable: {why}", **coverage({GRAPH_LANE: why}))
    return answers.by_lane[GRAPH_LANE]


def refusal_of(miss: NotFound) -> Refusal:
    datasets = [dataset_as_json(choice.dataset) for choice in miss.datasets]
    if miss.kind == "ambiguous":
        return Refusal(409, f"{miss.message}; give a namespace", choices=datasets)
    if miss.kind == "column":
        return Refusal(404, miss.message, near=miss.near_columns, columns=miss.known_columns)
    return Refusal(404, miss.message, near=datasets)


async def at_the_graphs_owner(site: Site, request: Request) -> Ledger | None:
    """The graph's ledger if it is here. Otherwise the request is passed on, and has been done."""
    if site.desk.ledger:
        return site.desk.ledger
    if not (owner := site.lanes.elsewhere().get(GRAPH_LANE)) or PASSED_ON in request.headers:
        raise Refusal(503, "the graph is being taken over or restored")
    try:
        await site.order_peer(owner, request.raw_path)
    except PeerError as error:
        raise Refusal(503, f"the graph is unavailable: {error}") from None
    return None
