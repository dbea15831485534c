"""Which dataset a raw name resolves to, and by which rules."""

from msgspec import UNSET, Struct, UnsetType

from streamproc.config.rules import Naming
from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.naming.canonical import normalization_of
from streamproc.naming.credentials import without_credentials
from streamproc.naming.local_names import is_local
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.view import GraphView, Unsettled
from streamproc.queries.responses import DatasetJson
from streamproc.sinks.delivery.namesakes import NamesakeFinder
from streamproc.stages.graph.resolver import Resolver, stored_corrections
from streamproc.state.memory import MemoryStore
from streamproc.state.store import KeyValueStore
from streamproc.state.tables import State

CatalogNames = dict[str, dict[str, str] | None]
"""For each sink, its catalog's names for a dataset, or None if the sink is not sent it."""


class ResolvedName(Struct):
    """The node that a raw name leads to."""

    dataset: Dataset
    partition: tuple[tuple[str, str], ...]
    """The keys and values of a partition that was taken off the name."""
    rules: list[str]
    """Each step from the raw name to the node, in words."""
    ignored: bool
    namesakes: list[Dataset]
    """The graph's other datasets of that name, on which a catalog's name for it can depend."""


class ResolveQuery(GraphQuery[tuple[ResolvedName, Unsettled | None]], frozen=True):
    """Resolves a raw name by the graph's own symlinks and stored rules."""

    follows_scope = False

    namespace: str
    name: str

    def read(self, graph: GraphView, config: Config) -> tuple[ResolvedName, Unsettled | None]:
        return resolve_name(self.namespace, self.name, graph_lane=graph.store), graph.unsettled()


def resolve_name(
    namespace: str, name: str, naming: Naming | None = None, graph_lane: KeyValueStore | None = None
) -> ResolvedName:
    """Resolve a raw name as the graph stage would.

    With no `naming`, the lane's stored rules apply. With no lane, no symlinks are known.
    """
    canonical = normalization_of(namespace, name)
    state = State(graph_lane or MemoryStore())
    resolver = Resolver(state, stored_corrections(state, naming))
    resolution = resolver.explain(canonical.dataset)
    # A step may quote a rule, and a rule may have been written with a password in it.
    rules = [*canonical.rules, *(without_credentials(step) for step in resolution.steps)]
    if is_local(canonical.dataset):
        rules.append("This name is not global: each job that uses it gets a dataset of its own.")
    namesakes = NamesakeFinder(state).of(resolution.node)
    return ResolvedName(resolution.node, canonical.partition, rules, resolution.ignored, namesakes)


class ResolvedNameJson(DatasetJson):
    """What `resolve --json` prints. It has `sinks` only if some are configured."""

    partition: dict[str, str]
    rules: list[str]
    ignored: bool
    sinks: CatalogNames | UnsetType = UNSET


def resolved_name_json(resolved: ResolvedName, catalog_names: CatalogNames) -> ResolvedNameJson:
    return ResolvedNameJson(
        namespace=resolved.dataset.namespace,
        name=resolved.dataset.name,
        partition=dict(resolved.partition),
        rules=resolved.rules,
        ignored=resolved.ignored,
        sinks=catalog_names or UNSET,
    )
