"""The needs that a goal takes from the lineage graph when it states none."""

from collections import deque

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.lookup import NotFound, find_node
from streamproc.queries.graph.view import GraphView, KnownView


class UpstreamGoalsQuery(GraphQuery[dict[str, list[str] | None]], frozen=True):
    """For some goals, the goals whose datasets are the nearest upstream of theirs.

    A goal gets None if `limits.traversal_nodes` ended its search.
    """

    follows_scope = False

    view_type = KnownView

    datasets: dict[str, tuple[str, str | None]]
    """By goal, its dataset's name and namespace as the track gives them."""
    goals: list[str]
    """Those to answer for."""

    def read(self, graph: GraphView, config: Config) -> dict[str, list[str] | None]:
        datasets: dict[str, Dataset] = {}
        for goal, (name, namespace) in self.datasets.items():
            found = find_node(graph, name, namespace, by_suffix=False)
            if not isinstance(found, NotFound):
                datasets[goal] = found.dataset
        of_goals = set(datasets.values())
        upstream: dict[str, list[str] | None] = {}
        for goal in self.goals:
            if goal in datasets:
                nearest = _nearest(graph, datasets[goal], of_goals, config.limits.traversal_nodes)
                if nearest is None:
                    upstream[goal] = None
                else:
                    upstream[goal] = [other for other in datasets if datasets[other] in nearest]
        return upstream


def _nearest(
    graph: GraphView, start: Dataset, ends: set[Dataset], limit: int
) -> set[Dataset] | None:
    """The ends that a walk upstream reaches without passing another end. None if it is cut."""
    seen = {start}
    queue = deque([start])
    while queue and not ends <= seen:
        if len(seen) > limit:
            return None
        sources = {edge.source for edge in graph.edges_into(queue.popleft())} - seen
        seen |= sources
        queue += sorted(sources - ends)
    return (seen & ends) - {start}
