"""The query behind `upstream` and `downstream`."""

from typing import Literal

from streamproc.config.settings import Config
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.lookup import Lookup, NotFound, find_node
from streamproc.queries.graph.masking import not_surely_masked
from streamproc.queries.graph.trace import Direction, Node, Trace
from streamproc.queries.graph.traversal import LinkRules, traverse
from streamproc.queries.graph.view import GraphView, KnownView

OptionConflict = Literal["link rules need a column", "a diagram cannot list paths"]


class TraceQuery(GraphQuery[Lookup[Trace]], frozen=True):
    """Traces a dataset or one of its columns, as the user named them."""

    direction: Direction
    dataset: str
    namespace: str | None = None
    column: str | None = None
    depth: int | None = None
    stop_at_masking: bool = False
    direct_only: bool = False

    def conflicts(self, *, lists_paths: bool, is_diagram: bool) -> set[OptionConflict]:
        """Return the options that do not go together. Each front end words them in its terms."""
        conflicts: set[OptionConflict] = set()
        if (self.direct_only or self.stop_at_masking) and self.column is None:
            conflicts.add("link rules need a column")
        if lists_paths and is_diagram:
            conflicts.add("a diagram cannot list paths")
        return conflicts

    def read(self, graph: GraphView, config: Config) -> Lookup[Trace]:
        root = self._find_root(graph)
        if isinstance(root, NotFound):
            return Lookup(not_found=root, unsettled=graph.unsettled())
        rules = LinkRules(stop_at_masking=self.stop_at_masking, direct_only=self.direct_only)
        max_nodes = config.limits.traversal_nodes
        trace = traverse(graph, root, self.direction, max_nodes, self.depth, rules)
        trace.masking_unknown = not_surely_masked(
            graph, trace, max_nodes, direct_only=self.direct_only
        )
        return Lookup(found=trace, unsettled=graph.unsettled())

    def _find_root(self, graph: GraphView) -> Node | NotFound:
        root = find_node(graph, self.dataset, self.namespace, self.column)
        if isinstance(root, NotFound) and root.kind == "column":
            # No link names the column, but a schema or a SELECT may.
            known = find_node(KnownView(graph.store), self.dataset, self.namespace, self.column)
            if isinstance(known, Node):
                return known
        return root
