"""The scopes that a question can name."""

from msgspec import Struct

from streamproc.config.scopes import default_scope
from streamproc.config.settings import Config
from streamproc.queries.endpoint import NO_GRAPH, Deployment, Parameters, ask_graph, endpoint
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.view import GraphView
from streamproc.queries.scope import known_scopes


class ScopesResponse(Struct):
    """The names of the configured scopes, and the one that applies if a question names none."""

    scopes: list[str]
    default: str | None


class ScopesQuery(GraphQuery[ScopesResponse], frozen=True):
    follows_scope = False

    def read(self, graph: GraphView, config: Config) -> ScopesResponse:
        scopes = known_scopes(config, graph.store)
        return ScopesResponse(list(scopes), default_scope(scopes))


@endpoint("scopes", "The scopes that a question can name", NO_GRAPH)
async def get_scopes(deployment: Deployment, parameters: Parameters) -> ScopesResponse:
    """Each is a part of the graph, such as production. Pass one as `scope`, or `all`."""
    return await ask_graph(deployment, ScopesQuery())
