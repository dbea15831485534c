"""What depends on a table or a column. Whatever cannot be ruled out is a reason against "safe"."""

import re
from collections.abc import Iterator
from itertools import chain, filterfalse, islice
from typing import Any

from streamproc.checks.findings import CheckTarget, Finding
from streamproc.checks.impact import Impact
from streamproc.checks.recent_view import RecentView
from streamproc.checks.same_jobs import join_same_jobs
from streamproc.checks.unlinked_sql import unlinked_sql_reasons
from streamproc.checks.writers import writers_of
from streamproc.config.settings import Config
from streamproc.model.dataset_facts import Used, UseKind
from streamproc.model.datasets import Dataset, column_contains, columns_overlap
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.times import DAY_MS, format_time
from streamproc.queries.base import Answers, Query
from streamproc.queries.graph.edge_jobs import EdgeJob
from streamproc.queries.graph.lookup import NotFound, Suggestion, find_node
from streamproc.queries.graph.other_uses import other_uses, why_not_watched
from streamproc.queries.graph.own_tests import TableTests, UnreadTests
from streamproc.queries.graph.split_tables import split_reason
from streamproc.queries.graph.trace import Node
from streamproc.queries.graph.traversal import LinkRules, traverse
from streamproc.queries.graph.view import KnownView
from streamproc.queries.scope import ScopedStore
from streamproc.stages.graph.corrections import Corrections
from streamproc.stages.graph.labels import job_owners_of, owners_of
from streamproc.stages.graph.stage import has_work_left
from streamproc.stages.graph.usage import ReadRecord
from streamproc.state.lost_rows import lost_rows
from streamproc.state.store import KeyValueStore

MAX_CHECK_TARGETS = 1_000
_MAX_NAMED = 3
_MAX_UNDER_A_VIEW = 200
_USE_PHRASES: dict[UseKind, str] = {
    "failed": "in a run that failed",
    "completed": "in a run whose edge was replaced, has expired, or is suppressed or ignored",
    "streaming": "in a streaming run that has no edge from it now",
    "started": "in a run that has made no edge from it, as it failed or has not completed",
    "statement": "by its statement's text, though the engine reported no such use",
    "query": "by a query's text, though the engine reported no such use",
}
_TABLE_AND_COLUMN = (re.compile(r"(.+)[. ]([^. ]+)"), re.compile(r"(.+)\.([^.]+ [^.]+)"))
"""The second is for a column with a space in its name."""


class CheckQuery(Query[Finding | None], frozen=True):
    """Finds what depends on a table or a column.

    Only the graph lane has an answer. Every lane is asked all the same, since one that is
    unavailable may have lineage that the graph lacks.
    """

    target: CheckTarget
    since_ms: int | None = None

    def wants(self, lane: str) -> bool:
        return True

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> Finding | None:
        if lane != GRAPH_LANE:
            return None
        finding = check(store, config, self.target, self.since_ms)
        if isinstance(store, ScopedStore) and (dataset := finding.dataset):
            target = CheckTarget(dataset.name, finding.column, dataset.namespace)
            whole = check(store.whole, config, target, self.since_ms)
            finding.outside_scope = len(_users(whole) - _users(finding))
            store.scope.left_out.more |= whole.truncated
        return finding

    def finding(self, answers: Answers[Finding | None]) -> Finding:
        """Return the graph's finding, with a reason added if any lane could not be asked."""
        finding = answers.by_lane.get(GRAPH_LANE) or Finding(self.target)
        finding.reasons += filter(None, [unavailable_reason(answers)])
        return finding


def _users(finding: Finding) -> set[object]:
    datasets = (each.dataset for each in finding.dependants)
    return {*datasets, *((each.reader, each.dataset) for each in finding.readers)}


def unavailable_reason(answers: Answers[Any]) -> str | None:
    unavailable = answers.unavailable
    if answers.by_lane.get(GRAPH_LANE) is None:
        unavailable = unavailable or {GRAPH_LANE: "it is not in this state"}
    if not unavailable:
        return None
    lane = GRAPH_LANE if GRAPH_LANE in unavailable else min(unavailable)
    more = f", as are {len(unavailable) - 1:,} more" if len(unavailable) > 1 else ""
    return f"the lane {lane} is unavailable{more}: {unavailable[lane]}"


def check(
    store: KeyValueStore, config: Config, target: CheckTarget, since_ms: int | None = None
) -> Finding:
    """Find what depends on a target, counting only the runs and reads since a time."""
    known = KnownView(store)
    observed = known.observed_span()
    finding = Finding(target, watching_since_ms=observed.first_ms if observed else None)
    if loss := lost_rows(known.state()):
        finding.reasons.append(loss.reason)
        if loss.has_holes:
            return finding  # an edge may have lost the claims that a trace would read
    root = _find_root(known, target)
    if isinstance(root, NotFound):
        finding.reasons.append(_why_not_found(root))
        return finding
    finding.dataset = root.dataset
    finding.column = root.column
    finding.writers, finding.more_writers = writers_of(known, root, since_ms)

    graph = RecentView(store, since_ms)
    limit = config.limits.traversal_nodes
    trace = traverse(graph, root, "downstream", limit, rules=LinkRules(by_table=True))
    impact = Impact(graph, trace, since_ms)
    finding.dependants = [d for d in impact.dependants() if graph.scope.has_dataset(d.dataset)]
    finding.readers, too_many = impact.readers(limit)
    finding.tests = impact.tests
    finding.dropped = sorted(graph.dropped)[:limit]
    finding.left_out = len(graph.left_out | impact.left_out)
    finding.truncated = trace.truncated or too_many
    finding.reasons += impact.doubts()
    if finding.truncated:
        finding.reasons.append(f"the answer is truncated at limits.traversal_nodes ({limit:,})")
    if finding.verdict != "breaks":
        finding.reasons += blind_spots(graph, root, since_ms)
        if root.column:
            finding.reasons += unlinked_sql_reasons(
                graph, root.dataset, root.column, finding.writers, since_ms
            )
    join_same_jobs(finding)
    for dependant in finding.dependants:
        dependant.owners = owners_of(graph.state(), config, dependant.dataset)
    for read in finding.readers:
        read.owners = job_owners_of(graph.state(), read.reader, read.dataset)
    if lag := lag_of(graph):
        finding.reasons.append(f"the graph is {lag}, so its edges may lag behind the events")
    return finding


def lag_of(graph: KnownView) -> str | None:
    if unsettled := graph.unsettled():
        return unsettled
    return "catching up" if has_work_left(graph.state()) else None


def _find_root(graph: KnownView, target: CheckTarget) -> Node | NotFound:
    """Find the target. `sales.orders.amount` is a column, unless a dataset has that name.

    A suffix counts only if neither reading is exact, and only if just one of them finds something.
    """
    text, namespace = target.dataset, target.namespace
    splits = () if target.column else (each.fullmatch(text) for each in _TABLE_AND_COLUMN)
    readings = [(text, target.column), *((split[1], split[2]) for split in splits if split)]
    for name, column in readings:
        exact = find_node(graph, name, namespace, column, by_suffix=False)
        if not _is_unknown_dataset(exact):
            return exact
    found = [find_node(graph, name, namespace, column) for name, column in readings]
    matched = [each for each in found if isinstance(each, Node) or each.kind == "ambiguous"]
    if len(matched) > 1:
        choices = [
            choice
            for each in matched
            for choice in (
                [Suggestion(each.dataset, False)] if isinstance(each, Node) else each.datasets
            )
        ]
        return NotFound("ambiguous", f'"{text}" may be a table or a column', choices)
    return next(chain(matched, filterfalse(_is_unknown_dataset, found), found))


def _is_unknown_dataset(found: Node | NotFound) -> bool:
    return isinstance(found, NotFound) and found.kind == "dataset"


def _why_not_found(miss: NotFound) -> str:
    if miss.kind == "ambiguous" and miss.remedy != "a namespace":
        names = ", ".join(choice.dataset.name for choice in miss.datasets[:_MAX_NAMED])
        return f"{miss.message}; give {miss.remedy}, such as {names}"
    if miss.kind == "ambiguous":
        namespaces = ", ".join(choice.dataset.namespace for choice in miss.datasets[:_MAX_NAMED])
        return f"{miss.message}; give its namespace, such as {namespaces}"
    near = [choice.dataset.name for choice in miss.datasets] or miss.near_columns
    message = miss.message.replace("no lineage names", "no event has named")
    return f"{message}; did you mean {' or '.join(near[:_MAX_NAMED])}?" if near else message


def blind_spots(graph: RecentView, root: Node, since_ms: int | None) -> Iterator[str]:
    """Give each way in which something could depend on the root without the graph showing it."""
    dataset = root.dataset
    if root.column:
        yield from _column_blind_spots(graph, dataset, root.column)
    if split := split_reason(graph, dataset):
        yield split
    if graph.is_view(dataset) and _may_be_read_as_its_tables(graph.whole, dataset):
        yield "it is a view, and engines report the use of a view as that of its tables"
    yield from _uses_without_an_edge(graph, root, since_ms)
    if reason := UnreadTests(graph.whole, since_ms).reason(dataset):
        yield reason
    if reason := why_not_watched(graph, since_ms):
        yield reason
    if Corrections(graph.rules()).ignores(dataset):
        yield f"{Corrections.why_ignored(dataset)} keeps its lineage out of the graph"
    for path, tables in graph.ambiguous_paths():
        if dataset in tables and _is_read(graph, path, since_ms):
            yield f"its path {path} holds {len(tables)} tables, and is read by that path alone"


def _may_be_read_as_its_tables(graph: KnownView, view: Dataset) -> bool:
    """False if SQL gives the view's tables, and all their uses are known from SQL too.

    SQL names a view itself. An engine that reports from its plan names the tables under it.
    """
    waiting, seen = [view], {view}
    while waiting:
        edges = list(graph.edges_into(waiting.pop()))
        if not edges or len(seen) > _MAX_UNDER_A_VIEW:
            return True
        for table in {edge.source for edge in edges} - seen:
            seen.add(table)
            uses: list[EdgeJob | ReadRecord] = [*graph.reads(table)]
            uses += (share for edge in graph.edges_out_of(table) for share in graph.edge_jobs(edge))
            if not all(use.from_sql for use in uses):
                return True
            if graph.is_view(table):
                waiting.append(table)
    return False


def _column_blind_spots(graph: RecentView, dataset: Dataset, column: str) -> Iterator[str]:
    if not any(column_contains(column, named) for named in graph.columns(dataset)):
        yield f'no event has named a column "{column}" of {dataset.name}'
    elif (schema := graph.schema(dataset)) and not any(columns_overlap(column, c) for c in schema):
        yield "the last schema that is known lacks it, so SQL may use it unseen"
    for edge in graph.edges_out_of(dataset):
        for share in graph.edge_jobs(edge):
            if any(columns_overlap(column, name) for name in share.unexplained):
                yield (
                    f'{share.job.name} writes a "{column}" to {edge.target.name}, '
                    "and does not say from where"
                )
                return
            if share.selected_only:
                yield (
                    f"{share.job.name} makes {edge.target.name} from {dataset.name}, and does not "
                    "list every column that it uses, such as those that filter"
                )
                return


def _uses_without_an_edge(graph: RecentView, root: Node, since_ms: int | None) -> Iterator[str]:
    """Name the jobs that used the root last, each once."""
    tests = TableTests(graph.whole, root.dataset)
    counting = other_uses(graph.whole, root.dataset, root.column, since_ms, graph.dead_ends)
    uses = (use for use in counting if not tests.is_own(use.job))
    # Of one day's uses, the claims of a run say more than its single events.
    in_order = sorted(uses, key=lambda use: (-use.days[-1], list(_USE_PHRASES).index(use.kind)))
    latest: dict[str, Used] = {}
    for use in in_order:
        latest.setdefault(f"{use.job.engine} {use.job.name}".strip(), use)
    for job, use in islice(latest.items(), _MAX_NAMED):
        is_sure = use.kind not in ("statement", "query") and (use.columns or not root.column)
        day = str(format_time(use.days[-1] * DAY_MS)).partition("T")[0]
        verb = "used" if is_sure else "may have used"
        is_own = use.feeds_itself and use.kind == "completed"
        how = "in writing the table itself" if is_own else _USE_PHRASES[use.kind]
        yield f"{job} {verb} it on {day}, {how}"
    if len(latest) > _MAX_NAMED:
        yield f"{len(latest) - _MAX_NAMED:,} more jobs may use it without an edge"


def _is_read(graph: RecentView, path: Dataset, since_ms: int | None) -> bool:
    node = graph.node_of(path)
    uses = other_uses(graph.whole, node, None, since_ms)
    return bool(graph.reads(node)) or any(graph.edges_out_of(node)) or any(uses)
