"""Filling a sink's queue with the targets that may differ from what was sent. It does no I/O."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from streamproc.config.settings import Config
from streamproc.config.sinks import SinkSettings
from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.sinks.catalog import Catalog
from streamproc.sinks.delivery.deletion_limit import DeletionLimit
from streamproc.sinks.delivery.details import details_of, details_target, rules_digest
from streamproc.sinks.delivery.lifecycle import Mode, apply_command, mode_of
from streamproc.sinks.delivery.state import SinkState
from streamproc.stages.graph import history, sink_tables
from streamproc.stages.graph.edges import TARGET_JOBS
from streamproc.stages.graph.sink_tables import PendingTarget, SentItem, Sweep, SweptTable
from streamproc.stages.graph.tables import NODES
from streamproc.state.keys import number_key, text_parts
from streamproc.state.tables import Table

MAX_QUEUED_PER_COMMIT = 2_000

_SWEPT_TABLES: dict[SweptTable, Table[Any]] = {
    "graph": TARGET_JOBS,
    "nodes": NODES,
    "sent": sink_tables.SENT,
    "held": sink_tables.HELD,
}
_ORPHAN_NAMESPACE = "(catalog)"


def fill_queue(
    sink: SinkState, catalog: Catalog[Any], config: Config, *, now_ms: int, history_end: int
) -> bool:
    """Do one commit's worth of the first chore that is due. Returns False if none was.

    Changes from `history_end` onwards are left for a later call.
    """
    settings, limit = catalog.settings, DeletionLimit(sink)
    return (
        _recover_position(sink, now_ms)
        or _adopt_settings(sink, settings, catalog.deployment)
        or _adopt_details(sink, catalog, config)
        or _continue_sweep(sink, config, now_ms)
        or _queue_changes(sink, catalog, config, history_end)
        or _queue_revisits(sink, now_ms)
        or _start_scheduled_repair(sink, settings, now_ms)
        or limit.review(settings.max_removals, now_ms)
    )


def queue_orphans(sink: SinkState, item_keys: Iterable[str]) -> None:
    """Queue the removal of those items that no target has.

    Each is recorded as sent for a made-up target. That target has no lineage, so an ordinary
    round removes the item, and the deletion limit counts it as one edge.
    """
    for item_key in item_keys:
        if sink.target_of(item_key) is None:
            target = Dataset(_ORPHAN_NAMESPACE, item_key)
            sink.update_sent(target, {item_key: SentItem(None, sources=(target,))})
            sink.enqueue(PendingTarget(target))
            DeletionLimit(sink).expect_orphans()


def _recover_position(sink: SinkState, now_ms: int) -> bool:
    """A sink that is new, or whose position the history no longer has, checks every target."""
    progress = sink.progress
    span = history.span(sink.lane)
    first = max(span.first, span.rewritten_end)
    if progress.cursor is not None and first <= progress.cursor <= span.end:
        return False
    progress.cursor = span.end
    progress.repaired_ms = progress.repaired_ms or now_ms
    sink.start_full_sweep()
    return True


def _adopt_settings(sink: SinkState, settings: SinkSettings, deployment: str) -> bool:
    """Other settings can give any target other items, so every target is checked."""
    progress = sink.progress
    digest = settings.digest()
    adopted = (progress.settings_digest, progress.deployment, progress.destination)
    if adopted == (digest, deployment, settings.destination):
        return False
    # The old items cannot simply be removed: the old credentials are gone, and both addresses
    # may be those of one catalog.
    if progress.items and progress.destination:
        progress.left_behind[progress.destination] = progress.items
    progress.left_behind.pop(settings.destination, None)
    progress.destination = settings.destination
    progress.type = settings.type
    progress.settings_digest = digest
    progress.deployment = deployment
    sink.start_full_sweep()
    return True


def _adopt_details(sink: SinkState, catalog: Catalog[Any], config: Config) -> bool:
    """After an upgrade or a change of owners' patterns, details are checked, and no lineage."""
    digest = rules_digest(config) if catalog.wants_details else b""
    if digest == sink.progress.details_digest:
        return False
    sink.progress.details_digest = digest
    if digest:
        sink.start_details_sweep()
    return True


def _continue_sweep(sink: SinkState, config: Config, now_ms: int) -> bool:
    sweep = sink.progress.sweep
    if sweep is None:
        return False
    table_name, *later_tables = sweep.tables
    prefix = b"" if table_name in ("graph", "nodes") else sink.prefix
    remaining = sink.lane.keys(_SWEPT_TABLES[table_name], prefix, sweep.start)
    keys = list(islice(remaining, MAX_QUEUED_PER_COMMIT + 1))
    for key in keys[:MAX_QUEUED_PER_COMMIT]:
        if table_name == "nodes":
            node = Dataset(*text_parts(key)[1:])
            target = details_target(node)
            if sink.has_items(target) or sink.seen(target) or details_of(sink.lane, node, config):
                sink.enqueue(PendingTarget(target, verify=sweep.verify, retry=True))
        elif table_name != "held":
            target = Dataset(*text_parts(key[len(prefix) :]))
            sink.enqueue(PendingTarget(target, verify=sweep.verify, retry=True))
        elif released := sink.lane[sink_tables.HELD].get(key):
            DeletionLimit(sink).set_held(released, 0, now_ms)
            sink.enqueue(released)
    if len(keys) > MAX_QUEUED_PER_COMMIT:
        sweep.start = keys[-1]
    else:
        sink.progress.sweep = Sweep(later_tables, sweep.verify) if later_tables else None
    return True


def _queue_changes(
    sink: SinkState, catalog: Catalog[Any], config: Config, history_end: int
) -> bool:
    progress = sink.progress
    if progress.cursor is None or progress.cursor >= history_end:
        return False
    changes = sink.lane[history.CHANGES].scan(start=number_key(progress.cursor))
    came_or_went: set[Dataset] = set()
    for _, change in islice(changes, MAX_QUEUED_PER_COMMIT):
        progress.cursor += 1
        if progress.withdrawn:
            continue
        if catalog.settings.takes(change.target):
            sink.enqueue(PendingTarget(change.target, jobs=change.jobs))
        if catalog.wants_namesakes or catalog.wants_details:
            came_or_went |= sink.namesakes.came_or_went(change)
    if catalog.wants_namesakes:
        _queue_renamed(sink, catalog, came_or_went)
    if catalog.wants_details:
        _queue_details(sink, catalog, config, sorted(came_or_went))
    return True


def queue_marked(sink: SinkState, catalog: Catalog[Any], config: Config) -> None:
    """Queue one commit's worth of the details that the graph stage marked."""
    rows = sink.lane[sink_tables.DETAILS_MARKED]
    marked = list(islice(rows.scan(sink.prefix), MAX_QUEUED_PER_COMMIT))
    for key, _ in marked:
        rows.delete(key)
    _queue_details(sink, catalog, config, (node for _, node in marked))


def _queue_details(
    sink: SinkState, catalog: Catalog[Any], config: Config, nodes: Iterable[Dataset]
) -> None:
    for node in filter(catalog.settings.takes, nodes):
        target, details = details_target(node), details_of(sink.lane, node, config)
        if sink.seen(target) != (digest_of(details) if details else None):
            sink.enqueue(PendingTarget(target))


def _queue_renamed(sink: SinkState, catalog: Catalog[Any], came_or_went: set[Dataset]) -> None:
    """Queue the targets that name a dataset whose name in the catalog depends on these nodes.

    If that is too much for one commit, every target is checked instead.
    """
    room = MAX_QUEUED_PER_COMMIT
    for node in came_or_went:
        for other in sink.namesakes.of(node):
            targets = []
            if catalog.among({other: [node]}).name_of(other) != catalog.name_of(other):
                targets = list(islice(sink.namesakes.targets_with(other), room))
                if sink.has_items(details_target(other)):
                    targets.append(details_target(other))
            room -= len(targets) or 1
            if room <= 0:
                sink.start_full_sweep()
                return
            for target in targets:
                sink.enqueue(PendingTarget(target))


def _queue_revisits(sink: SinkState, now_ms: int) -> bool:
    due = list(islice(sink.due_revisits(now_ms), MAX_QUEUED_PER_COMMIT))
    for target in due:
        sink.cancel_revisit(target)
        sink.enqueue(PendingTarget(target, retry=True))
    return bool(due)


def _start_scheduled_repair(sink: SinkState, settings: SinkSettings, now_ms: int) -> bool:
    """A repair that `repair_every` asks for waits until the sink has nothing else to do."""
    progress = sink.progress
    if not settings.repair_every or now_ms - progress.repaired_ms < settings.repair_every.ms:
        return False
    if progress.pending or mode_of(progress) is not Mode.ACTIVE or DeletionLimit(sink).is_counting:
        return False
    apply_command(sink, "repair", now_ms)
    return True
