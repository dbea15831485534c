"""Every private or undocumented name of Faust that we rely on.

Faust's consumer stays the group's member, on its own thread, so heartbeats go on while a stage
holds the event loop. It subscribes to the changelogs, whose partitions are the lanes, and
fetches nothing: each lane reads for itself.
"""

import logging
from collections.abc import Callable
from typing import Any, cast

import faust
from aiokafka import AIOKafkaConsumer
from aiokafka.errors import KafkaError
from faust.app import base
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ChannelT
from mode import Service
from mode.utils.queues import FlowControlEvent, ThrowableQueue

from streamproc.kafka.clients import KafkaFailure

FAUST_LOG = logging.getLogger("faust.subclasses")
"""A subclass of a service would log its chatter under our module's name, and at our level."""


class App(faust.App):
    logger = FAUST_LOG

    class BootStrategy(base.BootStrategy):
        enable_kafka_producer = False  # it could not join a lane's transaction

    def __init__(
        self,
        name: str,
        new_member: Callable[[], AIOKafkaConsumer],
        fail: Callable[[BaseException], None],
        **settings: Any,
    ) -> None:
        super().__init__(name, **settings)
        self.new_member = new_member
        self.fail = fail
        self.transport = _Transport(self.conf.broker_consumer, self)

    def FlowControlQueue(
        self, maxsize: int | None = None, *, clear_on_resume: bool = False
    ) -> ThrowableQueue[Any]:
        """Faust empties the agents' queues at a rebalance, but our lanes run on through one."""
        return ThrowableQueue(
            maxsize or 0, flow_control=FlowControlEvent(initially_suspended=False)
        )

    async def on_first_start(self) -> None:
        """Faust would make folders for stores of its own."""
        self.web.init_server()


async def hand_over(channel: ChannelT[Any], value: Any) -> None:
    """`send` would wrap the value in an event, and a stream skips those around a rebalance."""
    await channel.put(value)


class _Thread(driver.AIOKafkaConsumerThread):
    logger = FAUST_LOG

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        return cast(App, self.app).new_member()

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        member = self._ensure_consumer()
        for partition in member.assignment():
            member.seek(partition, 0)  # or it would ask the broker where to start
            member.pause(partition)
        await super().on_partitions_assigned(assigned, generation_id)

    async def poll(self) -> None:
        if self._consumer and self._consumer.subscription():
            await self.call_thread(self._consumer.getmany)

    def close(self) -> None:
        """Called for a rebalance during shutdown. Faust's own keeps the member from leaving."""


class _Consumer(driver.Consumer):
    logger = FAUST_LOG

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    @Service.task
    async def _stay_in_group(self) -> None:
        """aiokafka leaves a group that it is not polled for, and reports errors only to a poll."""
        app = cast(App, self.app)
        try:
            while not self.should_stop:
                await self.sleep(1)
                if not app.should_stop:
                    await cast(_Thread, self._thread).poll()
        except KafkaError as error:
            app.fail(
                KafkaFailure(
                    f'this worker cannot be in the group "{app.conf.id}" ({error}); check '
                    "kafka.session_timeout against the broker's limits, and this client's rights"
                )
            )

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would report every partition as stalled, since it sees no fetch and no ack."""


class _Transport(driver.Transport):
    Consumer = _Consumer
