import random

import pytest
from msgspec.structs import replace

from streamproc.stages.ingest.chunks import unfinished
from tests.support.driver import DAY_MS
from tests.support.events import run_event
from tests.support.venice.sources import Topic, from_rt, pipeline
from tests.support.venice.wire import GZIP, ZSTD, avro_string


def garbled(rng, data):
    at = rng.randrange(len(data))
    noise = rng.choice([b"", b"\xff" * 9, b"\xfe\xff\xff\xff\x0f", rng.randbytes(1)])
    return data[:at] + noise + rng.choice([b"", data[at + 1 :], data[at:]])


@pytest.mark.parametrize("seed", range(60))
def test_every_garbled_message_has_one_outcome(seed):
    rng = random.Random(seed)
    name = rng.choice(["orders_v1", "orders_v1_region_mv", "orders_v1_cc"])
    topic = Topic(name, chunked=True, compression=rng.choice([0, GZIP, ZSTD]))
    for offset in range(25):
        topic.version = rng.randint(9, 14)
        event = run_event([f"db.s{offset}"], ["db.t"]) if offset % 5 == 0 else "text"
        chunking = rng.choice([{}, {"chunk_bytes": 90, "metadata_chunk_bytes": 4}])
        topic.put("k", event, vector=[offset, 3], headers=from_rt(0), **chunking)
        topic.change_event(avro_string("c"), avro_string("after"), [offset])
        topic.delete("d", footer=(1, offset))
    records = [
        replace(record, **{part: garbled(rng, getattr(record, part))}) if part else record
        for record in topic.records
        for part in [rng.choice([None, "key", "value", "value"])]
    ]
    run = pipeline(name, payload=rng.choice(["lineage", "records"]), upstream_partitions=4)
    run.send(*records)
    assert run.outcomes.total() == len(records)
    assert run.outcomes["dead letter"] == len(run.dead_letters) > 0
    run.advance(DAY_MS)
    assert not list(unfinished(run.ingest["orders", 0].state))
    run.advance(run.config.limits.dead_letter_age.ms)
    assert "chunk" not in run.ingest["orders", 0].store.tables()
