"""The query behind `upstream` and `downstream`."""

from typing import Literal

from streamproc.config.settings import Config
from streamproc.queries.graph.base import TimedGraphQuery
from streamproc.queries.graph.lookup import Lookup, NotFound, find_node
from streamproc.queries.graph.masking import not_surely_masked
from streamproc.queries.graph.trace import Direction, Node, Trace
from streamproc.queries.graph.traversal import LinkRules, traverse
from streamproc.queries.graph.view import GraphView, KnownView

OptionConflict = Literal["link rules need a column", "a diagram cannot list paths"]


class TraceQuery(TimedGraphQuery[Lookup[Trace]], frozen=True):
    """Traces a dataset or some of its columns, as the user named them."""

    direction: Direction
    dataset: str
    namespace: str | None = None
    columns: tuple[str, ...] = ()
    depth: int | None = None
    stop_at_masking: bool = False
    direct_only: bool = False

    def conflicts(self, *, lists_paths: bool, is_diagram: bool) -> set[OptionConflict]:
        """Return the options that do not go together. Each front end words them in its terms."""
        conflicts: set[OptionConflict] = set()
        if (self.direct_only or self.stop_at_masking) and not self.columns:
            conflicts.add("link rules need a column")
        if lists_paths and is_diagram:
            conflicts.add("a diagram cannot list paths")
        return conflicts

    def read(self, graph: GraphView, config: Config) -> Lookup[Trace]:
        roots = []
        for column in self.columns or [None]:
            root = self._find_root(graph, column)
            if isinstance(root, NotFound):
                return Lookup(
                    not_found=root, unsettled=graph.unsettled(), lost_until_ms=graph.lost_until_ms
                )
            roots.append(root)
        rules = LinkRules(stop_at_masking=self.stop_at_masking, direct_only=self.direct_only)
        max_nodes = config.limits.traversal_nodes
        trace = traverse(graph, roots[0], self.direction, max_nodes, self.depth, rules, roots[1:])
        trace.masking_unknown = not_surely_masked(
            graph, trace, max_nodes, direct_only=self.direct_only
        )
        return Lookup(found=trace, unsettled=graph.unsettled(), lost_until_ms=graph.lost_until_ms)

    def _find_root(self, graph: GraphView, column: str | None) -> Node | NotFound:
        root = find_node(graph, self.dataset, self.namespace, column)
        if isinstance(root, NotFound) and root.kind == "column":
            # No link names the column, but a schema or a SELECT may.
            known = find_node(KnownView(graph.store), self.dataset, self.namespace, column)
            if isinstance(known, Node):
                return known
        return root
