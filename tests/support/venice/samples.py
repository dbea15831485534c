import json
import tracemalloc
from contextlib import contextmanager

import pytest

from streamproc.envelopes.venice.avro import Schema
from streamproc.model.records import BadRecord
from tests.support.venice.wire import Partition, avro_string

K1, K2, V1 = avro_string("k1"), avro_string("k2"), avro_string("v1")
MIB = 1024 * 1024


def schema(definition):
    return Schema(json.dumps(definition))


def record(name, /, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def array(items):
    return {"type": "array", "items": items}


def one_of_each(**options):
    partition = Partition("s_v1", 0, chunked=True, compression=3, dictionary=b"words", **options)
    partition.heartbeat()
    partition.start_of_push()
    partition.end_of_push()
    partition.topic_switch("s_rt")
    partition.put(K1, V1, vector=[0, 42], footer=(1, 42), upstream_time=5)
    large = partition.put(K2, V1 * 9, vector=[7], chunk_bytes=10, metadata_chunk_bytes=6)
    partition.delete(K2, vector=[8], footer=(0, 8))
    partition.clean_up(large)
    partition.change_event(K1, V1, [3], previous=K2)
    partition.change_event(K1, None, [4])
    if partition.version >= 11:
        partition.version_swap("s_v1", "s_v2", [1, 2])
    return partition.records


@contextmanager
def refused(cause, text):
    with pytest.raises(BadRecord, match=text) as caught:
        yield
    assert caught.value.cause == cause


@contextmanager
def allocating_under(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()
