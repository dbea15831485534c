"""The status of the graph lane: its size, its sinks, and the names that need a correction."""

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.queries.graph.view import GraphView
from streamproc.queries.scope import known_scopes
from streamproc.queries.status.alerts import AlertsStatus, alerts_status
from streamproc.queries.status.hints import unnamed_server_hints
from streamproc.queries.status.similar_namespaces import SimilarNamespace, find_similar_namespaces
from streamproc.queries.status.truncated import Truncated, truncate
from streamproc.sinks.delivery.status import SinkStatus, sink_statuses
from streamproc.stages.graph.rebuild import is_rebuilding
from streamproc.stages.graph.size import whole_count
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State


class AmbiguousPath(Struct):
    """A path that symlinks connect to several tables, so that it is joined with none of them."""

    path: Dataset
    tables: Truncated[Dataset]

    @property
    def table_to_keep(self) -> Dataset:
        """A guess at the right table: the one that is named like the folder, or else the first."""
        folder = self.path.name.rpartition("/")[2].casefold()
        tables = self.tables.first
        alike = (table for table in tables if table.name.rpartition(".")[2].casefold() == folder)
        return next(alike, tables[0])

    @property
    def symlinks_to_disregard(self) -> list[tuple[Dataset, Dataset]]:
        """The pairs of path and table that must go for only `table_to_keep` to remain."""
        return [(self.path, table) for table in self.tables.first if table != self.table_to_keep]


class GraphSize(Struct):
    """How large the graph is."""

    datasets: int
    edges: int
    column_links: int


class GraphStatus(Struct):
    """What the graph lane reports. The defaults stand for a lane that could not be asked."""

    size: GraphSize | None = None
    re_resolving: bool = False
    """Whether some edges still follow the rules from before a change of configuration."""
    rebuild_held: bool = False
    """Whether edge changes are withheld until a rebuild has read its input again."""
    ambiguous_paths: Truncated[AmbiguousPath] | None = None
    similar_namespaces: Truncated[SimilarNamespace] | None = None
    """Both are None unless names were checked."""
    sinks: list[SinkStatus] = field(default_factory=list)
    server_hints: list[str] = []
    alerts: AlertsStatus | None = None


def graph_status(store: KeyValueStore, config: Config, *, check_names: bool) -> GraphStatus:
    """It reads a few rows. To check names, it reads every dataset's name and every symlink."""
    graph = GraphView(store)
    count = whole_count(State(store))
    status = GraphStatus(
        size=GraphSize(count.datasets, count.edges, count.column_links),
        re_resolving=graph.is_re_resolving(),
        rebuild_held=is_rebuilding(State(store)),
        sinks=sink_statuses(State(store), config),
        server_hints=unnamed_server_hints(graph),
        alerts=alerts_status(State(store)),
    )
    if check_names:
        status.ambiguous_paths = truncate(
            AmbiguousPath(path, truncate(tables)) for path, tables in graph.ambiguous_paths()
        )
        status.similar_namespaces = truncate(
            find_similar_namespaces(graph, known_scopes(config, store))
        )
    return status
