"""Alerts on a new direct link that takes a tagged column's values to a dataset that had none."""

from collections import defaultdict
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from streamproc.alerts.routing import choosing, one_per_webhook
from streamproc.alerts.scan import MAX_PER_SCAN, Scan
from streamproc.model.datasets import Dataset, Link, columns_overlap
from streamproc.queries.graph.trace import Node
from streamproc.queries.graph.traversal import LinkRules, traverse
from streamproc.stages.graph import history
from streamproc.stages.graph.labels import is_tag, tags_of
from streamproc.state.keys import number_key

_DIRECT = LinkRules(direct_only=True)


class _Links(NamedTuple):
    """The links into one dataset that have changed, each with its source."""

    added: dict[tuple[Dataset, Link], int]
    """With when that was seen."""
    removed: set[tuple[Dataset, Link]]
    """Of those that it had before."""


class _Arrival(NamedTuple):
    """The tags that have come to one dataset, each with the columns that it came to."""

    time_ms: int
    seen_ms: int
    target: Dataset
    columns: dict[str, set[str]]


def scan_tag_spread(scan: Scan) -> None:
    arrivals = list(filter(None, (_arrival(scan, *each) for each in _changed_links(scan).items())))
    traces = [scan.downstream(_nodes(each), _DIRECT) for each in arrivals]
    # Of a chain of new datasets, the first reaches the most, and its alert covers the others.
    for arrival, trace in sorted(
        zip(arrivals, traces, strict=True), key=lambda e: -len(e[1].depths)
    ):
        target = arrival.target
        tags = sorted(tag for tag in arrival.columns if not scan.was_reported("tag", tag, target))
        if not tags:
            continue
        for tag in tags:
            roots = [Node(target, name) for name in sorted(arrival.columns[tag])]
            reach = scan.downstream(roots, _DIRECT).depths
            for dataset in {node.dataset for node in reach if node.column}:
                scan.mark_reported("tag", tag, dataset, for_ms=scan.config.limits.history.ms)
        alert = scan.alert(
            trace,
            arrival.time_ms,
            id=scan.id_of("tag_spread", target, tags),
            kind="tag_spread",
            summary=f"Data tagged {', '.join(tags[:10])} has reached {target.name}.",
            columns=sorted({name for tag in tags for name in arrival.columns[tag]}),
            tags=tags,
        )
        rules = scan.rules(arrival.time_ms, arrival.seen_ms)
        wanting = (rule for rule in rules if "tag_spread" in rule.kinds)
        scan.send(alert, one_per_webhook(choosing(scan, wanting, trace, spread=tags)))


def _nodes(arrival: _Arrival) -> list[Node]:
    names = {name for columns in arrival.columns.values() for name in columns}
    return [Node(arrival.target, name) for name in sorted(names)]


def _changed_links(scan: Scan) -> dict[Dataset, _Links]:
    """By target, what the changes since the last scan did to its links."""
    state, progress = scan.graph.state(), scan.progress
    kept = history.span(state)
    start = max(progress.next_change, kept.first)
    if not scan.config.alerts.rules_for("tag_spread"):
        progress.next_change = kept.end
        return {}
    rows = state[history.CHANGES].scan(start=number_key(start))
    changes = [change for _, change in islice(rows, MAX_PER_SCAN)]
    if not changes or changes[0].time_ms > scan.settled_ms:
        return {}
    progress.next_change = start + len(changes)
    scan.has_more |= len(changes) == MAX_PER_SCAN
    by_target: dict[Dataset, _Links] = defaultdict(lambda: _Links({}, set()))
    for change in changes:
        added, removed = by_target[change.target]
        for delta in change.edges:
            removed |= {(delta.source, link) for link in delta.links_removed} - added.keys()
            added |= {(delta.source, link): change.time_ms for link in delta.links_added}
    return by_target


def _arrival(scan: Scan, target: Dataset, changed: _Links) -> _Arrival | None:
    new = changed.added
    claim = scan.graph.latest_claim(target) if scan.graph.shows(target) else None
    if claim is None or (claim.run_info.time_us or 0) // 1000 < scan.news_since_ms:
        return None
    tags_at = cache(partial(_tags_at, scan))
    columns: dict[str, set[str]] = defaultdict(set)
    old = [Node(each, link.source) for each, link in changed.removed if link.kind == "direct"]
    time_ms = 0
    for edge in scan.graph.edges_into(target):
        for link in edge.columns:
            source = Node(edge.source, link.source)
            if link.kind != "direct" or edge.source == target:
                continue
            if (edge.source, link) not in new:
                old.append(source)
            elif tags := tags_at(source):
                shares = (each for each in scan.graph.edge_jobs(edge) if link in each.links)
                ran_ms = max((each.last_run_ms or 0 for each in shares), default=0)
                for tag in tags if ran_ms >= scan.news_since_ms else ():
                    columns[tag].add(link.target)
                    time_ms = max(time_ms, ran_ms)
    if not columns:
        return None
    had = {tag for source in old for tag in tags_at(source)}
    fresh = {tag: names for tag, names in columns.items() if tag not in had}
    return _Arrival(time_ms, max(new.values()), target, fresh) if fresh else None


def _tags_at(scan: Scan, column: Node) -> set[str]:
    """The tags of a column and its sources. A whole dataset's counts only if a rule names it."""
    named = [tag for rule in scan.config.alerts.rules_for("tag_spread") for tag in rule.tags]
    limit = scan.config.limits.traversal_nodes
    trace = traverse(scan.graph, column, "upstream", limit, rules=_DIRECT)
    state = scan.graph.state()
    found = set()
    for node in trace.depths:
        for tag in tags_of(state, scan.config, node.dataset) if node.column else ():
            is_named = not tag.column and any(is_tag(each, tag.name) for each in named)
            if is_named or (tag.column and columns_overlap(tag.column, node.column or "")):
                found.add(tag.name)
    return found
