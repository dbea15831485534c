"""A connection that hears nothing is dropped, and one that is only slow or held is kept."""

import asyncio
import time
from contextlib import suppress

import pytest
from aiokafka.errors import KafkaConnectionError, RequestTimedOutError
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.structs import BrokerMetadata

from streamproc import aio
from streamproc.config.kafka import Kafka
from streamproc.kafka import aiokafka_connections, silent_brokers
from streamproc.kafka.admin import open_admin
from streamproc.kafka.clients import kafka_call
from streamproc.kafka.connection import Connector
from streamproc.kafka.errors import KafkaFailure, KafkaTimeout
from streamproc.kafka.reader import open_reader
from streamproc.kafka.writer import open_writer
from tests.support.broker import free_port


class Relay:
    """Passes connections to the broker, and its answers back while `is_open` is set."""

    def __init__(self, broker_port):
        self._broker_port = broker_port
        self.is_open = asyncio.Event()
        self.is_open.set()
        self.pause_per_byte = 0
        self.accepted = 0
        self.tasks = []

    async def accept(self, reader, writer):
        self.accepted += 1
        is_open = self.is_open
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", self._broker_port)
        self.tasks += [
            asyncio.create_task(self._copy(reader, to_broker)),
            asyncio.create_task(self._copy(from_broker, writer, is_open)),
        ]

    async def dial(self):
        return await Connector(None, None).dial("127.0.0.1", self.port, {}, first=True)

    async def _copy(self, reader, writer, is_open=None):
        try:
            while data := await reader.read(65536):
                if is_open:
                    await is_open.wait()
                while is_open and self.pause_per_byte and data:
                    writer.write(data[:1])
                    data = data[1:]
                    await asyncio.sleep(self.pause_per_byte)
                writer.write(data)
        finally:
            writer.close()


@pytest.fixture
async def relay(broker, monkeypatch):
    monkeypatch.setattr(aiokafka_connections, "_CHECK_SECONDS", 0.25)
    monkeypatch.setattr(aiokafka_connections, "_SILENT_SECONDS", 2)
    monkeypatch.setattr(aiokafka_connections, "_NEW_SILENT_SECONDS", 1000)  # only a probe ends it
    relay = Relay(broker.port)
    async with await asyncio.start_server(relay.accept, "127.0.0.1", 0) as server:
        relay.port = server.sockets[0].getsockname()[1]
        yield relay
    for task in relay.tasks:
        task.cancel()
    silent_brokers.silence_of.cache_clear()


async def test_one_silent_connection_warns_the_others_until_the_broker_answers(relay):
    asking, idle = await relay.dial(), await relay.dial()
    relay.is_open.clear()
    with pytest.raises(RequestTimedOutError, match=f"127.0.0.1:{relay.port} is silent"):
        await asking.send(MetadataRequest([]))
    assert not asking.connected()
    assert not idle.connected()

    refusals = await asyncio.gather(*(relay.dial() for _ in range(5)), return_exceptions=True)
    assert {type(refusal) for refusal in refusals} == {TimeoutError}
    assert relay.accepted == 3  # one probe for all

    relay.is_open.set()
    connection = None
    while connection is None:
        with suppress(TimeoutError):
            connection = await relay.dial()
    assert (await connection.send(MetadataRequest([]))).brokers
    connection.close()


async def test_a_new_connection_waits_for_a_slow_broker_that_answers_a_probe(relay, fleet):
    connection = await relay.dial()
    relay.is_open.clear()
    reply = asyncio.ensure_future(connection.send(MetadataRequest([])))
    held, relay.is_open = relay.is_open, asyncio.Event()
    await fleet.wait_for(lambda: relay.accepted == 2)
    relay.is_open.set()
    await fleet.wait_for(lambda: not silent_brokers.silence_of("127.0.0.1", relay.port).lasts)
    held.set()
    assert (await reply).brokers
    connection.close()


async def test_a_slow_answer_and_a_pause_of_this_process_are_no_silence(relay):
    connection = await relay.dial()
    relay.pause_per_byte = 0.05  # over 3 s for the answer
    assert (await connection.send(MetadataRequest([]))).brokers
    relay.pause_per_byte = 0
    reply = connection.send(MetadataRequest([]))
    time.sleep(2.5)
    assert (await reply).brokers
    connection.close()


async def test_a_fetch_may_be_held_for_as_long_as_it_asked(relay, fleet):
    topic = await fleet.create(fleet.topic("quiet"))
    await fleet.read(topic)  # so that the partition has a leader
    connection = await relay.dial()
    reply = await connection.send(FetchRequest(3000, 1, 1000, 1, [(topic, [(0, 0, 1000)])]))
    assert reply.topics[0][1][0][1] == 0  # no error
    connection.close()


async def test_an_admin_is_answered_while_one_broker_is_down(fleet):
    async with open_admin(Kafka(brokers=fleet.address)) as admin:
        cluster = admin._client._client.cluster
        cluster.update_metadata = lambda _: None
        cluster._brokers[2] = BrokerMetadata(2, "127.0.0.1", free_port(), None)
        for _ in range(12):
            assert await admin.broker_count() == 1


async def test_a_deadline_holds_against_code_that_ignores_a_cancellation(monkeypatch):
    monkeypatch.setattr(aio, "_RECANCEL_SECONDS", 0.01)
    with pytest.raises(KafkaTimeout):
        async with kafka_call(0.01):
            with suppress(asyncio.CancelledError):
                await asyncio.Future()
            await asyncio.Future()
    assert asyncio.current_task().cancelling() == 0


async def test_only_the_callers_own_cancellation_passes_through():
    async def call(future):
        async with kafka_call():
            await future

    foreign = asyncio.Future()
    foreign.cancel()
    with pytest.raises(KafkaFailure):
        await call(foreign)
    task = asyncio.create_task(call(asyncio.Future()))
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


def refuse_requests(network):
    """Returns an event that is set at each refusal."""
    refused = asyncio.Event()

    async def send(*_, **__):
        refused.set()
        raise KafkaConnectionError

    network.send = send
    return refused


async def test_closing_a_reader_between_two_failed_fetches_does_not_cancel_its_lane(fleet):
    topic = await fleet.create(fleet.topic("source"))

    async def lane():
        async with open_reader(Kafka(brokers=fleet.address), topic, 0) as reader:
            await reader.span()
            reader.seek(0)
            refused = refuse_requests(reader._consumer._client)
            await reader.read(0)
            await refused.wait()
        return "closed"

    task = asyncio.create_task(lane())
    await asyncio.wait([task])
    assert not task.cancelled()
    assert task.result() == "closed"


async def test_a_writer_that_is_closed_with_unsent_messages_stops_trying(fleet):
    topic = await fleet.create(fleet.topic("out"))
    async with open_writer(Kafka(brokers=fleet.address)) as writer:
        await writer.write({(topic, 0): [(None, b"a", (), None)]})
        refused = refuse_requests(writer._producer.client)
        write = asyncio.create_task(writer.write({(topic, 0): [(None, b"b", (), None)]}))
        await refused.wait()
        write.cancel()
    await fleet.wait_for(writer._producer._sender.sender_task.done)
