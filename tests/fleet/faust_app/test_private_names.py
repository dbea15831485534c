"""Each private or undocumented name of Faust and aiokafka that the fleet relies on."""

import inspect
import re
from importlib import import_module
from operator import attrgetter
from types import FunctionType

import pytest

from streamproc.fleet.faust_app import internals, tables
from streamproc.kafka import aiokafka_batches, aiokafka_fetches, aiokafka_internals

DRIVER = "faust.transport.drivers.aiokafka"
COORDINATOR = "aiokafka.consumer.group_coordinator"

# A module, something in it, and what that one's source must still say.
RELIED_ON = [
    (DRIVER, "AIOKafkaConsumerThread._create_consumer", "self._create_worker_consumer(transport)"),
    (DRIVER, "AIOKafkaConsumerThread.on_start", "self._consumer = self._create_consumer("),
    (DRIVER, "AIOKafkaConsumerThread._ensure_consumer", "return self._consumer"),
    (DRIVER, "AIOKafkaConsumerThread.call_thread", "async def call_thread("),
    (DRIVER, "Consumer.__init__", "self._thread = self._new_consumer_thread()"),
    (DRIVER, "Transport", "Consumer = Consumer"),
    ("faust.app.base", "BootStrategy", "self.enable_kafka_producer"),
    ("faust.app.base", "App.on_first_start", "self._create_directories()"),
    ("faust.web.base", "Web.init_server", "def init_server(self)"),
    ("faust.app.base", "App.on_rebalance_end", "self.rebalancing = False"),
    ("faust.app.base", "App._on_partitions_assigned", "self.tables.on_rebalance"),
    ("faust.stores", "STORES.__class__", "self.aliases"),
    ("aiokafka.client", "AIOKafkaClient._metadata_update", " = MetadataRequest("),
    ("aiokafka.admin", "AIOKafkaAdminClient._send_request", "async def _send_request("),
    ("aiokafka", "AIOKafkaConsumer.start", "self._coordinator = GroupCoordinator("),
    (COORDINATOR, "GroupCoordinator.__init__", "self._coordination_task = "),
    (COORDINATOR, "GroupCoordinator.request_rejoin", "def request_rejoin(self)"),
    (COORDINATOR, "GroupCoordinator._heartbeat_routine", "success = await self._do_heartbeat()"),
    ("aiokafka", "AIOKafkaProducer.stop", "self._sender.sender_task"),
    ("aiokafka.client", "AIOKafkaClient.ready", "await self._get_conn(node_id"),
    ("aiokafka.client", "AIOKafkaClient.close", "self._sync_task.cancel()"),
    ("aiokafka.client", "AIOKafkaClient.close", "self._conns.values()"),
    ("aiokafka.conn", "AIOKafkaConnection._read", "self._handle_frame(resp)"),
    ("aiokafka.conn", "AIOKafkaConnection._handle_frame", "request, fut = self._requests[0]"),
    ("asyncio", "StreamReader.feed_data", "self._buffer.extend(data)"),
    ("aiokafka.consumer.fetcher", "Fetcher.close", "self._fetch_task.cancel()"),
    ("aiokafka.consumer.fetcher", "Fetcher._proc_fetch_request", "MemoryRecords(part_data[-1])"),
    ("aiokafka.consumer.fetcher", "PartitionRecords", "self._contains_abort_marker(next_batch)"),
    ("aiokafka.consumer.fetcher", "PartitionRecords", "records.next_batch()"),
    ("aiokafka.consumer.fetcher", "PartitionRecords", "self._consumer_record(tp, record)"),
    ("aiokafka.consumer.fetcher", "PartitionRecords", "if self._value_deserializer:"),
    ("aiokafka.consumer.fetcher", "PartitionRecords", "_iterator = self._unpack_records()"),
    ("aiokafka.consumer.fetcher", "PartitionRecords", "return next(self._records_iterator)"),
    ("aiokafka.consumer.fetcher", "PartitionRecords", "self._records = records"),
    ("aiokafka.consumer.fetcher", "PartitionRecords", "not next_batch.validate_crc()"),
    ("aiokafka.consumer.fetcher", "PartitionRecords", "if record.offset < self.next_fetch_offset"),
    ("aiokafka.consumer.fetcher", "Fetcher", "position, self._max_partition_fetch_bytes)"),
    ("aiokafka.conn", "AIOKafkaConnection.send", "request.prepare(self._versions)"),
    ("aiokafka.conn", "AIOKafkaConnection.send", "correlation_id = self._next_correlation_id()"),
    ("aiokafka.conn", "AIOKafkaConnection.send", "(correlation_id, request_struct, fut)"),
    ("aiokafka.conn", "AIOKafkaConnection.send", "wait_for(fut, self._request_timeout)"),
    ("aiokafka", "AIOKafkaConsumer.start", "self._fetcher = Fetcher("),
    ("aiokafka", "AIOKafkaConsumer.__init__", "self._value_deserializer = value_deserializer"),
    ("aiokafka", "AIOKafkaProducer.__init__", "self._txn_manager = TransactionManager("),
    ("aiokafka.producer.message_accumulator", "MessageBatch", "_builder._set_producer_state("),
    ("aiokafka.producer.message_accumulator", "MessageBatch", "return self._builder._build()"),
    ("aiokafka.producer.message_accumulator", "BatchBuilder.append", "self._builder.append("),
    ("aiokafka.producer.message_accumulator", "BatchBuilder", "return self._relative_offset"),
    ("aiokafka.producer.message_accumulator", "MessageAccumulator", "self._compression_type,"),
    ("aiokafka", "AIOKafkaProducer.create_batch", "self._message_accumulator.create_builder("),
    ("aiokafka.producer.sender", "SendProduceReqHandler.do", "self._client.send(node_id, request)"),
    ("aiokafka.record.default_records", "_DefaultRecordBatchPy", "buffer = self._buffer"),
    ("aiokafka.record.default_records", "_DefaultRecordBatchPy", 'h_key_len].decode("utf-8")'),
]

SUBCLASSES = {
    internals.App: [],
    internals._Thread: ["poll"],
    internals._Consumer: [],
    tables.LaneTables: ["_end_rebalance", "_apply_roles"],
}
"""With the methods that are ours alone. Every other overrides one of Faust's."""


@pytest.mark.parametrize(("module", "name", "text"), RELIED_ON)
def test_a_name_is_still_used_as_we_expect(module, name, text):
    source = inspect.getsource(attrgetter(name)(import_module(module)))
    assert text in source, f"{module}.{name} no longer says `{text}`"


@pytest.mark.parametrize(("ours", "added"), SUBCLASSES.items())
def test_an_override_still_overrides(ours, added):
    for name, method in vars(ours).items():
        if isinstance(method, FunctionType) and name not in (*added, "__init__", "__annotate__"):
            theirs = getattr(ours.__base__, name, None)
            assert theirs, f"Faust's {ours.__base__.__name__} no longer has {name}"
            assert inspect.iscoroutinefunction(theirs) == inspect.iscoroutinefunction(method), name
            assert [*inspect.signature(theirs).parameters] == [
                *inspect.signature(method).parameters
            ], f"Faust's {ours.__base__.__name__}.{name} takes other arguments"


@pytest.mark.parametrize(
    "module", [internals, aiokafka_batches, aiokafka_fetches, aiokafka_internals]
)
def test_no_private_attribute_is_missing_from_the_list(module):
    source = inspect.getsource(module)
    used = {*re.findall(r"\.(_[a-z]\w*)", source)} - {*re.findall(r"self\.(_\w+) = ", source)}
    listed = {*re.findall(r"\w+", str(RELIED_ON))}
    assert used
    assert used <= listed
