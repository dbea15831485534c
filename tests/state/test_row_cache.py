"""The writer's cache of rows always agrees with the database."""

import random

from streamproc.state.rocks import Database


def test_cached_lanes_follow_writes_deletes_and_wipes_within_their_memory(tmp_path):
    rng = random.Random(1)
    keys = [b"key%d" % number for number in range(30)]
    with Database(tmp_path, memory_mb=16) as database:
        caches = {name: database.cached_lane(name) for name in ("one", "two")}
        sizes = []
        for _ in range(200):
            name = rng.choice(list(caches))
            values = [None, b"", rng.randbytes(9), rng.randbytes(1) * 150_000]
            database.write({name: {key: rng.choice(values) for key in rng.sample(keys, 5)}})
            sizes.append(sum(cache.size for cache in caches.values()))
            if rng.random() < 0.02:
                database.wipe(name)
            for key in rng.sample(keys, 10):
                assert caches[name].get(key) == database.lane(name).get(key)
    assert 2**20 < max(sizes) <= 2 * 2**20
