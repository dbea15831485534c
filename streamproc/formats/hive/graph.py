"""From a record's vertices and edges to tables and column links."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

from streamproc.formats.building import keyword, short_digest, sorted_inputs
from streamproc.formats.format import Context, invalid
from streamproc.model.datasets import WHOLE_TABLE, Dataset, Link, LinkKind
from streamproc.model.reports import Facts, Input, Lineage, Mention

_Id = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]

_KINDS: dict[str, LinkKind] = {"PROJECTION": "direct", "PREDICATE": "indirect"}
# A result's label, such as `alias.column` or `sum(a.x) + sum(b.y)`, does not fit this.
_QUALIFIED_COLUMN = re.compile(r"([^.\s()]+\.[^.\s()]+)\.(.+)", re.DOTALL)
_DUMMY_TABLE = "_dummy_database._dummy_table"  # what Hive names where there is no table


class _Metadata(Struct, rename="camel", gc=False):
    table_name: str | None = None


class HiveVertex(Struct, rename="camel", gc=False):
    id: _Id
    vertex_id: str
    vertex_type: str = "COLUMN"
    metadata: _Metadata | None = None


class HiveEdge(Struct, rename="camel", gc=False):
    sources: list[_Id]
    targets: list[_Id]
    edge_type: str


class HiveGraph(Struct):
    """All that the facts of a record depend on. It is the key of the rerun cache."""

    engine: str
    is_query: bool
    edges: list[HiveEdge]
    vertices: list[HiveVertex]
    hashing: tuple[int, ...] = ()
    """The indexes of the edges whose expression hashes all their sources."""


class WrittenTable(Struct, frozen=True, array_like=True):
    """One table that a statement wrote, with the facts of its report."""

    dataset: Dataset
    facts: Facts
    digest: str
    """Of its sources and links."""


class _Column(NamedTuple):
    table: Dataset
    name: str
    """WHOLE_TABLE where no one column is meant, as in count(*)."""


class _Flow(NamedTuple):
    """An edge between real columns: every source is linked to every target."""

    sources: set[_Column]
    targets: set[_Column]
    kind: LinkKind


def read_graph(context: Context, graph: HiveGraph) -> tuple[tuple[WrittenTable, ...], Facts]:
    """The tables that were written or, where there are none, the facts of what was read."""
    columns = {vertex.id: _column(context, vertex) for vertex in graph.vertices}
    flows = [_flow(edge, f"$.edges[{at}]", columns) for at, edge in enumerate(graph.edges)]
    if graph.is_query or not any(flow.targets for flow in flows):
        return (), Facts(graph.engine, _reads(flows))

    context.check_links(
        sum(len(flow.sources) * len(flow.targets) for flow in flows),
        "`$.edges`",
        sum(_name_length(flow) for flow in flows),
    )
    hashing = set(graph.hashing)
    links: dict[Dataset, dict[Dataset, list[Link]]] = defaultdict(lambda: defaultdict(list))
    for at, flow in enumerate(flows):
        masks = at in hashing and flow.kind == "direct"
        for target in flow.targets:
            into = links[target.table]
            for source in flow.sources:
                between = into[source.table]  # the source is an input even with no link
                if source.name != WHOLE_TABLE:
                    between.append(Link(source.name, target.name, flow.kind, masks))
    written = (
        _written(graph.engine, table, sorted_inputs(links[table])) for table in sorted(links)
    )
    return tuple(written), Facts(graph.engine)


def _column(context: Context, vertex: HiveVertex) -> _Column | None:
    """None for a vertex that is only a label in a result."""
    kind = keyword(vertex.vertex_type)
    if kind not in ("COLUMN", "TABLE"):
        raise invalid("Expected COLUMN or TABLE", "$.vertices[...].vertexType")
    name = vertex.vertex_id.strip().lower()
    if vertex.metadata and vertex.metadata.table_name:
        table = vertex.metadata.table_name.lower()
        name = name.removeprefix(f"{table}.")
    elif kind == "TABLE":
        table = name
        name = WHOLE_TABLE
    elif qualified := _QUALIFIED_COLUMN.fullmatch(name):
        table, name = qualified.groups()
    else:
        return None
    if table == _DUMMY_TABLE:
        return None
    return _Column(context.dataset(context.hive_namespace, table), name)


def _flow(edge: HiveEdge, path: str, columns: Mapping[int, _Column | None]) -> _Flow:
    def look_up(ids: list[int], side: str) -> set[_Column]:
        try:
            found = [columns[vertex_id] for vertex_id in ids]
        except KeyError:
            raise invalid("Expected the id of a vertex", f"{path}.{side}") from None
        return {column for column in found if column}

    kind = _KINDS.get(keyword(edge.edge_type))
    if not kind:
        raise invalid("Expected PROJECTION or PREDICATE", f"{path}.edgeType")
    targets = look_up(edge.targets, "targets")
    if kind == "indirect":
        # A predicate points at every column of its select, which says no more than this.
        targets = {_Column(target.table, WHOLE_TABLE) for target in targets}
    return _Flow(look_up(edge.sources, "sources"), targets, kind)


def _name_length(flow: _Flow) -> int:
    """The length of the column names in all the links that a flow would make."""
    sources = sum(len(column.name) for column in flow.sources)
    targets = sum(len(column.name) for column in flow.targets)
    return sources * len(flow.targets) + targets * len(flow.sources)


def _reads(flows: list[_Flow]) -> tuple[Mention, ...]:
    used: dict[Dataset, set[str]] = defaultdict(set)
    for flow in flows:
        for source in flow.sources:
            used[source.table].add(source.name)
    return tuple(
        Mention(table, read=True, columns_read=tuple(sorted(used[table] - {WHOLE_TABLE})))
        for table in sorted(used)
    )


def _written(engine: str, table: Dataset, inputs: tuple[Input, ...]) -> WrittenTable:
    # Hive leaves temporary tables out, so no sources means unknown, and must erase nothing.
    declared = (Lineage(table, inputs),) if inputs else None
    facts = Facts(engine, (Mention(table, written=True),), declared)
    # The digest names the job, which stays the same whether or not a hash is recognized.
    unmasked = {e.source: [replace(link, masking=False) for link in e.links] for e in inputs}
    return WrittenTable(table, facts, short_digest(sorted_inputs(unmasked)))
