"""Alerts on a column that has left its dataset's schema while something still uses it."""

from functools import partial
from itertools import islice

from streamproc.alerts.routing import choosing, one_per_webhook
from streamproc.alerts.scan import MAX_PER_SCAN, Scan
from streamproc.model.datasets import WHOLE_TABLE, Dataset, column_contains
from streamproc.model.times import DAY_MS
from streamproc.queries.graph.trace import Node
from streamproc.queries.graph.traversal import LinkRules
from streamproc.stages.graph.alert_tables import CHANGED_SCHEMAS
from streamproc.stages.graph.columns import schema_history
from streamproc.state.tables import State

_FOLLOWS_MS = 7 * DAY_MS
"""For this long, a column that goes downstream of a removed one is part of the same alert."""

_READ_MS = 35 * DAY_MS  # a query counts as a use for long enough to include a monthly one


def scan_removed_columns(scan: Scan) -> None:
    rows = scan.graph.state()[CHANGED_SCHEMAS].scan()
    due = list(islice((row for row in rows if row[1][1] <= scan.settled_ms), MAX_PER_SCAN))
    scan.has_more |= len(due) == MAX_PER_SCAN
    removals = []
    for key, row in due:
        node, _, seen_ms = row
        if scan.graph.scope.has_dataset(node):
            removals += [(ms, node, names, seen_ms) for ms, names in _removals(scan, node)]
        scan.changes.append(partial(_take, key=key, row=row))
    for removal in sorted(removals):  # a cause is earlier than its effects
        _report(scan, *removal)


def _take(state: State, key: bytes, row: tuple[Dataset, int, int]) -> None:
    if state[CHANGED_SCHEMAS].get(key) == row:  # or it has changed again since the snapshot
        state[CHANGED_SCHEMAS].delete(key)


def _removals(scan: Scan, node: Dataset) -> list[tuple[int, list[str]]]:
    """When columns went lately, with those that have not come back."""
    changes = schema_history(scan.graph.state(), node)
    present = {column.name.casefold() for change in changes[-1:] for column in change.columns}
    return [
        (time_ms, [each.name for each in change.removed if each.name.casefold() not in present])
        for change in changes
        if (time_ms := change.time_us // 1000) >= scan.news_since_ms and change.removed
    ]


def _report(scan: Scan, time_ms: int, node: Dataset, removed: list[str], seen_ms: int) -> None:
    used = {link.source for edge in scan.graph.edges_out_of(node) for link in edge.columns}
    for read in scan.graph.reads(node):
        used.update(name for name, ms in read.columns.items() if ms >= time_ms - _READ_MS)
    columns = [
        name
        for name in removed
        if any(column_contains(name, each) for each in used - {WHOLE_TABLE})
        and not scan.was_reported("removed", node, name.casefold(), time_ms)
        and not scan.was_reported("below removed", node, name.casefold())
    ]
    if not columns:
        return
    trace = scan.downstream([Node(node, name) for name in columns], LinkRules(by_table=True))
    for name in columns:
        scan.mark_reported("removed", node, name.casefold(), time_ms, for_ms=_FOLLOWS_MS)
    for each in trace.reached():
        if each.column and each.dataset != node:
            fact = ("below removed", each.dataset, each.column.casefold())
            scan.mark_reported(*fact, for_ms=_FOLLOWS_MS)
    alert = scan.alert(
        trace,
        time_ms,
        id=scan.id_of("column_removed", node, columns, time_ms),
        kind="column_removed",
        summary=f"{node.name} has lost what is still used: {', '.join(columns[:10])}.",
        columns=columns,
    )
    rules = (rule for rule in scan.rules(time_ms, seen_ms) if "column_removed" in rule.kinds)
    scan.send(alert, one_per_webhook(choosing(scan, rules, trace)))
