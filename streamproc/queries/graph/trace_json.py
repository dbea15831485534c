"""A trace and its paths as JSON. A flag that is false is left out, except on a whole path."""

from collections import defaultdict

from msgspec import UNSET, Struct, UnsetType

from streamproc.model.datasets import Dataset, Job, merge_links
from streamproc.queries.graph.paths import PathEnding, PathListing, TracePath
from streamproc.queries.graph.trace import Direction, Hop, Node, Trace
from streamproc.queries.responses import (
    At,
    DatasetJson,
    JobJson,
    LinkJson,
    LostUntil,
    ScopedResponse,
)


class NodeJson(DatasetJson, omit_defaults=True):
    """A dataset, or with `column` one of its columns. A null column is every column."""

    column: str | UnsetType | None = UNSET


class LabelledNodeJson(NodeJson):
    """A dataset or a column, and whether the dataset was dropped or is a table pattern."""

    dropped: bool = False
    pattern: bool = False


class ReachedNodeJson(LabelledNodeJson, kw_only=True):
    """A node with its least distance from the root. `masked` means masked on every path.

    `masking_unknown` means masked on the paths shown, while another path may not mask it.
    """

    depth: int
    masked: bool = False
    masking_unknown: bool = False


class TraceEdgeJson(Struct, kw_only=True, omit_defaults=True):
    """An edge with only the jobs, and in a column's trace the links, that the trace followed."""

    source: DatasetJson
    target: DatasetJson
    columns: list[LinkJson] | UnsetType = UNSET
    jobs: list[JobJson]
    inferred: bool = False
    masking_unknown: bool = False


class ColumnLineageEndJson(Struct):
    """A column from which lineage goes on to a table, by an edge that has no column links."""

    at: NodeJson
    table: DatasetJson


class StepJson(NodeJson, kw_only=True):
    """A node on a path, with the jobs that lead to it."""

    jobs: list[JobJson]
    inferred: bool = False
    indirect: bool = False
    masked: bool = False
    column_lineage_ends: bool = False


class PathJson(Struct):
    """One path from the root, and why it ends."""

    steps: list[StepJson]
    masked: bool
    indirect: bool
    ending: PathEnding
    root_column: str | UnsetType = UNSET


class TraceJson(ScopedResponse):
    """Everything upstream or downstream of a dataset or a column.

    Where several columns were traced, `root_columns` has them all, and `root` the first.
    """

    direction: Direction
    root: LabelledNodeJson
    nodes: list[ReachedNodeJson]
    edges: list[TraceEdgeJson]
    truncated: bool
    deeper: bool
    column_lineage_ends: list[ColumnLineageEndJson] | UnsetType = UNSET
    paths: list[PathJson] | UnsetType = UNSET
    root_columns: tuple[str, ...] | UnsetType = UNSET
    at: At = UNSET
    lost_until: LostUntil = UNSET


def trace_json(trace: Trace, paths: PathListing | None = None) -> TraceJson:
    root = trace.root
    answer = TraceJson(
        direction=trace.direction,
        root=LabelledNodeJson(
            root.dataset.namespace,
            root.dataset.name,
            _column(root),
            dropped=root.dataset in trace.dropped,
            pattern=root.dataset in trace.patterns,
        ),
        nodes=_reached_nodes(trace),
        edges=_edges(trace),
        truncated=trace.truncated or bool(paths and paths.truncated),
        deeper=trace.deeper,
    )
    if trace.is_by_column:
        answer.column_lineage_ends = [_lineage_end(hop) for hop in trace.hops if hop.loses_column]
    several = len(trace.roots) > 1
    if several:
        answer.root_columns = tuple(root.column or "" for root in trace.roots)
    if paths:
        answer.paths = [_path(path, names_root=several) for path in paths.found]
    return answer


def _column(node: Node) -> str | UnsetType | None:
    if node.column is None:
        return UNSET
    return node.column or None


def _reached_nodes(trace: Trace) -> list[ReachedNodeJson]:
    """A column's trace lists only columns here. Its tables are in `column_lineage_ends`."""
    masked = trace.always_masked()
    by_column = trace.is_by_column
    return [
        ReachedNodeJson(
            node.dataset.namespace,
            node.dataset.name,
            _column(node),
            dropped=node.dataset in trace.dropped,
            pattern=node.dataset in trace.patterns,
            depth=depth,
            masked=node in masked,
            masking_unknown=node in trace.masking_unknown,
        )
        for node, depth in trace.reached().items()
        if (node.column is not None) == by_column
    ]


def _edges(trace: Trace) -> list[TraceEdgeJson]:
    hops_by_edge: dict[tuple[Dataset, Dataset], list[Hop]] = defaultdict(list)
    for hop in trace.hops:
        source, target = trace.source_and_target(hop)
        hops_by_edge[source.dataset, target.dataset].append(hop)
    edges = []
    for (source_dataset, target_dataset), hops in hops_by_edge.items():
        jobs: set[Job] = set()
        inferred, masking_unknown = True, False
        for hop in hops:
            jobs.update(hop.jobs)
            inferred &= hop.inferred
            masking_unknown |= hop.end in trace.masking_unknown
        edge = TraceEdgeJson(
            source=DatasetJson.of(source_dataset),
            target=DatasetJson.of(target_dataset),
            jobs=list(map(JobJson.of, sorted(jobs))),
            inferred=inferred,
            masking_unknown=masking_unknown,
        )
        if trace.is_by_column:
            links = merge_links(link for hop in hops for link in hop.links)
            edge.columns = [LinkJson.of(link) for link in links]
        edges.append(edge)
    return edges


def _lineage_end(hop: Hop) -> ColumnLineageEndJson:
    at = NodeJson(hop.start.dataset.namespace, hop.start.dataset.name, _column(hop.start))
    return ColumnLineageEndJson(at, DatasetJson.of(hop.end.dataset))


def _path(path: TracePath, *, names_root: bool) -> PathJson:
    steps = [
        StepJson(
            hop.end.dataset.namespace,
            hop.end.dataset.name,
            _column(hop.end),
            jobs=[JobJson.of(job) for job in hop.jobs],
            inferred=hop.inferred,
            indirect=hop.indirect,
            masked=hop.masked,
            column_lineage_ends=hop.loses_column,
        )
        for hop in path.hops
    ]
    root_column = (path.root.column or "") if names_root else UNSET
    return PathJson(
        steps,
        masked=path.masked,
        indirect=path.indirect,
        ending=path.ending,
        root_column=root_column,
    )
