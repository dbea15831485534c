"""Which targets a sink must look at: those that changed, or all of them. It does no I/O."""

from itertools import islice
from typing import Any, Literal

from streamproc.config.sinks import SinkSettings
from streamproc.model.datasets import Dataset
from streamproc.sinks.delivery import tables
from streamproc.sinks.delivery.state import SinkState
from streamproc.sinks.delivery.tables import Sent, Sweep, Todo
from streamproc.stages.graph import history
from streamproc.stages.graph.edges import TARGET_JOBS
from streamproc.state.keys import number_key, text_parts
from streamproc.state.tables import Table

SinkCommand = Literal["confirm", "repair", "withdraw", "resume"]

QUEUED_PER_COMMIT = 2_000
_MINUTE_MS = 60_000
_HOUR_MS = 3_600_000
_SWEPT: dict[str, Table[Any]] = {"graph": TARGET_JOBS, "sent": tables.SENT, "held": tables.HELD}
_ORPHAN = "(catalog)"
"""The namespace of the target under which an item of ours is kept that we did not remember."""


def gather(
    book: SinkState, settings: SinkSettings, deployment: str, now_ms: int, until: int
) -> bool:
    """Does a bounded part of what is due, up to a place in the history. False if nothing was."""
    progress, span = book.progress, history.span(book.state)
    if progress.cursor is None or not span.first <= progress.cursor <= span.end:
        progress.cursor, progress.repaired_ms = span.end, progress.repaired_ms or now_ms
        _sweep_all(book)
    elif (progress.settings, progress.deployment) != (settings.digest(), deployment):
        progress.deployment = deployment
        progress.settings, progress.type = settings.digest(), settings.type
        _sweep_all(book)
    elif progress.sweep:
        _go_on(book, progress.sweep, now_ms)
    elif progress.cursor < until:
        changes = book.state[history.CHANGES].scan(start=number_key(progress.cursor))
        for _, change in islice(changes, QUEUED_PER_COMMIT):
            progress.cursor += 1
            if settings.takes(change.target) and not progress.withdrawn:
                book.queue(Todo(change.target))
    elif due := list(islice(book.due_revisits(now_ms), QUEUED_PER_COMMIT)):
        for target in due:
            book.revisit(target, None)
            book.queue(Todo(target, retry=True))
    elif _is_repair_due(book, settings, now_ms):
        obey(book, "repair", now_ms)
    else:
        return _judge_removals(book, settings, now_ms)
    return True


def obey(book: SinkState, order: SinkCommand, now_ms: int) -> None:
    progress = book.progress
    if order == "confirm":
        progress.removals, progress.holds_orphans = [], False
        _release(book)
    elif order == "repair":
        progress.repaired_ms, progress.seek_orphans = now_ms, True
        _sweep_all(book, verify=True)
    else:
        progress.withdrawn = progress.seek_orphans = order == "withdraw"
        progress.holds_orphans = False
        _sweep_all(book)


def adopt_orphans(book: SinkState, items: list[str]) -> None:
    """Those that no target has are removed like any other, once that is confirmed."""
    for item in items:
        if book.owner_of(item) is None:
            target = Dataset(_ORPHAN, item)
            book.note_sent(target, {item: Sent(None, (target,))})
            book.queue(Todo(target))
            book.progress.holds_orphans = not book.progress.withdrawn


def _is_repair_due(book: SinkState, settings: SinkSettings, now_ms: int) -> bool:
    every, progress = settings.repair_every, book.progress
    is_idle = not (progress.pending or progress.withdrawn or progress.seek_orphans)
    is_idle &= progress.braked or not progress.held_edges
    return bool(every and is_idle and now_ms - progress.repaired_ms >= every.ms)


def _sweep_all(book: SinkState, verify: bool = False) -> None:
    sweep = book.progress.sweep or Sweep([])
    releasing: list[Literal["held"]] = ["held"] if "held" in sweep.tables else []
    book.progress.sweep = Sweep([*releasing, "graph", "sent"], verify or sweep.verify)


def _release(book: SinkState) -> None:
    sweep = book.progress.sweep or Sweep([])
    book.progress.sweep, book.progress.braked = Sweep(["held", *sweep.tables], sweep.verify), False


def _go_on(book: SinkState, sweep: Sweep, now_ms: int) -> None:
    table = _SWEPT[sweep.tables[0]]
    prefix = b"" if table is TARGET_JOBS else book.prefix
    keys = list(islice(book.state.keys(table, prefix, sweep.start), QUEUED_PER_COMMIT + 1))
    for key in keys[:QUEUED_PER_COMMIT]:
        if table is not tables.HELD:
            target = Dataset(*text_parts(key[len(prefix) :]))
            book.queue(Todo(target, verify=sweep.verify, retry=True))
        elif todo := book.state[tables.HELD].get(key):
            book.hold(todo, 0, now_ms)
            book.queue(todo)
    if len(keys) > QUEUED_PER_COMMIT:
        sweep.start = keys[-1]
    else:
        book.progress.sweep = Sweep(sweep.tables[1:], sweep.verify) if sweep.tables[1:] else None


def _judge_removals(book: SinkState, settings: SinkSettings, now_ms: int) -> bool:
    """Removals wait until the queue is empty, so that a mass of them is seen whole."""
    progress = book.progress
    if not progress.held_edges or progress.braked:
        return False
    if progress.pending and now_ms - progress.held_since_ms < _MINUTE_MS:
        return False
    recent = {minute: count for minute, count in progress.removals if minute > now_ms - _HOUR_MS}
    if progress.holds_orphans or sum(recent.values()) + progress.held_edges > settings.max_removals:
        progress.braked = True
    else:
        minute = now_ms - now_ms % _MINUTE_MS
        recent[minute] = recent.get(minute, 0) + progress.held_edges
        progress.removals = list(recent.items())
        _release(book)
    return True
