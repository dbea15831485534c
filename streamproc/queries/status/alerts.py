"""How the alert rules are doing."""

from msgspec import Struct

from streamproc.config.settings import Config
from streamproc.queries.graph.base import GraphQuery
from streamproc.queries.graph.view import GraphView
from streamproc.stages.graph.alert_tables import RULE_PROGRESS, SCAN_PROGRESS
from streamproc.state.keys import text_parts
from streamproc.state.tables import State


class AlertRuleStatus(Struct):
    """One rule's alerts. `error` is why its last request failed, if it did."""

    name: str
    queued: int
    sent: int
    dropped: int
    error: str | None


class AlertsStatus(Struct):
    """All input from before `caught_up_ms` was scanned for alerts. `waiting_for` holds that up."""

    caught_up_ms: int
    waiting_for: str | None
    rules: list[AlertRuleStatus]


def alerts_status(state: State) -> AlertsStatus | None:
    """None if no alert rule has run on this state."""
    scan = state[SCAN_PROGRESS].get(b"")
    rules = [
        AlertRuleStatus(text_parts(key)[0], row.end - row.first, row.sent, row.dropped, row.error)
        for key, row in state[RULE_PROGRESS].scan()
    ]
    return AlertsStatus(scan.caught_up_ms, scan.waiting_for, rules) if scan and rules else None


class AlertsQuery(GraphQuery[AlertsStatus | None], frozen=True):
    """The status of the alert rules alone."""

    follows_scope = False

    def read(self, graph: GraphView, config: Config) -> AlertsStatus | None:
        return alerts_status(graph.state())
