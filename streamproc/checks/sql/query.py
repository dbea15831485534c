"""Judges a change to SQL. Whatever is not understood is a reason against "safe"."""

from collections.abc import Iterator
from typing import get_args

from msgspec.structs import replace

from streamproc.checks.drop import blind_spots, lag_of, unavailable_reason
from streamproc.checks.recent_view import RecentView
from streamproc.checks.sql.change import Change, Consequence, Judgement, Outcome
from streamproc.checks.sql.consumers import Consumer
from streamproc.checks.sql.dbt_project import DbtProject
from streamproc.checks.sql.edits import Editor, is_job_of
from streamproc.checks.sql.effects import consequence
from streamproc.checks.sql.rehearsal import Rehearsal
from streamproc.checks.sql.scripts import changed_scripts, of_node
from streamproc.checks.sql.tables import ANY_COLUMN, LAYOUT, ROWS, WRITES, Cause
from streamproc.checks.unlinked_sql import relationship_test_reasons
from streamproc.config.settings import Config
from streamproc.formats.format import Context
from streamproc.model.datasets import Dataset
from streamproc.model.lanes import GRAPH_LANE
from streamproc.model.records import BadRecord
from streamproc.queries.base import Answers, Query
from streamproc.queries.graph.own_tests import TableTests
from streamproc.queries.graph.trace import Node
from streamproc.queries.scope import ScopedStore, ScopeFilter, scope_of, without_scope
from streamproc.stages.graph.labels import job_owners_of, owners_of
from streamproc.state.lost_rows import lost_rows
from streamproc.state.store import KeyValueStore


class ChangeQuery(Query[Judgement | None], frozen=True):
    """Judges a change. As in `CheckQuery`, every lane is asked, and only the graph's answers."""

    change: Change
    since_ms: int | None = None

    def wants(self, lane: str) -> bool:
        return True

    def answer(self, lane: str, store: KeyValueStore, config: Config) -> Judgement | None:
        return judge(store, config, self.change, self.since_ms) if lane == GRAPH_LANE else None

    def judgement(self, answers: Answers[Judgement | None]) -> Judgement:
        """Return the graph's judgement, with a reason added if any lane could not be asked."""
        judgement = answers.by_lane.get(GRAPH_LANE) or Judgement()
        judgement.reasons += filter(None, [unavailable_reason(answers)])
        return judgement


class _NamesInScope(RecentView):
    """The whole graph, in which a name that lacks its server is looked up within a scope.

    A change is followed through everything, so that what it breaks outside can be counted.
    """

    def __init__(self, graph_lane: KeyValueStore, since_ms: int | None, scope: ScopeFilter) -> None:
        super().__init__(graph_lane, since_ms)
        self._names = scope

    def datasets(self, start: bytes = b"") -> Iterator[Dataset]:
        return filter(self._names.has_dataset, super().datasets(start))

    def datasets_named(self, name: str) -> Iterator[Dataset]:
        return filter(self._names.has_dataset, super().datasets_named(name))

    def has(self, dataset: Dataset) -> bool:
        return self.whole.has(dataset)


def judge(
    store: KeyValueStore, config: Config, change: Change, since_ms: int | None = None
) -> Judgement:
    """Work out what a change does to the jobs and readers that have run since a time."""
    graph = _NamesInScope(without_scope(store), since_ms, scope_of(store))
    observed = graph.observed_span()
    judgement = Judgement(watching_since_ms=observed.first_ms if observed else None)
    if loss := lost_rows(graph.state()):
        judgement.reasons.append(loss.reason)
        if loss.has_holes:
            return judgement
    context = Context(config.hive.namespace, config.limits, config.sql)
    ids = {node.unique_id for node in change.nodes}
    try:
        scripts = list(changed_scripts(context, change))
        removed = [of_node(context, node) for node in change.old_nodes if node.unique_id not in ids]
    except BadRecord as error:
        judgement.reasons.append(str(error))
        return judgement
    project = DbtProject(scripts, removed)
    files = [each for each in scripts if not (each.node or each.runs_once)]

    def is_replaced(stored: Consumer) -> bool:
        return project.replaces(stored.job) or any(is_job_of(file, stored) for file in files)

    limit = config.limits.traversal_nodes
    rehearsal = Rehearsal(graph, since_ms, limit + 10 * len(scripts), is_replaced)
    editor = Editor(graph, rehearsal, scripts)
    for node, key, cause in project.changes(rehearsal, bool(change.old_nodes)):
        editor.change(node, key, cause)
    editor.apply()
    found = [*editor.found, *(each for some in rehearsal.found.values() for each in some)]
    found += _unseen_uses(rehearsal, since_ms, has_tests=bool(change.nodes))
    for each in _worst_first(found):
        # A dbt project still has the tests that its manifest lists, and its build would fail.
        is_apart = not change.nodes and _is_of_own_test(graph, each)
        listed = judgement.tests if is_apart else judgement.consequences
        listed.append(_with_owners(graph, config, each))
    judgement.datasets = sorted(
        node for node, each in rehearsal.after.by_node.items() if each.causes()
    )
    if isinstance(store, ScopedStore):
        _keep_to_scope(judgement, store.scope)
    models = [rehearsal.after.node(each.target) for each in scripts if each.target]
    if models and not any(map(graph.has, models)):
        judgement.reasons.append(f"no event has named any model's table, such as {models[0]}")
    judgement.truncated = rehearsal.is_truncated or rehearsal.has_many_breaks
    if rehearsal.is_truncated:
        judgement.reasons.append(f"the answer is truncated at limits.traversal_nodes ({limit:,})")
    if rehearsal.has_many_breaks:
        judgement.reasons.append("a statement breaks so much that only the nearest is listed")
    if lag := lag_of(graph):
        judgement.reasons.append(f"the graph is {lag}, so its edges may lag behind the events")
    return judgement


def _keep_to_scope(judgement: Judgement, scope: ScopeFilter) -> None:
    inside, outside = [], set()
    for each in judgement.consequences:
        # What a change to another environment's table breaks is what its author asks about.
        is_asked = each.changed is not None and not scope.has_dataset(each.changed)
        has_dataset = each.dataset is None or scope.has_dataset(each.dataset)
        if is_asked or (has_dataset and (each.job is None or scope.has_job(each.job))):
            inside.append(each)
        else:
            outside.add((each.job, each.dataset))
    judgement.consequences, judgement.outside_scope = inside, len(outside)


def _is_of_own_test(graph: RecentView, each: Consequence) -> bool:
    is_drop = each.kind in ("table dropped", "column dropped") and each.dataset == each.changed
    if not (is_drop and each.job and each.dataset):
        return False
    return TableTests(graph.whole, each.dataset).is_own(each.job)


def _with_owners(graph: RecentView, config: Config, each: Consequence) -> Consequence:
    if each.dataset is None:
        return each
    if each.job and any(read.reader == each.job for read in graph.reads(each.dataset)):
        return replace(each, owners=tuple(job_owners_of(graph.state(), each.job, each.dataset)))
    return replace(each, owners=tuple(owners_of(graph.state(), config, each.dataset)))


def _unseen_uses(
    rehearsal: Rehearsal, since_ms: int | None, *, has_tests: bool
) -> Iterator[Consequence]:
    """The ways in which something could use what differs, without the graph showing it."""
    graph = rehearsal.graph
    for node, table in list(rehearsal.after.by_node.items()):
        if not (table.causes() and graph.has(node)):
            continue
        causes = {key: cause for each in table.changed.values() for key, cause in each.items()}
        causes = {ROWS: table.gone} if table.gone else causes | table.lost
        old = rehearsal.before[node]
        for key, cause in causes.items():
            column = None if key in (ROWS, ANY_COLUMN) else key
            if (
                key in (LAYOUT, WRITES)
                or cause.kind == "column added"
                or (column and old.lacks(column))
                or (rehearsal.has_many_breaks and len(cause.path) > 1)
            ):
                continue
            reasons = list(blind_spots(graph, Node(node, column), since_ms))
            if column and not has_tests:
                models = [
                    each.job.name
                    for each in rehearsal.stored.writers(node)
                    if each.job.engine == "dbt"
                ]
                reasons += relationship_test_reasons(graph, node, column, models, since_ms)
            if table.gone and not has_tests:
                yield from _tests_of_other_tables(graph, node, table.gone, since_ms)
            yield from (consequence("unknown", cause, f"{node.name}: {each}") for each in reasons)


def _tests_of_other_tables(
    graph: RecentView, node: Dataset, cause: Cause, since_ms: int | None
) -> Iterator[Consequence]:
    """Those that dbt's events list only under the other table."""
    readers = {read.reader for read in graph.reads(node)}
    for use, certain in TableTests(graph.whole, node).of_other_tables(since_ms):
        if use.job not in readers:
            reason = f"its relationships test refers to {node.name}"
            test = Consumer(use.job, None, (node,))
            yield consequence("will fail" if certain else "unknown", cause, reason, test)


def _worst_first(found: list[Consequence]) -> list[Consequence]:
    """A job that will fail has nothing else said of it."""
    failing = {(each.job, each.dataset) for each in found if each.outcome == "will fail"}
    kept = (
        e
        for e in found
        if e.outcome == "will fail" or not e.job or (e.job, e.dataset) not in failing
    )
    order = get_args(Outcome)
    return sorted(
        set(kept), key=lambda e: (order.index(e.outcome), e.file, e.line, len(e.path), repr(e))
    )
