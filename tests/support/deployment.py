"""A deployment on the test broker: its configuration, its workers and its topics.

Topics are written and read with aiokafka itself, not through the code under test.
"""

import asyncio
import json
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from tests.support.broker import free_port

PATIENCE_SECONDS = 120
"""Only a guard against hangs, on a machine that may be very busy."""


class Worker:
    """A `streamproc worker` process on a free port, with its log in a file."""

    def __init__(self, config, state, env, options=(), wrapper=()):
        self.state = state
        self.port = free_port()
        self._log = state.with_suffix(f".{self.port}.log")
        self._ending = False
        arguments = ("--config", config, "--state", state, "--port", self.port)
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*wrapper, *command("worker", *arguments, *options)],
                stdout=log,
                stderr=log,
                env=env,
            )

    @property
    def log(self):
        return self._log.read_text()

    @property
    def died(self):
        """Whether it has exited without the test expecting that."""
        return not self._ending and self.process.poll() is not None

    def exit_code(self):
        self._ending = True
        return self.process.wait(PATIENCE_SECONDS)

    def stop(self):
        self.process.terminate()
        assert self.exit_code() == 0, self.log
        assert "Traceback" not in self.log, self.log

    def kill(self):
        self.process.kill()
        self.exit_code()


class Deployment:
    """One test's workers and topics. Its names are unique, so that many can share a broker."""

    def __init__(self, address, folder):
        self.address = address
        self.folder = folder
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.config = folder / "streamproc.toml"
        self.intake, self.edges, self.dead_letters = map(self.topic, ("intake", "edges", "dead"))
        self.workers = []
        self.configure()

    def topic(self, word):
        return f"{self.name}-{word}"

    def configure(self, *sources, **kafka):
        """Write the configuration file anew, with these sources and [kafka] settings."""
        kafka = {
            "brokers": self.address,
            "partitions": 2,
            "session_timeout": "3s",
            "edges_topic": self.edges,
            "dead_letter_topic": self.dead_letters,
            **kafka,
        }
        tables = [("", {"name": self.name}), ("[kafka]", kafka)]
        tables += [("[[sources]]", source) for source in sources]
        self.config.write_text(
            "".join(
                f"{title}\n" + "".join(f"{key} = {json.dumps(v)}\n" for key, v in table.items())
                for title, table in tables
            )
        )

    def add_settings(self, toml):
        self.config.write_text(f"{self.config.read_text()}{toml}\n")

    def streamproc(self, *arguments):
        return subprocess.run(
            command(*arguments, "--config", self.config),
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    def start_worker(self, state="state", env=None, options=(), wrapper=()):
        """`wrapper` is a command that ends by executing its arguments."""
        self.workers.append(Worker(self.config, self.folder / state, env, options, wrapper))
        return self.workers[-1]

    def close(self):
        for worker in self.workers:
            worker.kill()
            print(worker.log)  # pytest shows it when the test has failed

    async def wait_for(self, condition):
        """Poll a function, which may be async, and return its first true result."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            result = condition()
            if asyncio.iscoroutine(result):
                result = await result
            if result:
                return result
            assert not any(worker.died for worker in self.workers), "a worker died"
            assert time.monotonic() < deadline, "the condition never came true"
            await asyncio.sleep(0.1)

    @asynccontextmanager
    async def admin(self):
        admin = AIOKafkaAdminClient(bootstrap_servers=self.address)
        await admin.start()
        try:
            yield admin
        finally:
            await admin.close()

    async def partitions(self, topic):
        """Zero for a topic that does not exist."""
        async with self.admin() as admin:
            (described,) = await admin.describe_topics([topic])
        return len(described["partitions"])

    async def create(self, topic, partitions=1, settings=None):
        async with self.admin() as admin:
            await admin.create_topics([NewTopic(topic, partitions, 1, topic_configs=settings)])
        await self.wait_for(lambda: self.partitions(topic))
        return topic

    async def delete(self, topic):
        async with self.admin() as admin:
            await admin.delete_topics([topic])

        async def gone():
            return not await self.partitions(topic)

        await self.wait_for(gone)

    async def produce(self, topic, messages, **options):
        """Each message is a value, or the keyword arguments of aiokafka's `send`."""
        async with AIOKafkaProducer(
            bootstrap_servers=self.address, enable_idempotence=True, **options
        ) as producer:
            sends = [m if isinstance(m, dict) else {"value": m} for m in messages]
            await asyncio.gather(*[await producer.send(topic, **send) for send in sends])

    async def read(self, topic):
        """Every record that is committed by now, one partition after another."""
        assigned = [TopicPartition(topic, n) for n in range(await self.partitions(topic))]
        if not assigned:
            return []
        records = []
        async with AIOKafkaConsumer(
            bootstrap_servers=self.address,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            fetch_max_wait_ms=10,
            retry_backoff_ms=10,
        ) as consumer:
            consumer.assign(assigned)
            for partition, end in (await consumer.end_offsets(assigned)).items():
                while await consumer.position(partition) < end:
                    for fetched in (await consumer.getmany(timeout_ms=20)).values():
                        records += fetched
        return sorted(records, key=lambda record: (record.partition, record.offset))

    async def read_at_least(self, topic, count):
        """The topic's keys, values and headers with chunks joined, once it has that many."""

        async def enough():
            whole = joined(await self.read(topic))
            return whole if len(whole) >= count else None

        return await self.wait_for(enough)

    async def graph(self):
        return fold(json.loads(record.value) for record in await self.read(self.edges))

    async def wait_for_graph(self, expected):
        async def reached():
            return await self.graph() == expected

        await self.wait_for(reached)

    def embedded_graph(self, events):
        """What the one-process runtime makes of these events."""
        done = subprocess.run(command("run", "-"), input=b"\n".join(events), capture_output=True)
        assert done.returncode == 0, done.stderr
        return fold(map(json.loads, done.stdout.splitlines()))


def command(*arguments):
    return [sys.executable, "-m", "streamproc", *map(str, arguments)]


def fold(changes):
    """The graph that edge changes end in. A change that is lost or repeated fails here."""
    graph, versions = {}, defaultdict(int)
    for change in changes:
        key = (*change["target"].values(), *change["source"].values())
        versions[key] += 1
        assert change.pop("version") == versions[key], key
        op = change.pop("op")
        assert (op == "add") == (key not in graph), key
        if op == "remove":
            del graph[key]
        else:
            graph[key] = change
    return graph


def joined(records):
    """The key, value and headers of each record whose chunks are all there."""
    whole, chunks = [], defaultdict(list)
    for record in records:
        headers = dict(record.headers)
        if (chunk_id := headers.pop("sp-chunk-id", None)) is None:
            whole.append((record.key, record.value, headers))
            continue
        values = chunks[record.partition, chunk_id]
        assert int(headers.pop("sp-chunk-index")) == len(values)
        values.append(record.value)
        if len(values) == int(headers.pop("sp-chunk-count")):
            whole.append((record.key, b"".join(chunks.pop((record.partition, chunk_id))), headers))
    return whole
