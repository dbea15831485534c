"""What Venice's routers and controllers do in a large deployment, against both runtimes."""

import base64
import json
import random
import subprocess

import pytest
import zstandard

from tests.support.broker import free_port
from tests.support.deployment import command
from tests.support.venice.router import StandInRouter
from tests.support.venice.stores import Version, forwarded
from tests.support.venice.wire import TIME_MS


class Reader:
    """A worker or a `serve` process that forwards a view of the store."""

    def __init__(self, fleet, router, runtime):
        self._fleet, self._out = fleet, fleet.topic("out")
        self._records = fleet.folder / "records" if runtime == "serve" else None
        self._log = fleet.folder / "log"
        source = {"name": "s", "envelope": "venice", "store": router.store, "view": "by"}
        source |= {"router_url": router.url, "payload": "records", "records_topic": self._out}
        fleet.configure(source)
        self._command = [runtime, "--config", fleet.config, "--state", fleet.folder / "state"]
        self._command += ["--port", free_port()]
        if self._records:
            self._command += ["--kafka", "--records-out", self._records]

    def __enter__(self):
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(command(*self._command), stdout=log, stderr=log)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        print(self.log)

    @property
    def log(self):
        return self._log.read_text()

    async def values(self, count):
        if not self._records:
            return (await forwarded(self._fleet, self._out, count))["k"]

        def read():
            lines = self._records.read_text().split("\n")[:-1] if self._records.exists() else []
            return lines if len(lines) >= count else None

        lines = await self._fleet.wait_for(read)
        return [json.loads(base64.b64decode(json.loads(line)["value"])) for line in lines]


def trained(seed):
    rng = random.Random(seed)
    samples = [b"w%d of %d " % (rng.randrange(9), seed) * 9 for _ in range(300)]
    return zstandard.train_dictionary(512, samples, dict_id=seed).as_bytes()


@pytest.mark.parametrize("runtime", ["worker", "serve"])
async def test_a_placeholder_dictionary_and_routers_that_disagree(fleet, runtime):
    with StandInRouter(fleet.topic("store")) as router:
        zstd = {"compression": 3, "dictionary": trained(2)}
        await Version(fleet, f"{router.store}_v1", **zstd).push({}).send()
        one = Version(fleet, f"{router.store}_v1_by_mv", compression=3, dictionary=trained(1))
        one.push({}).partitions[0].dictionary = trained(2)
        await one.put("k", "w0").put("k", "w1").send()
        two = await Version(fleet, f"{router.store}_v2_by_mv").push({}).put("k", "w2").send()

        with Reader(fleet, router, runtime) as reader:
            assert await reader.values(2) == ["w0", "w1"]
            router.current_version = 2
            await reader.values(3)
            router.current_version = 1
            await fleet.wait_for(
                lambda: "rollback to version 1" in reader.log or reader.log.count("swapped") > 1
            )
            router.current_version = 2
            await two.put("k", "w3").send()
            assert await reader.values(4) == ["w0", "w1", "w2", "w3"]
            assert reader.log.count("swapped") == 1


async def test_a_worker_ends_a_moving_key_at_its_last_value(fleet):
    with StandInRouter(fleet.topic("store")) as router:
        view = Version(fleet, f"{router.store}_v1_by_mv", 2).push({}, {})
        await view.put("k", "new", time_ms=TIME_MS + 2).send()
        with Reader(fleet, router, "worker") as reader:
            await reader.values(1)
            view.put("k", "old", partition=1, time_ms=TIME_MS + 1)
            await view.put("k", "newest", partition=1, time_ms=TIME_MS + 3).send()
            assert await reader.values(2) == ["new", "newest"]


async def test_a_missing_change_capture_topic_points_to_the_version_topic(fleet, tmp_path):
    with StandInRouter(fleet.topic("store")) as router:
        source = {"envelope": "venice", "store": router.store, "router_url": router.url}
        fleet.configure({**source, "change_capture": True})
        done = fleet.streamproc("run", "--kafka", "--state", tmp_path / "state")
    assert done.returncode != 0
    assert "leave out change_capture" in " ".join(done.stderr.split())
