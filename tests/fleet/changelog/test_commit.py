"""The commit protocol by itself, with no Faust."""

import asyncio

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaError
from msgspec.structs import replace

from streamproc.config.kafka import Kafka
from streamproc.fleet.changelog.commit import ChangelogWriter, acquire
from streamproc.fleet.changelog.restore import FORMAT_KEY, Changelog, run_standby
from streamproc.kafka.aiokafka_fetches import _stock_contains_abort_marker
from streamproc.kafka.errors import KafkaFailure
from streamproc.kafka.writer import Writer
from streamproc.runtime.lane_status import LaneStatus
from streamproc.state.offsets import LanePosition
from streamproc.state.rocks import Database
from streamproc.state.store import FORMAT_VERSION, StateError


@pytest.fixture
async def changelog(fleet):
    return Changelog(await fleet.create(fleet.topic("changelog")), 0, 86_400_000, "lane")


@pytest.fixture
def own(fleet, changelog):
    """Acquire the lane with the state directory "a" or "b"."""
    with Database(fleet.folder / "a") as a, Database(fleet.folder / "b") as b:
        kafka, folders = Kafka(brokers=fleet.address), {"a": a, "b": b}
        yield lambda folder, log=changelog: acquire(kafka, log, folders[folder])


def rows(owner):
    return dict(owner.store.scan(b"a", b"z"))


def output(topic, value):
    return {(topic, 0): [(None, value, (), None)]}


async def test_the_next_owner_has_the_state_and_the_last_can_commit_nothing(fleet, own):
    out = await fleet.create(fleet.topic("out"))
    async with own("a") as first:
        await first.commit({b"k": b"1", b"gone": b"1"}, output(out, b"1"), LanePosition("in", 1))
        await first.commit({b"gone": None}, {}, LanePosition("in", 2))
        async with own("b") as second:
            assert (rows(second), second.position) == ({b"k": b"1"}, LanePosition("in", 2))
            with pytest.raises(KafkaFailure):
                await first.commit({b"k": b"stale"}, output(out, b"stale"), LanePosition("in", 9))
            assert rows(first) == {b"k": b"1"}
            await second.commit({b"k": b"2"}, output(out, b"2"), LanePosition("in", 3))
    async with own("a") as third:
        assert (rows(third), third.position) == ({b"k": b"2"}, LanePosition("in", 3))
    assert [record.value for record in await fleet.read(out)] == [b"1", b"2"]


async def test_nothing_is_committed_when_the_broker_refuses_a_part(fleet, own):
    out = await fleet.create(fleet.topic("out"))
    small = await fleet.create(fleet.topic("small"), 1, {"max.message.bytes": "1000"})
    async with own("a") as owner:
        with pytest.raises(KafkaFailure, match="message size too large"):
            messages = output(out, b"lost") | output(small, b"x" * 2000)
            await owner.commit({b"k": b"1"}, messages, LanePosition("in", 1))
    async with own("a") as owner:
        assert (rows(owner), owner.position) == ({}, None)
        await owner.commit({}, output(out, b"kept"), LanePosition("in", 1))
    assert [record.value for record in await fleet.read(out)] == [b"kept"]


async def test_local_state_from_another_changelog_is_not_trusted(fleet, changelog, own):
    other = replace(changelog, topic=await fleet.create(fleet.topic("other")))
    async with own("a") as owner:
        await owner.commit({b"old": b"1"}, {}, LanePosition("in", 1))
    async with own("b", other) as owner:  # longer, so that the local offset is plausible
        for offset in (1, 2):
            await owner.commit({b"new%d" % offset: b"1"}, {}, LanePosition("in", offset))
    async with own("a", other) as owner:
        assert rows(owner) == {b"new1": b"1", b"new2": b"1"}


async def test_local_state_is_restored_afresh_only_if_it_may_have_missed_deletes(
    changelog, own, caplog
):
    forgetful = replace(changelog, tombstone_ms=0)
    async with own("a") as owner:
        await owner.commit({b"k": b"1"}, {}, LanePosition("in", 1))
    await asyncio.sleep(0.002)  # past the millisecond of the commit
    async with own("a", forgetful):
        assert "restored afresh" not in caplog.text  # old, but not behind
    async with own("b") as owner:
        await owner.commit({b"k": None}, {}, LanePosition("in", 2))
    async with own("a", forgetful) as owner:
        assert "older than the deletes" in caplog.text
        assert (rows(owner), owner.position) == ({}, LanePosition("in", 2))


class Crash(Exception):
    pass


async def count_to(owner, out, last):
    """A stage that adds each input to a sum, and writes the sum."""
    for number in range(owner.position.offset if owner.position else 0, last):
        total = b"%d" % (int(owner.store.get(b"sum") or 0) + 10**number)
        await owner.commit({b"sum": total}, output(out, total), LanePosition("in", number + 1))


def crash_at(step, patch):
    begin, commit = AIOKafkaProducer.begin_transaction, AIOKafkaProducer.commit_transaction
    write = Writer.write

    def crash(*_):
        raise Crash

    def after(call):
        async def crashing(*arguments):
            await call(*arguments)
            raise Crash

        return crashing

    def only(word):
        return lambda self, box: write(self, {at: box[at] for at in box if at[0].endswith(word)})

    patch.setattr(
        *{
            "begun": (AIOKafkaProducer, "begin_transaction", after(begin)),
            "output sent": (Writer, "write", after(only("out"))),
            "rows sent": (Writer, "write", after(only("changelog"))),
            "all sent": (AIOKafkaProducer, "commit_transaction", crash),
            "committed": (AIOKafkaProducer, "commit_transaction", after(commit)),
            "not stored": (Database, "write", crash),
            "stored": (ChangelogWriter, "commit", after(ChangelogWriter.commit)),
        }[step]
    )


@pytest.mark.parametrize(
    ("step", "happened"),
    [
        *((step, False) for step in ("begun", "output sent", "rows sent", "all sent")),
        *((step, True) for step in ("committed", "not stored", "stored")),
    ],
)
async def test_a_crash_after_any_step_of_a_commit_loses_and_repeats_nothing(
    fleet, own, monkeypatch, step, happened
):
    out = await fleet.create(fleet.topic("out"))
    async with own("a") as owner:
        await count_to(owner, out, 1)
        with monkeypatch.context() as patch, pytest.raises(Crash):
            crash_at(step, patch)
            await count_to(owner, out, 2)
    for folder in "ba":  # a new one, and the one that was kept
        async with own(folder) as owner:
            assert rows(owner) == {b"sum": b"11" if happened else b"1"}
            assert owner.position.offset == 1 + happened
    async with own("a") as owner:
        await count_to(owner, out, 3)
    assert [record.value for record in await fleet.read(out)] == [b"1", b"11", b"111"]


async def test_a_restore_shows_its_progress_and_goes_on_after_a_crash(
    fleet, changelog, own, monkeypatch, caplog
):
    caplog.set_level("INFO", "streamproc")
    state = {b"k%05d" % n: b"v" for n in range(25_000)}
    async with own("a") as owner:
        await owner.commit(state, {}, LanePosition("in", 1))
    write = Database.write

    def write_and_crash(*arguments):
        write(*arguments)
        raise Crash

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Database, "write", write_and_crash)
        async with own("b"):
            pass
    async with own("b") as owner:
        assert rows(owner) == state
        assert owner.status.restore_done == owner.status.restore_total == 15_004
    assert "restores: 10,000 of 15,004 offsets" in caplog.text
    assert "restored 15,003 records" in caplog.text


async def test_an_owner_that_is_paused_in_a_transaction_wakes_to_commit_nothing(
    fleet, own, monkeypatch
):
    out = await fleet.create(fleet.topic("out"))
    commit, paused, woken = AIOKafkaProducer.commit_transaction, asyncio.Event(), asyncio.Event()

    async def pause_once(producer):
        if not paused.is_set():
            paused.set()
            await woken.wait()
        await commit(producer)

    monkeypatch.setattr(AIOKafkaProducer, "commit_transaction", pause_once)
    async with own("a") as sleeper:
        stale = asyncio.create_task(count_to(sleeper, out, 1))
        await paused.wait()
        async with own("b") as owner:  # its changelog holds aborted records and nothing else
            assert (rows(owner), owner.position) == ({}, None)
            await count_to(owner, out, 1)
            woken.set()
            with pytest.raises(KafkaFailure):
                await stale
            with pytest.raises(KafkaFailure):
                await sleeper.publish(fleet.name, {(out, 0): 7}, None)
            await count_to(owner, out, 2)
        assert rows(sleeper) == {}
    assert [record.value for record in await fleet.read(out)] == [b"1", b"11"]


async def test_a_changelog_that_compaction_left_an_empty_control_batch_in_is_restored(
    fleet, changelog, own, monkeypatch
):
    settings = {
        "cleanup.policy": "compact",
        "segment.ms": "1",
        "delete.retention.ms": "1",
        "min.cleanable.dirty.ratio": "0",
    }
    topic = await fleet.create(fleet.topic("compacted-changelog"), 1, settings)
    log = replace(changelog, topic=topic, tombstone_ms=1)
    async with own("a", log) as owner:
        await owner.commit({b"k": b"1", b"gone": b"1"}, {}, LanePosition("in", 1))
    async with own("b", log) as owner:
        await owner.commit({b"k": b"2", b"gone": None}, {}, LanePosition("in", 2))
        with monkeypatch.context() as patch, pytest.raises(Crash):
            crash_at("all sent", patch)
            await owner.commit({b"k": b"aborted"}, {}, LanePosition("in", 3))
    async with own("b", log):  # which fences the open transaction
        pass

    async def stock_aiokafka_is_stuck():
        await fleet.produce(topic, [{"key": b"~", "value": b"starts a segment"}])
        with monkeypatch.context() as stock:
            stock.setattr(PartitionRecords, "_contains_abort_marker", _stock_contains_abort_marker)
            try:
                await fleet.read(topic)
            except KafkaError as error:
                return "Control batch did not contain any records" in str(error)

    await fleet.wait_for(stock_aiokafka_is_stuck)
    assert b"gone" not in [record.key for record in await fleet.read(topic)]
    with Database(fleet.folder / "wiped") as wiped:
        for acquiring in (
            own("a", log),  # it has missed a delete of which no trace is left
            own("b", log),
            acquire(Kafka(brokers=fleet.address), log, wiped),
        ):
            async with acquiring as owner:
                assert (rows(owner), owner.position) == ({b"k": b"2"}, LanePosition("in", 2))


async def test_a_standby_follows_what_is_committed_and_fences_nobody(
    fleet, changelog, own, monkeypatch
):
    kafka, status = Kafka(brokers=fleet.address), LaneStatus("standby")
    with Database(fleet.folder / "standby") as database:
        copy = database.lane(changelog.lane)
        async with own("a") as owner:
            standby = asyncio.create_task(run_standby(kafka, changelog, database, status))
            await fleet.wait_for(lambda: status.restored)
            await owner.commit({b"k": b"1", b"gone": b"1"}, {}, LanePosition("in", 1))
            await fleet.wait_for(lambda: copy.get(b"gone"))
            with monkeypatch.context() as patch, pytest.raises(Crash):
                crash_at("all sent", patch)
                await owner.commit({b"aborted": b"1"}, {}, LanePosition("in", 2))
        async with own("a") as owner:
            await owner.commit({b"gone": None}, {}, LanePosition("in", 2))
        await fleet.wait_for(lambda: not copy.get(b"gone"))
        status.moved_at -= 1000
        await fleet.wait_for(lambda: not status.delay_cause(changelog.lane))
        standby.cancel()
        await asyncio.wait([standby])
        async with acquire(kafka, changelog, database) as owner:
            assert (rows(owner), owner.position) == ({b"k": b"1"}, LanePosition("in", 2))
            assert owner.status.restore_total <= 1  # the last marker, at most


async def test_an_older_changelog_gets_this_format_once_and_before_any_row(fleet, changelog, own):
    async with own("a") as older:
        await older.commit({FORMAT_KEY: b"2"}, {}, LanePosition("in", 1))
    written = len(await fleet.read(changelog.topic))
    async with own("b") as owner:
        for offset in (2, 3):
            await owner.commit({b"k": b"1"}, {}, LanePosition("in", offset))
    first, *rest = (await fleet.read(changelog.topic))[written:]
    assert (first.key, first.value) == (FORMAT_KEY, b"%d" % FORMAT_VERSION)
    assert FORMAT_KEY not in [record.key for record in rest]


async def test_a_changelog_of_a_newer_format_is_refused_each_time(own):
    async with own("a") as owner:
        await owner.commit({FORMAT_KEY: b"99"}, {}, LanePosition("in", 1))
    for _ in range(2):
        with pytest.raises(StateError, match=r"format 99.*upgrade streamproc"):
            async with own("b"):
                pass
