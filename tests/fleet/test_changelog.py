"""The commit protocol by itself, with no Faust."""

import asyncio

import pytest
from aiokafka.consumer.fetcher import PartitionRecords
from msgspec.structs import replace

from streamproc.config.kafka import Kafka
from streamproc.fleet.changelog import take_over
from streamproc.fleet.restoring import Changelog
from streamproc.kafka.clients import KafkaFailure
from streamproc.state.positions import Position
from streamproc.state.rocks import Database


@pytest.fixture
async def changelog(fleet):
    return Changelog(await fleet.create(fleet.topic("changelog")), 0, 86_400_000, "lane")


@pytest.fixture
def own(fleet, changelog):
    """Take the lane over with the folder "a" or "b"."""
    with Database(fleet.folder / "a") as a, Database(fleet.folder / "b") as b:
        kafka, folders = Kafka(brokers=fleet.address), {"a": a, "b": b}
        yield lambda folder, log=changelog: take_over(kafka, log, folders[folder])


def rows(owner):
    return dict(owner.store.scan(b"a", b"z"))


def output(topic, value):
    return {(topic, 0): [(None, value, (), None)]}


async def test_the_next_owner_has_the_state_and_the_last_can_commit_nothing(fleet, own):
    out = await fleet.create(fleet.topic("out"))
    async with own("a") as first:
        await first.commit({b"k": b"1", b"gone": b"1"}, output(out, b"1"), Position("in", 1))
        await first.commit({b"gone": None}, {}, Position("in", 2))
        async with own("b") as second:
            assert (rows(second), second.position) == ({b"k": b"1"}, Position("in", 2))
            with pytest.raises(KafkaFailure):
                await first.commit({b"k": b"stale"}, output(out, b"stale"), Position("in", 9))
            assert rows(first) == {b"k": b"1"}
            await second.commit({b"k": b"2"}, output(out, b"2"), Position("in", 3))
    async with own("a") as third:
        assert (rows(third), third.position) == ({b"k": b"2"}, Position("in", 3))
    assert [record.value for record in await fleet.read(out)] == [b"1", b"2"]


async def test_nothing_is_committed_when_the_broker_refuses_a_part(fleet, own):
    out = await fleet.create(fleet.topic("out"))
    small = await fleet.create(fleet.topic("small"), 1, {"max.message.bytes": "1000"})
    async with own("a") as owner:
        with pytest.raises(KafkaFailure, match="MessageSizeTooLarge"):
            outbox = output(out, b"lost") | output(small, b"x" * 2000)
            await owner.commit({b"k": b"1"}, outbox, Position("in", 1))
    async with own("a") as owner:
        assert (rows(owner), owner.position) == ({}, None)
        await owner.commit({}, output(out, b"kept"), Position("in", 1))
    assert [record.value for record in await fleet.read(out)] == [b"kept"]


async def test_a_folder_from_another_changelog_is_not_trusted(fleet, changelog, own):
    other = replace(changelog, topic=await fleet.create(fleet.topic("other")))
    async with own("a") as owner:
        await owner.commit({b"old": b"1"}, {}, Position("in", 1))
    async with own("b", other) as owner:  # longer, so that the folder's offset is plausible
        for offset in (1, 2):
            await owner.commit({b"new%d" % offset: b"1"}, {}, Position("in", offset))
    async with own("a", other) as owner:
        assert rows(owner) == {b"new1": b"1", b"new2": b"1"}


async def test_a_folder_is_restored_afresh_only_if_it_may_have_missed_deletes(
    changelog, own, caplog
):
    forgetful = replace(changelog, tombstone_ms=0)
    async with own("a") as owner:
        await owner.commit({b"k": b"1"}, {}, Position("in", 1))
    await asyncio.sleep(0.002)  # past the millisecond of the commit
    async with own("a", forgetful):
        assert "restored afresh" not in caplog.text  # old, but not behind
    async with own("b") as owner:
        await owner.commit({b"k": None}, {}, Position("in", 2))
    async with own("a", forgetful) as owner:
        assert "older than the deletes" in caplog.text
        assert (rows(owner), owner.position) == ({}, Position("in", 2))


def test_an_empty_control_batch_is_no_abort_marker():
    assert PartitionRecords._contains_abort_marker(None, iter(())) is False
