"""From a record's vertices and edges to tables and column links."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from streamproc.formats.building import keyword, short_digest, sorted_inputs
from streamproc.formats.format import Context, invalid
from streamproc.model.datasets import WHOLE_TABLE, Dataset, Link, LinkKind
from streamproc.model.reports import Facts, Lineage, Mention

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


_Column = tuple[int, str]
"""The index of its table, and its name: WHOLE_TABLE where none is meant, as in count(*)."""

_Flow = tuple[set[_Column], set[_Column], LinkKind]
"""An edge between real columns: every source is linked to every target."""


def read_graph(context: Context, graph: HiveGraph) -> tuple[tuple[WrittenTable, ...], Facts]:
    """The tables that were written or, where there are none, the facts of what was read."""
    tables, columns = _columns(context, graph.vertices)
    flows = [_flow(edge, at, columns) for at, edge in enumerate(graph.edges)]
    if graph.is_query or not any(targets for _, targets, _ in flows):
        return (), Facts(graph.engine, _reads(flows, tables))

    _check_size(context, flows)
    hashing = set(graph.hashing)
    links: dict[int, dict[int, list[Link]]] = defaultdict(lambda: defaultdict(list))
    for at, (sources, targets, kind) in enumerate(flows):
        masks = at in hashing and kind == "direct"
        for target_table, target in targets:
            into = links[target_table]
            for source_table, source in sources:
                between = into[source_table]  # the source is an input even with no link
                if source != WHOLE_TABLE:
                    between.append(Link(source, target, kind, masks))
    written = [
        _written(graph, tables[at], {tables[source]: links[at][source] for source in links[at]})
        for at in sorted(links, key=tables.__getitem__)
    ]
    return tuple(written), Facts(graph.engine)


def _columns(
    context: Context, vertices: list[HiveVertex]
) -> tuple[list[Dataset], dict[int, _Column | None]]:
    """The tables, and each vertex's column by its id. A label in a result has none."""
    indexes: dict[Dataset, int] = {}
    by_name: dict[str, int] = {}
    columns: dict[int, _Column | None] = {}
    for vertex in vertices:
        table, name = _table_and_column(vertex)
        if table == _DUMMY_TABLE:
            columns[vertex.id] = None
            continue
        if table not in by_name:
            dataset = context.dataset(context.hive_namespace, table)
            by_name[table] = indexes.setdefault(dataset, len(indexes))
        columns[vertex.id] = by_name[table], name
    return list(indexes), columns


def _table_and_column(vertex: HiveVertex) -> tuple[str, str]:
    kind = vertex.vertex_type
    if kind != "COLUMN" and (kind := keyword(kind)) not in ("COLUMN", "TABLE"):
        raise invalid("Expected COLUMN or TABLE", "$.vertices[...].vertexType")
    name = vertex.vertex_id.strip().lower()
    if vertex.metadata and vertex.metadata.table_name:
        table = vertex.metadata.table_name.lower()
        return table, name.removeprefix(f"{table}.")
    if kind == "TABLE":
        return name, WHOLE_TABLE
    qualified = _QUALIFIED_COLUMN.fullmatch(name)
    return (qualified[1], qualified[2]) if qualified else (_DUMMY_TABLE, name)


def _flow(edge: HiveEdge, at: int, columns: Mapping[int, _Column | None]) -> _Flow:
    kind = _KINDS.get(edge.edge_type) or _KINDS.get(keyword(edge.edge_type))
    if not kind:
        raise invalid("Expected PROJECTION or PREDICATE", f"$.edges[{at}].edgeType")
    side = "targets"
    try:
        targets = {column for each in edge.targets if (column := columns[each])}
        side = "sources"
        sources = {column for each in edge.sources if (column := columns[each])}
    except KeyError:
        raise invalid("Expected the id of a vertex", f"$.edges[{at}].{side}") from None
    if kind == "indirect":
        # A predicate points at every column of its select, which says no more than this.
        targets = {(table, WHOLE_TABLE) for table, _ in targets}
    return sources, targets, kind


def _check_size(context: Context, flows: list[_Flow]) -> None:
    """Count the links that the flows would make, and the length of their column names."""
    count = length = 0
    for sources, targets, _ in flows:
        count += len(sources) * len(targets)
        for _, name in sources:
            length += len(name) * len(targets)
        for _, name in targets:
            length += len(name) * len(sources)
    context.check_links(count, "`$.edges`", length)


def _reads(flows: list[_Flow], tables: list[Dataset]) -> tuple[Mention, ...]:
    used: dict[Dataset, set[str]] = defaultdict(set)
    for sources, _, _ in flows:
        for at, name in sources:
            used[tables[at]].add(name)
    return tuple(
        Mention(table, read=True, columns_read=tuple(sorted(used[table] - {WHOLE_TABLE})))
        for table in sorted(used)
    )


def _written(graph: HiveGraph, table: Dataset, links: dict[Dataset, list[Link]]) -> WrittenTable:
    inputs = sorted_inputs(links)
    # Hive leaves temporary tables out, so no sources means unknown, and must erase nothing.
    declared = (Lineage(table, inputs),) if inputs else None
    facts = Facts(graph.engine, (Mention(table, written=True),), declared)
    # The digest names the job, which stays the same whether or not a hash is recognized.
    if graph.hashing:
        unmasked = {e.source: [replace(link, masking=False) for link in e.links] for e in inputs}
        inputs = sorted_inputs(unmasked)
    return WrittenTable(table, facts, short_digest(inputs))
