"""The loop that empties one rule's outbox."""

import logging

from msgspec import json

from streamproc.alerts.alert import Alert
from streamproc.alerts.outbox import MAX_AGE_MS, Outbox
from streamproc.alerts.webhook import post
from streamproc.config.alerts import AlertRule
from streamproc.sinks.clock import SYSTEM_CLOCK, Clock
from streamproc.sinks.errors import Refused, SinkError, Unavailable
from streamproc.stages.graph.alert_tables import QueuedAlert
from streamproc.state.writer import LaneWriter

log = logging.getLogger(__name__)

MAX_REFUSALS = 5
"""An alert whose body is refused this often is dropped, or it would hold up all later ones."""

_POLL_SECONDS = 0.25
_SLACK_PAUSE_SECONDS = 1  # Slack allows a webhook one message a second
_MAX_BACKOFF_SECONDS = 60


class Delivery:
    """Posts a rule's alerts in order, each at least once.

    An alert leaves the outbox in a commit after its request. So it is sent again, with the same id,
    if the process dies between the two, or if the webhook's answer does not arrive.
    """

    def __init__(self, rule: AlertRule, writer: LaneWriter, clock: Clock = SYSTEM_CLOCK) -> None:
        self._rule = rule
        self._writer = writer
        self._clock = clock
        self._failures = 0
        self._refusals = 0

    async def run(self) -> None:
        while True:
            await self._clock.sleep(await self.step())

    async def step(self) -> float:
        """Try the oldest alert, if there is one. Returns the seconds to wait before the next."""
        name = self._rule.name
        outbox = Outbox(self._writer.view(), name)
        queued = outbox.oldest()
        if queued is None:
            return _POLL_SECONDS
        if self._clock.now_ms() - queued.queued_ms > MAX_AGE_MS:
            return await self._drop(queued, "it was not accepted within a day")
        if self._refusals >= MAX_REFUSALS:
            return await self._drop(queued, "the webhook refuses it")
        try:
            await post(self._rule, json.decode(queued.json, type=Alert))
        except SinkError as error:
            return await self._back_off(error, outbox.progress.error)
        await self._writer.commit(lambda state: Outbox(state, name).record_sent(queued))
        log.info("Alert rule %s sent the alert %s.", name, queued.id)
        self._failures = self._refusals = 0
        return _SLACK_PAUSE_SECONDS if self._rule.format == "slack" else 0

    async def _drop(self, queued: QueuedAlert, reason: str) -> float:
        await self._writer.commit(lambda state: Outbox(state, self._rule.name).drop(queued, reason))
        self._failures = self._refusals = 0
        return 0

    async def _back_off(self, error: SinkError, last_error: str | None) -> float:
        name = self._rule.name
        if str(error) != last_error:
            log.warning("Alert rule %s cannot send, and tries again: %s", name, error)
            await self._writer.commit(lambda state: Outbox(state, name).record_error(str(error)))
        backoff = min(2.0 ** min(self._failures, 30), _MAX_BACKOFF_SECONDS)
        self._failures += 1
        self._refusals += isinstance(error, Refused)
        return max(backoff, error.retry_after_seconds if isinstance(error, Unavailable) else 0)
