"""Runs an ingest batch with the kernel, beside the Python path, and requires the same of both."""

import struct
from collections import Counter
from itertools import pairwise

from aiokafka.record.default_records import DefaultRecordBatchBuilder
from more_itertools import chunked
from msgspec import msgpack
from msgspec.structs import asdict

from streamproc.model.record_batches import RecordBatch, RecordBatches
from streamproc.model.records import EscapedName

HEADER_BYTES = 61

TAKEN = Counter()
"""How many records the kernel has been given, and how many of them it forwarded itself."""


def encoded_batch(records, codec=0):
    """A record batch as a broker stores it, made by aiokafka and not by the kernel."""
    builder = DefaultRecordBatchBuilder(2, codec, 0, -1, -1, -1, 2**31 - 1)
    base = records[0].offset
    for each in records:
        builder.append(each.offset - base, each.timestamp, each.key, each.value, [*each.headers])
    data = builder.build()
    struct.pack_into(">q", data, 0, base)
    return bytes(data)


def as_fetched(records, per_batch=7):
    batches = []
    for some in chunked(records, per_batch):
        data = encoded_batch(some)
        time = some[0].timestamp
        # aiokafka writes the present for a record with no time, where Kafka has -1.
        fixed = -1 if time is None else None
        batch = RecordBatch(
            data, HEADER_BYTES, len(data), len(some), some[0].offset, time or 0, fixed
        )
        batches.append(batch)
    return RecordBatches(records[0].topic, records[0].partition, batches)


def could_be_one_fetch(records):
    places = {(each.topic, each.partition, each.timestamp is None) for each in records}
    return (
        len(places) == 1
        and min(records[0].partition, records[0].offset, *(r.timestamp or 0 for r in records)) >= 0
        and all(0 < after.offset - before.offset < 2**20 for before, after in pairwise(records))
        and not any(type(name) is EscapedName for each in records for name, _ in each.headers)
    )


def result_of(output, state):
    """All that a batch did, in a form to compare, less the rows that it wrote as they were."""
    fields = asdict(output) | {"forwarded": output.all_forwarded(), "alarms": sorted(output.alarms)}
    del fields["encoded"], fields["room_bytes"]
    rows = {key: row for key, row in state.changes().items() if state.store.get(key) != row}
    return msgpack.decode(msgpack.encode(fields)), rows


def require_same(python, kernel):
    """Each is an output and its state."""
    (output, rows), (own_output, own_rows) = result_of(*python), result_of(*kernel)
    for name in output:
        assert own_output[name] == output[name], f"the kernel gives other {name}"
    for key in sorted(rows.keys() | own_rows.keys()):
        ours, theirs = (each.get(key, b"\xa9unchanged") for each in (own_rows, rows))
        assert ours == theirs, (
            f"the kernel leaves another row at {key}: "
            f"{ours and msgpack.decode(ours)}, not {theirs and msgpack.decode(theirs)}"
        )
    TAKEN["given"] += kernel[0].outcomes.total()
    TAKEN["forwarded"] += len(kernel[0].encoded.bodies) if kernel[0].encoded else 0
