"""The view of one dataset and its neighbours."""

import asyncio
from typing import Annotated

from msgspec import Meta

from streamproc.queries.graph.neighbours import NeighboursQuery
from streamproc.web.context import AppContext
from streamproc.web.endpoint import Json, Parameters, Text, endpoint, list_of
from streamproc.web.graph_lane import NO_GRAPH, NO_ROOT, ask_graph, refusal_of


class _Named(Parameters, kw_only=True):
    dataset: Annotated[Text, Meta(min_length=1, description="A name, in any spelling.")]
    namespace: Text = ""


async def _dataset(context: AppContext, asked: _Named) -> Json:
    query = NeighboursQuery(asked.dataset, asked.namespace or None)
    found, miss, unsettled = await ask_graph(context, query)
    if miss:
        raise refusal_of(miss)
    assert found
    return await asyncio.to_thread(found.as_json) | {"unsettled": unsettled}


_NEIGHBOURS = list_of(namespace="string", name="string", jobs="array")
_FIELDS = {"columns": {"type": "array"}, "upstream": _NEIGHBOURS, "downstream": _NEIGHBOURS}

ROUTES = [
    endpoint(
        "dataset",
        "A dataset's columns and neighbours",
        _Named,
        _dataset,
        _FIELDS,
        NO_ROOT | NO_GRAPH,
    )
]
