"""The names by which events know a dataset."""

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph.raw_names import RAW_NAMES, name_keys_of


class RawNamesQuery(GraphQuery[list[list[str]]], frozen=True):
    """For each dataset, the names that events have for it. One that is not known has none.

    Dead letters are searched only for these, or the read token could probe them for any secret.
    """

    follows_scope = False

    datasets: list[Dataset]

    def read(self, graph: GraphView, config: Config) -> list[list[str]]:
        return [sorted(_raw_names(graph, dataset)) for dataset in self.datasets]


def _raw_names(graph: GraphView, dataset: Dataset) -> set[str]:
    state = graph.state()
    rows = [row for key in name_keys_of(state, dataset) if (row := state[RAW_NAMES].get(key))]
    names = {each.name for row in rows for each in (row.ref.dataset, *row.ref.tables)}
    return names | {dataset.name} if rows or graph.has(dataset) else set()
