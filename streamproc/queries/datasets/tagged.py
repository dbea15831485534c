"""Every column that has a tag, or derives from one that has."""

from collections.abc import Iterator
from itertools import chain, islice

from msgspec import Struct

from streamproc.config.rules import matches
from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.lanes import GRAPH_LANE
from streamproc.queries.base import Query
from streamproc.queries.endpoint import NO_GRAPH, ApiError, Deployment, Name, Parameters, endpoint
from streamproc.queries.graph.derived import (
    Derived,
    GapReason,
    Masking,
    column_key,
    derived_columns,
)
from streamproc.queries.graph.trace import Node
from streamproc.queries.graph.view import KnownView
from streamproc.queries.responses import DatasetJson, JobJson, PartialResponse
from streamproc.stages.graph.columns import columns_of
from streamproc.stages.graph.descriptions import tagged_nodes
from streamproc.stages.graph.labels import is_tag, rules_for, tags_of
from streamproc.stages.graph.stage import has_work_left
from streamproc.state.lost_rows import lost_rows
from streamproc.state.store import KeyValueStore


class ColumnNameJson(Struct):
    """A column of a dataset. It is null where the dataset's columns are not known."""

    dataset: DatasetJson
    column: str | None

    @staticmethod
    def of(node: Node) -> "ColumnNameJson":
        return ColumnNameJson(DatasetJson.of(node.dataset), node.column or None)


class TaggedColumnJson(ColumnNameJson):
    """A column that has the tag (at depth 0), or takes its values from `origin`, by way of `via`.

    `masking` says which paths to it have a masking link. With `by_dataset_tag`, it is reached only
    from a dataset that has the tag as a whole, and from no column that has it.
    """

    depth: int
    origin: ColumnNameJson
    via: ColumnNameJson | None
    masking: Masking
    by_dataset_tag: bool


class GapJson(Struct):
    """An edge that may carry the values unseen: to these `columns`, or with none, to any."""

    source: DatasetJson
    target: DatasetJson
    reason: GapReason
    jobs: list[JobJson]
    columns: list[str]


class TaggedResponse(PartialResponse):
    """It is complete only with no `gaps` and no `reasons`. The values may be in `beyond_gaps`."""

    tag: str
    columns: list[TaggedColumnJson]
    gaps: list[GapJson]
    beyond_gaps: list[DatasetJson]
    truncated: bool
    reasons: list[str]


def tagged_columns(graph: KnownView, config: Config, tag: str) -> TaggedResponse:
    limit = config.limits.traversal_nodes
    roots = list(islice(_roots(graph, config, tag), limit + 1))
    of_columns = derived_columns(graph, (node for node, is_own in roots if is_own), limit)
    # A dataset's tag must not hide that a column comes from a tagged one, and how it is masked.
    own = {column_key(each.node) for each in of_columns.columns}
    more = [node for node, _ in roots if column_key(node) not in own]
    of_all = of_columns
    if more:
        of_all = derived_columns(graph, [node for node, is_own in roots if is_own] + more, limit)
    found = {column_key(each.node): each for each in of_all.columns}
    for each in of_columns.columns:
        each.masking = found.pop(column_key(each.node), each).masking
    columns = [_column_json(each, by_dataset_tag=False) for each in of_columns.columns]
    columns += (_column_json(each, by_dataset_tag=True) for each in found.values())
    gaps = [
        GapJson(
            DatasetJson.of(gap.source),
            DatasetJson.of(gap.target),
            gap.reason,
            [JobJson.of(job) for job in gap.jobs],
            list(gap.columns),
        )
        for gap in sorted({*of_columns.gaps, *of_all.gaps})
    ]
    truncated = len(roots) > limit or of_columns.truncated or of_all.truncated
    reasons = list(_reasons(graph, tag, has_roots=bool(roots), cut_at=limit if truncated else 0))
    if unseen := sum(
        1 for node in _with_column_rules(graph, config, tag) if not graph.columns(node)
    ):
        reasons.append(f"column_tags applies to {unseen:,} datasets with no schema or named column")
    beyond = [
        DatasetJson.of(each) for each in sorted({*of_columns.beyond_gaps, *of_all.beyond_gaps})
    ]
    complete = not (gaps or reasons)
    return TaggedResponse(
        tag, columns, gaps, beyond, truncated, reasons, complete=complete, unavailable={}
    )


def _roots(graph: KnownView, config: Config, tag: str) -> Iterator[tuple[Node, bool]]:
    """Each column with whether it has the tag itself. Otherwise its dataset has."""
    nodes = set(filter(graph.scope.has_dataset, tagged_nodes(graph.state())))
    if any(rule.tags or rule.column_tags for rule in config.datasets):
        nodes.update(node for node in graph.datasets() if _may_be_tagged(config, node, tag))
    for node in sorted(nodes):
        state = graph.state()
        named = [each.column for each in tags_of(state, config, node) if is_tag(tag, each.name)]
        yield from ((Node(node, column), True) for column in named if column)
        if "" in named:
            columns = {each.name for each in columns_of(state, node)[0]}
            columns.update(link.source for e in graph.edges_out_of(node) for link in e.columns)
            yield from ((Node(node, column), False) for column in sorted(columns) or [""])


def _with_column_rules(graph: KnownView, config: Config, tag: str) -> Iterator[Dataset]:
    rules = [
        rule
        for rule in config.datasets
        if any(is_tag(tag, name) for name in chain(*rule.column_tags.values()))
    ]
    for node in graph.datasets() if rules else ():
        if any(matches(rule.match, node.namespace, node.name) for rule in rules):
            yield node


def _may_be_tagged(config: Config, node: Dataset, tag: str) -> bool:
    rules = rules_for(config, node)
    return any(is_tag(tag, name) for r in rules for name in chain(r.tags, *r.column_tags.values()))


def _column_json(each: Derived, *, by_dataset_tag: bool) -> TaggedColumnJson:
    return TaggedColumnJson(
        dataset=DatasetJson.of(each.node.dataset),
        column=each.node.column or None,
        depth=each.depth,
        origin=ColumnNameJson.of(each.root),
        via=ColumnNameJson.of(each.via) if each.via else None,
        masking=each.masking,
        by_dataset_tag=by_dataset_tag,
    )


def _reasons(graph: KnownView, tag: str, *, has_roots: bool, cut_at: int) -> Iterator[str]:
    if not has_roots:
        yield f"no event, dbt manifest or [[datasets]] entry gives the tag {tag}"
    if cut_at:
        yield f"the answer is truncated at limits.traversal_nodes ({cut_at:,})"
    if graph.unsettled() or has_work_left(graph.state()):
        yield f"the graph is {graph.unsettled() or 'catching up'}, so it may lag behind the events"


class TaggedQuery(Query[TaggedResponse | None], frozen=True):
    """Every lane is asked, since one that is unavailable may have lineage that the graph lacks."""

    tag: str

    def wants(self, lane: str) -> bool:
        return True

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> TaggedResponse | None:
        if lane != GRAPH_LANE:
            return None
        graph = KnownView(store)
        loss = lost_rows(graph.state())
        if loss is None:
            return tagged_columns(graph, config, self.tag)
        response = TaggedResponse(self.tag, [], [], [], False, [], complete=False, unavailable={})
        if not loss.has_holes:  # or an edge may have lost the claims that the walk reads
            response = tagged_columns(graph, config, self.tag)
        response.reasons.append(loss.reason)
        response.complete = False
        return response


def datasets_tagged(response: TaggedResponse) -> list[Dataset]:
    return sorted({Dataset(each.dataset.namespace, each.dataset.name) for each in response.columns})


class TaggedParameters(Parameters, kw_only=True):
    tag: Name


@endpoint("tagged", "Every column that has a tag, or derives from one that has", NO_GRAPH)
async def get_tagged(deployment: Deployment, parameters: TaggedParameters) -> TaggedResponse:
    backlog = await deployment.await_backlog()
    answers = await deployment.ask(TaggedQuery(parameters.tag))
    response = answers.by_lane.get(GRAPH_LANE)
    if response is None:
        reason = answers.unavailable.get(GRAPH_LANE, "no worker has it just now")
        raise ApiError(503, f"the graph is unavailable: {reason}")
    response.unavailable = dict(sorted(answers.unavailable.items()))
    datasets = datasets_tagged(response)
    naming = await deployment.dead_letters_naming(datasets)
    response.reasons += [*backlog, *naming.unread, *naming.reasons(datasets).values()]
    response.complete &= not (answers.unavailable or response.reasons)
    return response
