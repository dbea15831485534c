"""How each sink is doing, from its committed rows."""

from itertools import islice
from typing import Any, Literal

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.model.edges import dataset_as_json
from streamproc.model.times import format_time
from streamproc.sinks.delivery import tables
from streamproc.sinks.delivery.state import SinkState
from streamproc.sinks.delivery.tables import Progress, Refusal
from streamproc.sinks.delivery.target import is_settled
from streamproc.stages.graph import history
from streamproc.state.keys import text_parts
from streamproc.state.tables import State

Phase = Literal[
    "not started",
    "paused",
    "retrying",
    "braked",
    "waiting for the graph",
    "delivering",
    "withdrawn",
    "up to date",
]
_REFUSALS_LISTED = 20


class SinkStatus(Struct):
    name: str
    type: str
    phase: Phase
    backlog: int
    """Targets that wait, and changes that are not yet among them."""
    progress: Progress
    refusals: list[Refusal]

    def as_json(self) -> dict[str, Any]:
        progress = self.progress
        return {
            "name": self.name,
            "type": self.type,
            "state": self.phase,
            "backlog": self.backlog,
            "items": progress.items,
            "writes": progress.writes,
            "held_removals": progress.held_edges if progress.braked else 0,
            "refused": progress.refused,
            "refusals": [
                {
                    "target": dataset_as_json(r.target),
                    "error": r.message,
                    "time": format_time(r.time_ms),
                }
                for r in self.refusals
            ],
            "last_delivered": format_time(progress.delivered_ms),
            "last_error": progress.error,
            "last_error_time": format_time(progress.error_ms),
        }


def sink_statuses(state: State, config: Config) -> list[SinkStatus]:
    """Of those that are configured or, where none is, of those that the state knows."""
    types = {sink.name: sink.settings.type for sink in config.sinks}
    types = types or {text_parts(key)[0]: row.type for key, row in state[tables.PROGRESS].scan()}
    return [_status(SinkState(state, name), name, kind) for name, kind in types.items()]


def _status(book: SinkState, name: str, kind: str) -> SinkStatus:
    progress, span = book.progress, history.span(book.state)
    backlog = progress.pending + max(0, span.end - (progress.cursor or 0))
    refusals = islice(book.state[tables.REFUSED].scan(book.prefix), _REFUSALS_LISTED)
    return SinkStatus(
        name, kind, _phase(book, backlog), backlog, progress, [r for _, r in refusals]
    )


def _phase(book: SinkState, backlog: int) -> Phase:
    progress = book.progress
    if progress.cursor is None:
        return "not started"
    if progress.trouble:
        return progress.trouble
    if (
        backlog
        or progress.sweep
        or progress.seek_orphans
        or (progress.held_edges and not progress.braked)
    ):
        return "delivering" if is_settled(book.state) else "waiting for the graph"
    if progress.braked:
        return "braked"
    return "withdrawn" if progress.withdrawn else "up to date"
