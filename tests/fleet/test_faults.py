"""What goes wrong around a worker is named, with its remedy, and nothing is lost in silence."""

import base64
import json
import os
import signal
import subprocess

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.producer import message_accumulator, producer
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy

from streamproc.config.kafka import Kafka
from streamproc.kafka import reader as reading
from streamproc.kafka.errors import KafkaFailure, TopicError
from streamproc.kafka.reader import open_reader
from streamproc.kafka.resume import starting_offset
from streamproc.state.offsets import LanePosition
from tests.support.fleet_events import edge_event, event, position


async def resume(fleet, at, **settings):
    kafka = Kafka(brokers=fleet.address, **settings)
    async with open_reader(kafka, at.topic, 0) as reader:
        reader.seek(await starting_offset(kafka, "lane", at, reader))
        return reader.here()


async def delete_before(fleet, topic, offset):
    async with fleet.admin() as admin:
        await admin.delete_records({TopicPartition(topic, 0): RecordsToDelete(offset)})


@pytest.fixture(params=[False, True], ids=["records", "whole batches"])
async def reader(request, fleet, monkeypatch):
    """It has read both records of its topic."""
    monkeypatch.setattr(reading, "_FINGERPRINT_SECONDS", 0)
    topic = await fleet.create(fleet.topic("source"))
    await fleet.produce(topic, [b"a", b"b"])
    async with open_reader(
        Kafka(brokers=fleet.address), topic, 0, forwards=request.param
    ) as reader:
        reader.seek(0)
        assert len(await reader.read_toward(2)) == 2
        yield reader


async def test_a_reader_tells_unanswered_fetches_from_a_quiet_topic(reader, monkeypatch):
    monkeypatch.setattr(reading, "_UNANSWERED_SECONDS", 4)
    for _ in range(5):
        assert not await reader.read(1)
    reader._consumer._fetcher._fetch_task.cancel()  # as an error that aiokafka does not expect does
    with pytest.raises(KafkaFailure, match=r"no fetch of .*:0 was answered within 4 s"):
        for _ in range(10):
            await reader.read(1)


async def test_a_reader_that_has_nothing_to_read_closes_cleanly(fleet):
    topic = await fleet.create(fleet.topic("source"))
    async with open_reader(Kafka(brokers=fleet.address), topic, 0) as reader:
        reader.seek(0)
        assert not await reader.fetch_toward(0)


@pytest.mark.parametrize(
    ("count", "cause"), [(1, "ends at 1"), (2, "holds other records"), (5, "holds other records")]
)
async def test_a_recreated_topic_is_noticed_at_any_length(fleet, reader, count, cause):
    at = reader.here()
    assert await resume(fleet, at) == at
    await fleet.delete(at.topic)
    await fleet.create(at.topic)
    await fleet.produce(at.topic, [b"b"] * count)  # only the timestamp differs
    if count != at.offset:
        with pytest.raises(KafkaFailure):
            await reader.read_toward(3)
    with pytest.raises(TopicError, match=f"{cause}.* was recreated.*on_lost_input"):
        await resume(fleet, at)
    assert await resume(fleet, at, on_lost_input="continue") == LanePosition(at.topic, 0)


async def test_retention_matters_only_once_it_overtakes_a_reader(fleet, reader):
    await delete_before(fleet, reader.topic, 2)
    await fleet.produce(reader.topic, [b"c"])
    assert [record.value for record in await reader.read_toward(3)] == [b"c"]
    await fleet.produce(reader.topic, [b"d", b"e"])
    await delete_before(fleet, reader.topic, 4)
    with pytest.raises(KafkaFailure, match=f"no longer has the offset {reader.topic}:0:3"):
        await reader.read_toward(5)
    with pytest.raises(TopicError, match="retention has deleted records that were not read"):
        await resume(fleet, reader.here())


async def test_a_source_that_is_deleted_and_refilled_under_a_running_worker(fleet):
    source = await fleet.create(fleet.topic("source"))
    fleet.configure({"topic": source})
    events = [edge_event(word) for word in "abcde"]
    await fleet.produce(source, events[:1])
    worker = fleet.start_worker()
    await fleet.wait_for(fleet.graph)
    await fleet.delete(source)
    await fleet.wait_for(lambda: f'waits for partition 0 of "{source}"' in worker.log)
    assert f'"{source}", which does not exist. Create it' in worker.log

    worker.process.send_signal(signal.SIGSTOP)  # so that it never sees the topic short
    await fleet.create(source)
    await fleet.produce(source, events[1:])
    worker.process.send_signal(signal.SIGCONT)
    assert worker.exit_code() == 1
    assert "so the topic was recreated. To go on from its first record" in worker.log
    assert "Traceback" not in worker.log

    fleet.configure({"topic": source}, on_lost_input="continue", partitions=3)
    worker = fleet.start_worker()
    await fleet.wait_for_graph(fleet.embedded_graph(events))
    assert "kafka.partitions is 3, but the jobs stage keeps the 2" in worker.log


class Latin1(str):
    def encode(self, encoding):
        return super().encode("latin-1")


async def test_a_header_name_that_is_not_utf_8_and_an_upstream_that_restarted(fleet, monkeypatch):
    view, out = await fleet.create(fleet.topic("view")), fleet.topic("out")
    fleet.configure({"topic": view, "payload": "records", "records_topic": out})
    # The compiled builder would not call `encode`.
    for module in (producer, message_accumulator):
        monkeypatch.setattr(module, "DefaultRecordBatchBuilder", _DefaultRecordBatchBuilderPy)
    good = {"value": b"good" * 100, "headers": [("café", b"1")]}
    bad = {"value": b"bad", "headers": [(Latin1("café"), b"1")]}
    for codec in (None, "gzip"):
        await fleet.produce(view, [good, bad, good], compression_type=codec, linger_ms=20)
    restart = [
        {"value": b"%d" % ms, "headers": [*position(0, offset), ("sp-upstream-time", b"%d" % ms)]}
        for offset, ms in ((900, 1_700_000_000_000), (0, 1_700_090_000_000))
    ]
    await fleet.produce(view, restart)

    worker = fleet.start_worker()
    forwarded = await fleet.read_at_least(out, 6)
    assert forwarded[:4] == [(None, good["value"], {})] * 4
    assert [value for _, value, _ in forwarded[4:]] == [record["value"] for record in restart]
    letters = [json.loads(record.value) for record in await fleet.read(fleet.dead_letters)]
    assert [letter["offset"] for letter in letters] == [1, 4]
    for letter in letters:
        assert base64.b64decode(letter["value"]) == b"bad"
        assert list(letter["headers"]) == ["caf\\xe9"]
        assert "not UTF-8" in letter["error"]
    worker.stop()
    assert "upstream seems to have been recreated" in worker.log
    assert "sets a new sp-upstream-epoch" in worker.log


def small_disk(folder):
    """A command prefix: a tmpfs that only its process sees, or else a limit on a file's size."""
    folder.mkdir()
    script = 'mount -t tmpfs -o size=1m none "$0" && exec "$@"'
    mounting = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
    if subprocess.run(["env", *mounting, "true"], capture_output=True).returncode == 0:
        return mounting
    return ["sh", "-c", 'ulimit -f 1024 && exec "$@"', "sh"]


async def test_a_full_disk_stops_it_and_loses_nothing(fleet):
    events = [
        event(f"job{n}", ["raw.t"], f"mart.t{n}", [os.urandom(40).hex() for _ in range(200)])
        for n in range(60)
    ]
    await fleet.create(fleet.intake)
    await fleet.produce(fleet.intake, events)
    worker = fleet.start_worker("small", wrapper=small_disk(fleet.folder / "small"))
    assert worker.exit_code() == 1
    assert f"cannot write the state in {worker.state}: there is no room on its disk" in worker.log
    assert "Free some space" in worker.log
    assert "Traceback" not in worker.log
    fleet.start_worker("large")
    await fleet.wait_for_graph(fleet.embedded_graph(events))
