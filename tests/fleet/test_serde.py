from itertools import chain, zip_longest

import pytest

from streamproc.fleet.serde import BatchDeserializer, pack
from streamproc.model.records import Record
from streamproc.state.rocks import Database
from streamproc.state.store import StateError
from streamproc.state.tables import State


@pytest.fixture
def database(tmp_path):
    with Database(tmp_path) as database:
        yield database


def receive(database, messages):
    """One batch, with a new deserializer: what must outlast a batch is in the state."""
    records = [Record("jobs", 0, 0, None, key, value, h) for key, value, h, _ in messages]
    state = State(database.lane("lane"))
    result = BatchDeserializer(bytes).unpack(records, state)
    database.write({"lane": state.changes()})
    return result


def test_small_messages_share_a_few_records(database):
    messages = [b"%0100d" % n for n in range(20_000)]
    packed = list(pack(messages, "a"))
    assert len(packed) == 3
    assert receive(database, packed) == (messages, [])


@pytest.mark.parametrize("batch_size", [1, 3, 100])
def test_chunks_of_two_senders_interleave_and_straddle_batches(database, batch_size):
    sent = {
        sender: [sender, sender * 2_000_000, sender * 2, sender * 1_000_000, sender * 3]
        for sender in (b"a", b"b")
    }
    streams = [pack(messages, sender.decode()) for sender, messages in sent.items()]
    log = list(chain.from_iterable(zip_longest(*streams)))
    assert max(len(value) for _, value, _, _ in log) <= 900_000

    received = []
    for start in range(0, len(log), batch_size):
        received += receive(database, log[start : start + batch_size])[0]
    assert {sender: [m for m in received if m[:1] == sender] for sender in sent} == sent
    assert database.lane_names() == []


def test_a_foreign_record_is_a_dead_letter_and_the_rest_goes_on(database):
    foreign = [(None, b"{}", (), None), (None, b"\xc1", [("sp-format", b"1")], None)]
    messages, dead_letters = receive(database, [*foreign, *pack([b"good"], "a")])
    assert messages == [b"good"]
    assert [each.record.value for each in dead_letters] == [b"{}", b"\xc1"]


def test_a_newer_format_is_refused_and_not_skipped(database):
    with pytest.raises(StateError, match=r"format 99.*upgrade"):
        receive(database, [(None, b"", [("sp-format", b"99")], None)])
