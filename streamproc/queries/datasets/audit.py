"""Every column that holds some data, found by a name or a tag and followed through the graph."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import groupby
from typing import Annotated

from msgspec import Meta, field

from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.lanes import GRAPH_LANE
from streamproc.queries.base import Query
from streamproc.queries.datasets.audit_response import (
    AuditedColumnJson,
    AuditResponse,
    ColumnNameJson,
    ColumnReaderJson,
    FoundBy,
    GapJson,
)
from streamproc.queries.endpoint import NO_GRAPH, ApiError, Deployment, Name, Parameters, endpoint
from streamproc.queries.graph.column_readers import ColumnReaders
from streamproc.queries.graph.derived import Gap, column_key
from streamproc.queries.graph.holders import Holders, holders_of
from streamproc.queries.graph.trace import Node
from streamproc.queries.graph.view import KnownView
from streamproc.queries.responses import DatasetJson, JobJson
from streamproc.stages.graph.columns import current_columns
from streamproc.stages.graph.corrections import Corrections
from streamproc.stages.graph.descriptions import tagged_nodes
from streamproc.stages.graph.labels import is_tag, rules_for, tags_of
from streamproc.stages.graph.stage import has_work_left
from streamproc.state.lost_rows import lost_rows
from streamproc.state.store import KeyValueStore

_MAX_READERS = 100
_MAX_GAPS_IN_A_ROW = 20


class AuditQuery(Query[AuditResponse | None], frozen=True):
    """Every lane is asked, since one that is unavailable may have lineage that the graph lacks."""

    patterns: tuple[str, ...]
    tags: tuple[str, ...]

    def wants(self, lane: str) -> bool:
        return True

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> AuditResponse | None:
        if lane != GRAPH_LANE:
            return None
        graph = KnownView(store)
        loss = lost_rows(graph.state())
        response = AuditResponse([], [], [], [], False, [], complete=False, unavailable={})
        if not (loss and loss.has_holes):  # or an edge may have lost the claims that the walk reads
            response = _audit(graph, config, self)
        response.reasons += [loss.reason] if loss else []
        return response


class _Matches:
    """The columns that have a wanted name or tag, and the datasets where that cannot be told."""

    def __init__(self, graph: KnownView, config: Config, query: AuditQuery) -> None:
        self._graph, self._config, self._query = graph, config, query
        self.found: dict[Node, FoundBy] = {}
        self.without_schema: list[Dataset] = []
        self.unmatched = {("column", each) for each in query.patterns}
        self.unmatched |= {("tag", each) for each in query.tags}
        limit = config.limits.traversal_nodes
        rules = Corrections(graph.rules())
        tagged = _tagged(graph, limit) if query.tags else set()
        for dataset in graph.datasets():
            if len(self.found) > limit:
                self.unmatched.clear()
                break
            own = list(rules_for(config, dataset)) if query.tags else []
            globs = [
                glob for r in own for glob, names in r.column_tags.items() if self._wants(names)
            ]
            is_tagged = tagged is None or dataset in tagged or any(self._wants(r.tags) for r in own)
            if (query.patterns or globs or is_tagged) and not rules.ignores(dataset):
                self._add(dataset, [*query.patterns, *globs])

    def _wants(self, names: Iterable[str]) -> bool:
        return any(is_tag(tag, name) for name in names for tag in self._query.tags)

    def _add(self, dataset: Dataset, globs: list[str]) -> None:
        graph = self._graph
        columns, has_schema = current_columns(graph.state(), dataset)
        if not has_schema:
            columns |= graph.columns(dataset) - {"*"}
            # Only a plain name that has been found is sure to match no further column.
            may_have_more = set(map(str.casefold, globs)) - set(map(str.casefold, columns))
            if may_have_more and len(self.without_schema) <= self._config.limits.traversal_nodes:
                self.without_schema.append(dataset)
        for pattern in self._query.patterns:
            for column in sorted(each for each in columns if _is_named(each, pattern)):
                self.found.setdefault(Node(dataset, column), "name")
                self.unmatched.discard(("column", pattern))
        given = tags_of(graph.state(), self._config, dataset) if self._query.tags else []
        for tag in self._query.tags:
            named = [each.column for each in given if is_tag(tag, each.name)]
            self.unmatched -= {("tag", tag)} if named else set()
            self.found.update((Node(dataset, column), "tag") for column in named if column)
            if "" in named:
                used = {
                    link.source for edge in graph.edges_out_of(dataset) for link in edge.columns
                }
                for column in sorted((columns | used) - {""}) or [""]:
                    self.found.setdefault(Node(dataset, column), "dataset tag")


def _tagged(graph: KnownView, limit: int) -> set[Dataset] | None:
    """The datasets that events have tagged. None if they are too many to hold, so any may be."""
    tagged = set()
    for node in tagged_nodes(graph.state()):
        tagged.add(node)
        if len(tagged) > limit:
            return None
    return tagged


def _is_named(column: str, pattern: str) -> bool:
    """A field of a struct matches by its whole path, or by its own name."""
    names = column.casefold(), column.casefold().rpartition(".")[2]
    return any(fnmatchcase(name, pattern.casefold()) for name in names)


def _audit(graph: KnownView, config: Config, query: AuditQuery) -> AuditResponse:
    limit = config.limits.traversal_nodes
    matches = _Matches(graph, config, query)
    own = [node for node, found_by in matches.found.items() if found_by != "dataset tag"]
    others = [node for node, found_by in matches.found.items() if found_by == "dataset tag"]
    holders = holders_of(graph, own, others, limit)
    found = holders.derivation
    truncated = found.truncated or max(len(matches.found), len(matches.without_schema)) > limit
    reasons = [
        f"no column is named {term}"
        if kind == "column"
        else f"no event, dbt manifest or [[datasets]] entry gives the tag {term}"
        for kind, term in sorted(matches.unmatched)
    ]
    if unseen := len(matches.without_schema):
        which = "1 dataset has" if unseen == 1 else f"{unseen:,} datasets have"
        reasons.append(f"{which} no schema, and may have more such columns")
    if truncated:
        reasons.append(f"the answer is truncated at limits.traversal_nodes ({limit:,})")
    if graph.unsettled() or has_work_left(graph.state()):
        lag = graph.unsettled() or "catching up"
        reasons.append(f"the graph is {lag}, so it may lag behind the events")
    gaps = list(map(_gap_json, found.gaps))
    return AuditResponse(
        columns=list(_rows(graph, holders, matches.found, gaps)),
        gaps=gaps,
        beyond_gaps=list(map(DatasetJson.of, found.beyond_gaps)),
        without_schema=list(map(DatasetJson.of, matches.without_schema[:limit])),
        truncated=truncated,
        reasons=reasons,
        complete=False,
        unavailable={},
    )


def _rows(
    graph: KnownView, holders: Holders, matched: dict[Node, FoundBy], gaps: list[GapJson]
) -> Iterator[AuditedColumnJson]:
    found_by: dict[tuple[Dataset, str], FoundBy] = dict.fromkeys(holders.upstream, "upstream")
    found_by.update((column_key(node), how) for node, how in matched.items())
    blind: dict[Dataset, list[str]] = defaultdict(list)
    for gap, shown in zip(holders.derivation.gaps, gaps, strict=True):
        for end in {gap.source, gap.target}:
            blind[end].append(shown.title)
    in_order = sorted(holders.derivation.columns, key=lambda each: column_key(each.node))
    for dataset, columns in groupby(in_order, key=lambda each: each.node.dataset):
        of_dataset, dropped = ColumnReaders(graph, dataset), graph.is_dropped(dataset)
        titles = list(dict.fromkeys(blind[dataset]))
        if (more := len(titles) - _MAX_GAPS_IN_A_ROW) > 0:
            titles[_MAX_GAPS_IN_A_ROW:] = [f"and {more:,} more"]
        for each in columns:
            key = column_key(each.node)
            readers = sorted(of_dataset.of(each.node.column).items(), key=lambda pair: not pair[1])
            yield AuditedColumnJson(
                dataset=DatasetJson.of(dataset),
                column=each.node.column or None,
                found_by=found_by.get(key, "downstream"),
                origin=ColumnNameJson.of(each.root),
                sources=list(map(ColumnNameJson.of, holders.sources[key])),
                depth=each.depth,
                hashed=each.masking == "all",
                masking=each.masking,
                dropped=dropped,
                readers=[
                    ColumnReaderJson(job.namespace, job.name, job.engine, certain)
                    for job, certain in readers[:_MAX_READERS]
                ],
                more_readers=len(readers[_MAX_READERS:]),
                blind=titles,
            )


def _gap_json(gap: Gap) -> GapJson:
    source, target = DatasetJson.of(gap.source), DatasetJson.of(gap.target)
    return GapJson(source, target, gap.reason, list(map(JobJson.of, gap.jobs)), list(gap.columns))


def datasets_audited(response: AuditResponse) -> list[Dataset]:
    return sorted({each.dataset.as_dataset() for each in response.columns})


class AuditParameters(Parameters, kw_only=True):
    column: Annotated[
        list[Name], Meta(max_length=100, description="Column names such as *email*, in any case.")
    ] = field(default_factory=list)
    tag: Annotated[
        list[Name], Meta(max_length=100, description="Tags of columns or datasets, such as pii.")
    ] = field(default_factory=list)


@endpoint("audit", "Every column that holds some data, and who reads it", NO_GRAPH)
async def get_audit(deployment: Deployment, parameters: AuditParameters) -> AuditResponse:
    """Find columns by name or by tag, and follow their values through renames and hashes.

    Unless the answer is `complete`, the data may be in more places than it lists.
    """
    if not (parameters.column or parameters.tag):
        raise ApiError(400, "give a column or a tag")
    backlog = await deployment.await_backlog()
    answers = await deployment.ask(AuditQuery(tuple(parameters.column), tuple(parameters.tag)))
    response = answers.by_lane.get(GRAPH_LANE)
    if response is None:
        reason = answers.unavailable.get(GRAPH_LANE, "no worker has it just now")
        raise ApiError(503, f"the graph is unavailable: {reason}")
    response.unavailable = dict(sorted(answers.unavailable.items()))
    datasets = datasets_audited(response)
    naming = await deployment.dead_letters_naming(datasets)
    response.reasons += [*backlog, *naming.unread, *naming.reasons(datasets).values()]
    response.complete = not (answers.unavailable or response.reasons or response.gaps)
    return response
