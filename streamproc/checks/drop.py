"""What depends on a table or a column. Whatever cannot be ruled out is a reason against "safe"."""

import re
from collections.abc import Iterator

from streamproc.checks.findings import CheckTarget, Finding
from streamproc.checks.impact import Impact
from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset, column_holds, columns_overlap
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.times import format_time
from streamproc.queries.base import Answers, Query
from streamproc.queries.graph.queries import NotFound, find_node, unsettled
from streamproc.queries.graph.trace import Node
from streamproc.queries.graph.traversal import Route, traverse
from streamproc.queries.graph.view import KnownView, RecentView
from streamproc.stages.graph.corrections import Corrections
from streamproc.stages.graph.stage import has_work_left
from streamproc.state.store import Store
from streamproc.state.tables import State

MAX_CHECK_TARGETS = 1_000
_NAMED = 3
_TABLE_AND_COLUMN = re.compile(r"(.+)[. ]([^. ]+)")


class CheckQuery(Query[Finding | None], frozen=True):
    """Every lane is asked, since one that is away may hold lineage that the graph lacks."""

    suspect: CheckTarget
    since_ms: int | None = None

    def wants(self, lane: str) -> bool:
        return True

    def answer(self, lane: str, store: Store, config: Config) -> Finding | None:
        return check(store, config, self.suspect, self.since_ms) if lane == GRAPH_LANE else None

    def finding(self, answers: Answers[Finding | None]) -> Finding:
        found = answers.by_lane.get(GRAPH_LANE)
        away = answers.unavailable or ({} if found else {GRAPH_LANE: "it is not in this state"})
        finding = found or Finding(self.suspect)
        if away:
            lane = min(away, key=lambda name: (name != GRAPH_LANE, name))
            more = f", as are {len(away) - 1:,} more" if len(away) > 1 else ""
            finding.reasons.append(f"the lane {lane} is unavailable{more}: {away[lane]}")
        return finding


def check(
    store: Store, config: Config, suspect: CheckTarget, since_ms: int | None = None
) -> Finding:
    known = KnownView(store)
    watch = known.watch()
    finding = Finding(suspect, watching_since_ms=watch.first_ms if watch else None)
    if isinstance(root := _find(known, suspect), NotFound):
        finding.reasons.append(_why_not_found(root))
        return finding
    finding.dataset, finding.column = root.dataset, root.column

    graph, limit = RecentView(store, since_ms), config.limits.traversal_nodes
    trace = traverse(graph, root, "downstream", limit, route=Route(by_table=True))
    impact = Impact(graph, trace, since_ms)
    finding.dependants = impact.dependants()
    finding.readers, too_many = impact.readers(limit)
    finding.left_out = len(graph.left_out | impact.left_out)
    finding.truncated = trace.truncated or too_many
    finding.reasons += impact.doubts()
    if finding.truncated:
        finding.reasons.append(f"the answer is truncated at limits.traversal_nodes ({limit:,})")
    if finding.verdict != "breaks":
        finding.reasons += _blind_spots(graph, root, since_ms)
    if why := unsettled(store) or (has_work_left(State(store)) and "catching up"):
        finding.reasons.append(f"the graph is {why}, so its edges may lag behind the events")
    return finding


def _find(graph: KnownView, suspect: CheckTarget) -> Node | NotFound:
    """`sales.orders.amount` is a column, unless a dataset has that name."""
    found = find_node(graph, suspect.dataset, suspect.namespace, suspect.column)
    if isinstance(found, NotFound) and found.kind == "dataset" and not suspect.column:
        split = _TABLE_AND_COLUMN.fullmatch(suspect.dataset)
        other = find_node(graph, split[1], suspect.namespace, split[2]) if split else found
        if not (isinstance(other, NotFound) and other.kind == "dataset"):
            return other
    return found


def _why_not_found(miss: NotFound) -> str:
    if miss.kind == "ambiguous":
        namespaces = ", ".join(choice.dataset.namespace for choice in miss.datasets[:_NAMED])
        return f"{miss.message}; give its namespace, such as {namespaces}"
    near = [choice.dataset.name for choice in miss.datasets] or miss.near_columns
    message = miss.message.replace("no lineage names", "no event has named")
    return f"{message}; did you mean {' or '.join(near[:_NAMED])}?" if near else message


def _blind_spots(graph: RecentView, root: Node, since_ms: int | None) -> Iterator[str]:
    dataset = root.dataset
    if root.column:
        yield from _column_blind_spots(graph, dataset, root.column)
    if graph.is_view(dataset):
        yield "it is a view, and engines report the use of a view as that of its tables"
    if (watch := graph.watch()) is None:
        yield "this state is from a release that kept no reads, and has seen no event since"
    elif since_ms is not None and watch.last_ms < since_ms:
        last_run = format_time(watch.last_ms)
        yield f"no run of any job has been seen since {last_run}, so all look idle"
    if Corrections(graph.rules()).ignores(dataset):
        yield "naming.ignore keeps its lineage out of the graph"
    for path, tables in graph.ambiguous_paths():
        if dataset in tables and _is_read(graph, path):
            yield f"its path {path} holds {len(tables)} tables, and is read by that path alone"


def _column_blind_spots(graph: RecentView, dataset: Dataset, column: str) -> Iterator[str]:
    if not any(column_holds(column, named) for named in graph.columns(dataset)):
        yield f'no event has named a column "{column}" of {dataset.name}'
    for edge in graph.edges_out_of(dataset):
        for part in graph.parts(edge):
            if any(columns_overlap(column, name) for name in part.unexplained):
                job, target = part.job.name, edge.target.name
                yield f'{job} writes a "{column}" to {target}, and does not say from where'
                return


def _is_read(graph: KnownView, path: Dataset) -> bool:
    node = graph.node_of(path)
    return bool(graph.readings(node)) or any(graph.edges_out_of(node))
