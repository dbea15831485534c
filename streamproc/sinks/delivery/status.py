"""Summarizing how each sink is doing, from its committed rows."""

from itertools import islice

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.sinks.delivery.lifecycle import SinkPhase, phase_of
from streamproc.sinks.delivery.state import SinkState
from streamproc.stages.graph import history, sink_tables
from streamproc.stages.graph.sink_tables import RefusedTarget, SinkProgress
from streamproc.state.keys import text_parts
from streamproc.state.tables import State

_MAX_LISTED_REFUSALS = 20


class SinkStatus(Struct):
    """One sink's state, as the status commands and the metrics read it."""

    name: str
    type: str
    phase: SinkPhase
    backlog: int
    """The queued targets, plus the changes of the graph that the sink has not yet read.

    All its marked details count as one change.
    """
    progress: SinkProgress
    refusals: list[RefusedTarget]
    """The first few refused targets. `progress.refused` counts them all."""


def sink_statuses(lane: State, config: Config) -> list[SinkStatus]:
    """The status of each configured sink, and of each other one whose items remain in a catalog.

    With none configured, the command may only lack --config, so every stored sink is given as is.
    """
    stored = {text_parts(key)[0]: row for key, row in lane[sink_tables.PROGRESS].scan()}
    if not config.sinks:
        return [_status(lane, name, row.type) for name, row in stored.items()]
    types = {sink.name: sink.settings.type for sink in config.sinks}
    removed = [
        SinkStatus(name, row.type, SinkPhase.NOT_CONFIGURED, 0, row, [])
        for name, row in stored.items()
        if name not in types and row.items
    ]
    return [_status(lane, name, sink_type) for name, sink_type in types.items()] + removed


def _status(lane: State, name: str, sink_type: str) -> SinkStatus:
    sink = SinkState(lane, name)
    unread_changes = max(0, history.span(lane).end - (sink.progress.cursor or 0))
    backlog = sink.progress.pending + unread_changes + sink.has_marks()
    refusals = islice(lane[sink_tables.REFUSED].scan(sink.prefix), _MAX_LISTED_REFUSALS)
    return SinkStatus(
        name=name,
        type=sink_type,
        phase=phase_of(sink, backlog),
        backlog=backlog,
        progress=sink.progress,
        refusals=[refusal for _, refusal in refusals],
    )
