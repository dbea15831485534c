"""Every private or undocumented name of Faust that we rely on.

Faust's consumer stays the group's member, on its own thread, so heartbeats go on while a stage
blocks the event loop. It subscribes to the changelogs, whose partitions are the lanes, and
fetches nothing: each lane reads for itself.
"""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, cast

import faust
from aiokafka import AIOKafkaConsumer, errors
from faust.app import base
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ChannelT
from faust.web.base import BlueprintManager
from mode import Service
from mode.utils.queues import FlowControlEvent, ThrowableQueue

from streamproc.fleet.group.assignor import LaneAssignor
from streamproc.kafka.aiokafka_internals import can_rejoin, rejoin, watch_heartbeats
from streamproc.kafka.clients import close_client, kafka_call
from streamproc.kafka.errors import KafkaFailure
from streamproc.runtime.waits import Wait

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_FATAL_GROUP_ERRORS = (
    errors.GroupAuthorizationFailedError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidGroupIdError,
    errors.InvalidSessionTimeoutError,
    errors.TopicAuthorizationFailedError,
)

FAUST_LOG = logging.getLogger("faust.subclasses")
"""For our subclasses of Faust's services, which would otherwise log at streamproc's level."""


class App(faust.App):
    """A Faust app that joins its group with our assignor, and has no producer."""

    logger = FAUST_LOG

    class BootStrategy(base.BootStrategy):
        enable_kafka_producer = False  # it could not join a lane's transaction

    def __init__(
        self,
        name: str,
        lane_assignor: LaneAssignor,
        new_member: Callable[[LaneAssignor], AIOKafkaConsumer],
        on_heartbeat: Callable[[], None],
        fail: Callable[[BaseException], None],
        **settings: Any,
    ) -> None:
        """`new_member` makes the group's consumer. `fail` gets errors that must end the worker."""
        super().__init__(name, **settings)
        self.lane_assignor = lane_assignor
        self.new_member = new_member
        self.on_heartbeat = on_heartbeat
        self.fail = fail
        self.transport = _Transport(self.conf.broker_consumer, self)

    def FlowControlQueue(
        self, maxsize: int | None = None, *, clear_on_resume: bool = False
    ) -> ThrowableQueue[Any]:
        """A queue that outlasts a rebalance, as our lanes do. Faust's own would be emptied."""
        return ThrowableQueue(
            maxsize or 0, flow_control=FlowControlEvent(initially_suspended=False)
        )

    async def on_first_start(self) -> None:
        """Set up only the web server. Faust would also make directories, and an index at `/`."""
        self.web.blueprints = BlueprintManager()
        self.web.init_server()


async def put_unwrapped(channel: ChannelT[Any], value: Any) -> None:
    """Give an agent a bare value.

    `send` would wrap the value in an event, and a stream skips those around a rebalance.
    """
    await channel.put(value)


class _Thread(driver.AIOKafkaConsumerThread):
    """The thread of the group's consumer, which sends heartbeats and fetches nothing."""

    logger = FAUST_LOG

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        app = cast(App, self.app)
        return app.new_member(app.lane_assignor)

    async def on_start(self) -> None:
        """Retry until the consumer starts. Faust would crash if the broker were down."""
        wait = Wait("This worker", logging.WARNING)
        while not self.app.should_stop:
            try:
                async with kafka_call():
                    await super().on_start()
                watch_heartbeats(self._ensure_consumer(), cast(App, self.app).on_heartbeat)
                wait.end()
                return
            except KafkaFailure as failure:
                wait.report("Kafka, to join its group", f" ({failure})")
                await close_client(self._ensure_consumer())
                await asyncio.sleep(_POLL_SECONDS)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        member = self._ensure_consumer()
        for partition in member.assignment():
            member.seek(partition, 0)  # or it would ask the broker where to start
            member.pause(partition)
        await super().on_partitions_assigned(assigned, generation_id)

    async def poll(self, *, should_rejoin: bool) -> errors.KafkaError | None:
        """Run `_poll` on this thread, once the consumer has subscribed."""
        if self._consumer and self._consumer.subscription():
            return await self.call_thread(_poll, self._consumer, should_rejoin)
        return None

    def close(self) -> None:
        """Do nothing at a rebalance during shutdown. Faust's own keeps the member from leaving."""


async def _poll(member: AIOKafkaConsumer, should_rejoin: bool) -> errors.KafkaError | None:
    """Poll once, and start a rebalance if asked. Return any error that rejoining cannot fix."""
    try:
        await member.getmany()
    except errors.KafkaError as error:
        if isinstance(error, _FATAL_GROUP_ERRORS) or not can_rejoin(member):
            return error
        # aiokafka gives up at some answers of a coordinator that is starting or moving.
        log.warning("This worker joins its group again, after: %s", error)
        should_rejoin = True
    if should_rejoin:
        rejoin(member)
    return None


class _Consumer(driver.Consumer):
    """Keeps the worker in its group, and starts the rebalance that promotes a warm-up replica."""

    logger = FAUST_LOG

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    @Service.task
    async def _stay_in_group(self) -> None:
        """Keep polling: aiokafka otherwise leaves the group, and reports errors only to a poll."""
        app = cast(App, self.app)
        while not self.should_stop:
            await self.sleep(_POLL_SECONDS)
            if app.should_stop:
                return
            wants_promotion = app.lane_assignor.is_ready_for_promotion()
            error = await cast(_Thread, self._thread).poll(should_rejoin=wants_promotion)
            if error:
                app.fail(
                    KafkaFailure(
                        f'this worker cannot be in the group "{app.conf.id}" ({error}); check '
                        "kafka.session_timeout against the broker's limits, and this client's "
                        "rights"
                    )
                )
                return

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Do nothing. Faust sees no fetch and no ack, so it would call every partition stalled."""


class _Transport(driver.Transport):
    Consumer = _Consumer
