"""`worker.memory_mb` reaches RocksDB, and holds however much state there is."""

import random

from streamproc.state.rocks import Database
from tests.support.broker import free_port
from tests.support.deployment import Deployment

MIB = 1024 * 1024


def test_caches_and_buffers_stay_under_the_cap(tmp_path):
    rng = random.Random(1)
    with Database(tmp_path, memory_mb=16) as database:

        def used():
            names = ("block-cache-usage", "size-all-mem-tables", "estimate-table-readers-mem")
            return sum(database._db.property_int_value(f"rocksdb.{name}") for name in names)

        samples = []
        for n in range(200):  # 50 MiB
            rows = {rng.randbytes(16): rng.randbytes(1024) for _ in range(256)}
            database.write({f"lane/{n % 20}": rows})
            assert len([*database.lane(f"lane/{n % 20}").scan(b"", b"\xff" * 17)]) >= len(rows)
            samples.append(used())
    assert 8 * MIB < max(samples) < 18 * MIB  # a write buffer is closed just after it is full


async def test_a_worker_opens_its_state_with_the_setting(tmp_path):
    fleet = Deployment(f"127.0.0.1:{free_port()}", tmp_path)
    fleet.add_settings("[worker]\nmemory_mb = 20")
    worker = fleet.start_worker()
    try:
        await fleet.wait_for(lambda: "Waiting for Kafka" in worker.log)
    finally:
        fleet.close()
    options = max((worker.state / "rocksdb").glob("OPTIONS-*")).read_text()
    assert f" write_buffer_size={5 * MIB}\n" in options


def test_a_state_directory_that_is_opened_again_gets_its_cache_too(tmp_path):
    Database(tmp_path).close()
    for read_only in (False, True):
        with Database(tmp_path, read_only=read_only, memory_mb=100) as database:
            assert database._db.property_int_value("rocksdb.block-cache-capacity") == 50 * MIB
