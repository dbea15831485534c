"""The datasets that match a search: the query and its endpoint."""

from typing import Annotated

from msgspec import Meta, Struct

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.queries.endpoint import NO_GRAPH, Deployment, Paged, Text, ask_graph, endpoint
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.search import full_name
from streamproc.queries.graph.view import GraphView, KnownView, Unsettled
from streamproc.queries.responses import DatasetJson, PagedResponse, paging
from streamproc.stages.graph.corrections import Corrections
from streamproc.stages.graph.tables import node_key

_MAX_SEARCHED_PER_PAGE = 200_000


class DatasetPage(Struct):
    datasets: list[Dataset]
    next: bytes | None
    """Where the following page starts, or None if this is the last."""
    unsettled: Unsettled | None


class DatasetsQuery(GraphQuery[DatasetPage], frozen=True):
    """Lists a page of the datasets with each word of `text` in their namespace or name.

    Case is ignored. The search is bounded, so a page may be short or empty and still not the last.
    """

    text: str
    start: bytes
    limit: int
    prefix: str = ""

    def read(self, graph: GraphView, config: Config) -> DatasetPage:
        page = DatasetPage([], None, graph.unsettled())
        words = self.text.casefold().split()
        rules = Corrections(graph.rules())
        known = KnownView(graph.store).datasets_by_prefix(self.prefix, self.start)
        for searched, dataset in enumerate(known):
            names = f"{full_name(dataset)} {dataset.name}".casefold()
            matches = all(word in names for word in words)
            matches = matches and not rules.ignores(dataset) and graph.scope.has_dataset(dataset)
            if searched >= _MAX_SEARCHED_PER_PAGE or (matches and len(page.datasets) >= self.limit):
                page.next = node_key(dataset)
                break
            if matches:
                page.datasets.append(dataset)
        return page


class DatasetsParameters(Paged, kw_only=True):
    q: Annotated[Text, Meta(description="Words of the namespace or name, in any case.")] = ""
    prefix: Annotated[Text, Meta(description="How the name starts, in any case.")] = ""


class DatasetsResponse(PagedResponse):
    """One page of the datasets that match."""

    datasets: list[DatasetJson]
    unsettled: Unsettled | None


@endpoint("datasets", "Search the datasets", NO_GRAPH)
async def get_datasets(deployment: Deployment, parameters: DatasetsParameters) -> DatasetsResponse:
    """List datasets by name, with or without edges. `search` ranks them, and finds columns too."""
    start = parameters.start(bytes, b"")
    query = DatasetsQuery(parameters.q, start, parameters.limit, parameters.prefix)
    page = await ask_graph(deployment, query)
    datasets = [DatasetJson.of(dataset) for dataset in page.datasets]
    return DatasetsResponse(datasets, page.unsettled, **paging(page.next))
