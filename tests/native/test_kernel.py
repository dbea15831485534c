"""The kernel's parts against aiokafka's, and the choice between the two paths."""

import random
import shutil
import subprocess
import sys

import pytest
from aiokafka.partitioner import murmur2
from aiokafka.record.memory_records import MemoryRecords

from streamproc.kafka import fetch_budget
from streamproc.kafka.aiokafka_batches import EncodedMessages, _BuiltBatch
from streamproc.model.record_batches import RecordBatches, encode_body
from streamproc.model.records import Record
from streamproc.native import kernel
from tests.native.fuzz import fuzz_parser
from tests.native.streams import PlainStream, VeniceStream
from tests.support.both_paths import as_fetched
from tests.support.paths import CHECKOUT


def some_records(count):
    rng = random.Random(1)
    sizes = [0, 1, 63, 64, 8191, 8192]
    return [
        Record(
            "t",
            0,
            10 + 3 * n,
            5 - n * n + 10**6,
            rng.randbytes(n % 9),
            value,
            [("é", None)] * (n % 3),
        )
        for n in range(count)
        for value in [rng.choice([None, rng.randbytes(rng.choice(sizes))])]
    ]


def test_fetched_batches_are_a_sequence_of_their_records():
    records = some_records(30)
    assert [as_fetched(records)[n] for n in range(-30, 30)] == records * 2
    assert [*as_fetched(records)[4:9]] == records[4:9]
    with pytest.raises(IndexError):
        as_fetched(records)[30]


@pytest.mark.parametrize(("offset", "skipped"), [(10, 0), (11, 1), (16, 2), (99, 5)])
def test_a_fetch_can_begin_inside_a_batch(offset, skipped):
    records = some_records(5)
    rest = RecordBatches("t", 0, [as_fetched(records).batches[0].starting_at(offset)])
    assert (len(rest), [*rest]) == (5 - skipped, records[skipped:])


@pytest.mark.parametrize("gzip", [False, True])
def test_aiokafka_reads_the_batches_that_are_built(gzip):
    records, read = some_records(400), []
    messages = EncodedMessages([encode_body(r.key, r.value, r.headers) for r in records])
    for count, packed in messages.packed(100_000):
        assert len(packed) <= 100_000
        built = _BuiltBatch(count, packed, 7, transactional=True, gzip=gzip)
        batch = MemoryRecords(b"".join(built._build())).next_batch()
        assert batch.validate_crc() and batch.is_transactional and batch.next_offset == count
        read += [(r.timestamp, r.key, r.value, [*r.headers]) for r in batch]
    assert read == [(7, r.key, r.value, r.headers) for r in records]


def test_keys_go_where_kafkas_producers_put_them():
    keys = [each.key for each in some_records(200)]
    groups = kernel.split_by_key([encode_body(key, None, ()) for key in keys], 7)
    assert [[kernel.decode_body(body)[0] for body in group] for group in groups] == [
        [key for key in keys if (murmur2(key) & 0x7FFFFFFF) % 7 == number] for number in range(7)
    ]


@pytest.mark.parametrize("stream", [PlainStream, VeniceStream])
def test_a_damaged_batch_is_refused_or_read_as_aiokafka_reads_it(stream):
    outcomes = fuzz_parser(stream(1))
    assert outcomes["read"] and outcomes["refused"]


@pytest.mark.parametrize("count", [1, 8, 300])
def test_readers_that_are_behind_share_one_budget(count, monkeypatch):
    monkeypatch.setattr(fetch_budget, "_behind", set())
    for reader in range(count):
        fetch_budget.set_behind(reader, True)
    assert sum(map(fetch_budget.share_of, range(count))) <= fetch_budget.BUDGET_BYTES
    for reader in range(1, count):
        fetch_budget.set_behind(reader, False)
    assert fetch_budget.share_of(0) == fetch_budget.MAX_SHARE_BYTES


@pytest.mark.usefixtures("compiled_kernel")
def test_a_kernel_that_is_older_than_its_source_is_not_used(tmp_path):
    folder = shutil.copytree(CHECKOUT / "streamproc" / "native", tmp_path / "streamproc" / "native")
    (folder.parent / "__init__.py").touch()
    command = [sys.executable, "-c", "from streamproc import native; print(native.describe())"]
    assert b"with the compiled kernel" in subprocess.check_output(command, cwd=tmp_path)
    with (folder / "source" / "plain.py").open("a") as file:
        file.write("\n")
    assert b"has changed since it was compiled" in subprocess.check_output(command, cwd=tmp_path)
