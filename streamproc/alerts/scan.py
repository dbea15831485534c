"""One search for new alerts: what it reads, what counts as news, and what it will commit."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import json

from streamproc.alerts.alert import MAX_LISTED, Alert
from streamproc.alerts.outbox import MAX_AGE_MS, Outbox
from streamproc.config.alerts import AlertRule
from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.model.times import format_time
from streamproc.queries.graph.trace import Node, Trace
from streamproc.queries.graph.traversal import LinkRules, traverse
from streamproc.queries.graph.view import GraphView
from streamproc.queries.responses import DatasetJson
from streamproc.stages.graph.alert_tables import (
    REPORTED,
    REPORTED_BY_EXPIRY,
    QueuedAlert,
    ScanProgress,
)
from streamproc.stages.graph.labels import owners_of
from streamproc.state.tables import State

MAX_PER_SCAN = 1_000
"""How many changes of each kind one scan reads. The next scan then follows at once."""


class Scan:
    """Reads a snapshot of the graph lane off the event loop, and collects one commit's changes."""

    def __init__(
        self, graph: GraphView, config: Config, progress: ScanProgress, now_ms: int
    ) -> None:
        self.graph = graph
        self.config = config
        self.progress = progress
        self.now_ms = now_ms
        self.has_more = False
        self.changes: list[Callable[[State], None]] = []
        self._reported: set[bytes] = set()
        self.settled_ms = now_ms - config.alerts.group_wait.ms
        """What was first seen by then has waited long enough for the events that go with it."""
        self.news_since_ms = news_since(config, progress, now_ms)

    def rules(self, time_ms: int, seen_ms: int) -> list[AlertRule]:
        """The rules for which something is news: it happened, or arrived, after they began."""

        def is_news(rule: AlertRule) -> bool:
            row = Outbox(self.graph.state(), rule.name).progress
            return time_ms >= row.since_ms or seen_ms > (row.baseline_ms or seen_ms)

        return list(filter(is_news, self.config.alerts.rules))

    def downstream(self, roots: Sequence[Node], rules: LinkRules | None = None) -> Trace:
        limit = self.config.limits.traversal_nodes
        return traverse(
            self.graph, roots[0], "downstream", limit, None, rules or LinkRules(), roots[1:]
        )

    def id_of(self, *parts: object) -> str:
        return digest_of((self.config.name, *parts)).hex()

    def alert(self, trace: Trace, time_ms: int, **fields: Any) -> Alert:
        """An alert on the trace's root. `fields` are those that depend on its kind."""
        root, *reach = datasets_in(trace)
        alert = Alert(
            deployment=self.config.name,
            time=format_time(time_ms),
            dataset=DatasetJson.of(root),
            owners=owners_of(self.graph.state(), self.config, root),
            reach=[DatasetJson.of(each) for each in reach[:MAX_LISTED]],
            reach_count=len(reach),
            **fields,
        )
        longest = max(len(reach), len(alert.causes), len(alert.columns))
        alert.truncated |= trace.truncated or longest > MAX_LISTED
        alert.causes, alert.columns = alert.causes[:MAX_LISTED], alert.columns[:MAX_LISTED]
        return alert

    def send(self, alert: Alert, rules: Iterable[AlertRule]) -> None:
        queued = QueuedAlert(alert.id, self.now_ms, json.encode(alert))
        names = [rule.name for rule in rules]

        def add(state: State) -> None:
            for name in names:
                Outbox(state, name).add(queued)

        self.changes.append(add)

    def was_reported(self, *fact: object) -> bool:
        key = digest_of(fact)
        return key in self._reported or self.graph.state()[REPORTED].get(key) is not None

    def mark_reported(self, *fact: object, for_ms: int) -> None:
        key, until_ms = digest_of(fact), self.now_ms + for_ms

        def store(state: State) -> None:
            state[REPORTED].put(key, until_ms)
            REPORTED_BY_EXPIRY.add(state, until_ms, key, key)

        self._reported.add(key)
        self.changes.append(store)


def news_since(config: Config, progress: ScanProgress, now_ms: int) -> int:
    """The event time before which all is history. It waits while input cannot be read."""
    read_until_ms = max(progress.caught_up_ms, now_ms - MAX_AGE_MS)
    return read_until_ms - config.alerts.max_delay.ms - config.alerts.group_wait.ms


def datasets_in(trace: Trace) -> list[Dataset]:
    """The root's first."""
    return list(dict.fromkeys(node.dataset for node in trace.depths))
