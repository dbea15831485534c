"""One rule's durable queue of alerts."""

import logging

from streamproc.model.times import DAY_MS
from streamproc.stages.graph.alert_tables import OUTBOX, RULE_PROGRESS, QueuedAlert, RuleProgress
from streamproc.state.keys import number_key, text_key
from streamproc.state.tables import State

log = logging.getLogger(__name__)

MAX_QUEUED = 1_000
MAX_AGE_MS = DAY_MS
"""How long an alert is retried, and how far back alerts go after an outage."""


class Outbox:
    """A rule's alerts in the order of their sending. When it is full, the oldest is dropped."""

    def __init__(self, state: State, rule_name: str) -> None:
        self._state = state
        self._name = rule_name
        self._key = text_key(rule_name)
        self.progress = state[RULE_PROGRESS].get(self._key) or RuleProgress(since_ms=0)

    def start(self, now_ms: int) -> None:
        self.progress.since_ms = now_ms
        self._save()

    def record_baseline(self, now_ms: int) -> None:
        if self.progress.baseline_ms is None:
            self.progress.baseline_ms = now_ms
            self._save()

    def oldest(self) -> QueuedAlert | None:
        return self._state[OUTBOX].get(self._key + number_key(self.progress.first))

    def add(self, alert: QueuedAlert) -> None:
        if self.progress.end - self.progress.first >= MAX_QUEUED and (oldest := self.oldest()):
            self.drop(oldest, "its outbox is full")
        self._state[OUTBOX].put(self._key + number_key(self.progress.end), alert)
        self.progress.end += 1
        self._save()

    def record_sent(self, alert: QueuedAlert) -> None:
        self.progress.sent += 1
        self.progress.error = None
        self._remove(alert)

    def record_error(self, error: str) -> None:
        self.progress.error = error
        self._save()

    def drop(self, alert: QueuedAlert, reason: str) -> None:
        if alert == self.oldest():
            log.warning("Alert rule %s drops the alert %s, as %s.", self._name, alert.id, reason)
            self.progress.dropped += 1
            self._remove(alert)

    def delete(self) -> None:
        while oldest := self.oldest():
            self.drop(oldest, "the rule is no longer configured")
        self._state[RULE_PROGRESS].delete(self._key)

    def _remove(self, alert: QueuedAlert) -> None:
        if alert == self.oldest():  # a full outbox may have dropped it during its request
            self._state[OUTBOX].delete(self._key + number_key(self.progress.first))
            self.progress.first += 1
        self._save()

    def _save(self) -> None:
        self._state[RULE_PROGRESS].put(self._key, self.progress)
