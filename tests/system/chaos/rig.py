"""Brokers, three workers, their load, their supervisor, and a reader of their output."""

import asyncio
import json
from contextlib import closing, suppress
from time import monotonic

import aiohttp
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from tests.support.broker import reserve_ports
from tests.support.deployment import PATIENCE_SECONDS, Deployment
from tests.system.chaos.checker import Finding, check_edges, check_records
from tests.system.chaos.cluster import PORTS_PER_NODE, QUICK_CLIENT, Cluster
from tests.system.chaos.load import Load, position
from tests.system.chaos.stalls import REPORT_SECONDS, STALL_SECONDS, Stalls, shows_trouble
from tests.system.chaos.stopwatch import Stopwatch
from tests.system.chaos.worker import Worker

_WORKERS = 3
_POLL_SECONDS = 0.05
_PROBE_SECONDS = 1


class Broken(Exception):
    """The run cannot go on."""


class Rig:
    """Runs a fleet under steady load and watches it, for the faults to act on."""

    def __init__(self, folder, program, *, brokers, session_timeout, seed, size):
        port, self._port_lock = reserve_ports(_WORKERS + PORTS_PER_NODE * brokers)
        self.cluster = Cluster(folder / "kafka", brokers, port + _WORKERS)
        self.session_seconds = session_timeout.ms / 1000
        self.stopwatch = Stopwatch()
        self.stalls = Stalls()
        self.restarts = 0
        self._fleet = fleet = Deployment(self.cluster.address, folder)
        self.group = fleet.name
        self._view, self._records = fleet.topic("view"), fleet.topic("records")
        self.load = Load(self.cluster.address, fleet.intake, self._view, seed, size)
        fleet.config.write_text(
            f'name = "{fleet.name}"\n[kafka]\nbrokers = "{self.cluster.proxied_address}"\n'
            f'edges_topic = "{fleet.edges}"\ndead_letter_topic = "{fleet.dead_letters}"\n'
            f'session_timeout = "{session_timeout}"\npartitions = {size.partitions}\n'
            f'[[sources]]\ntopic = "{self._view}"\npayload = "records"\n'
            f'records_topic = "{self._records}"\n'
        )
        self.workers = [
            Worker(program, fleet.config, folder / f"worker-{number + 1}", port + number)
            for number in range(_WORKERS)
        ]
        self._ending = asyncio.Event()
        self._tasks = []

    async def start(self):
        await self.cluster.start()
        await self.load.create_topics(self.cluster)
        for worker in self.workers:
            worker.start()
        await self.until(lambda: all(w.has_taken_a_lane() for w in self.workers), "the workers")
        partitions = await self.partitions()
        for (topic, _), partition in partitions.items():
            if len(partition["replicas"]) != self.cluster.replicas:
                raise Broken(f"{topic} has {len(partition['replicas'])} replicas")
        outputs = [at for at in partitions if at[0] in (self._fleet.edges, self._records)]
        sending = self.load.run(self.stopwatch.sent, self._ending)
        jobs = [sending, self._time_output(outputs), self._find_stalls()]
        self._tasks = [asyncio.create_task(job) for job in (*jobs, *map(self._probe, self.workers))]
        await self.catch_up()

    async def until(self, condition, what):
        """Wait for a condition. Raise `Broken` if a worker dies or it takes too long."""
        deadline = monotonic() + PATIENCE_SECONDS
        while True:
            met = condition()  # first, so that no exit that meets it goes unchecked
            self._supervise()
            if met:
                return
            if monotonic() > deadline:
                raise Broken(f"waited {PATIENCE_SECONDS} s for {what}")
            await asyncio.sleep(_POLL_SECONDS)

    async def ask(self, question, what):
        """Like `until`, for a question to the cluster. Return its first true answer."""

        async def repeat():
            while not (answer := await question()):
                await asyncio.sleep(0.3)
            return answer

        task = asyncio.create_task(repeat())
        try:
            await self.until(task.done, what)
            return task.result()
        finally:
            task.cancel()

    async def partitions(self):
        """Those of the deployment's topics, as `Cluster.partitions` gives them."""
        found = await self.ask(self.cluster.partitions, "the list of topics")
        return {at: each for at, each in found.items() if at[0].startswith(self._fleet.name)}

    async def until_group_has(self, count):
        async def has():
            return await self.cluster.members(self.group) == count

        await self.ask(has, f"a group of {count}")

    async def catch_up(self):
        """Wait until new input has got through, and then for what piled up meanwhile."""
        await asyncio.sleep(self.load.round_seconds)
        await self._until_all_is_out()
        await self._until_all_is_out()

    async def end_load(self):
        self._ending.set()
        await asyncio.wait(self._tasks[:1], timeout=PATIENCE_SECONDS)

    async def stop_workers(self):
        """Once they are done, so that the output is final and no transaction is left open."""
        await self._until_all_is_out()
        for worker in self.workers:
            worker.terminate()
        await self.until(lambda: all(w.has_exited() for w in self.workers), "the workers to exit")

    async def check_output(self):
        """Compare all output with all input. Return the findings, and how much was compared."""
        fleet = self._fleet
        # The output first: if the run was given up, the workers may still be adding to it.
        topics = (fleet.edges, self._records, fleet.dead_letters, fleet.intake, self._view)
        changes, records, dead, events, messages = [await fleet.read(topic) for topic in topics]
        findings = [*check_edges(events, changes), *check_records(messages, records)]
        for record in dead:
            findings.append(Finding("wrong", f"dead letter: {json.loads(record.value)['error']}"))
        return findings, {
            "events_in": len(events),
            "edge_changes_out": len(changes),
            "messages_in": len(messages),
            "records_out": len(records),
        }

    async def disconnect(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for proxy in self.cluster.proxies:
            proxy.close()

    def close(self):
        for worker in self.workers:
            worker.close()
        self.cluster.close()
        self._port_lock.close()

    def _supervise(self):
        for worker in self.workers:
            if (code := worker.unexpected_exit()) is not None:
                if not worker.gave_up_on_a_stall():
                    raise Broken(f"{worker.name} exited with {code}")
                self.restarts += 1
                worker.start()
        for task in self._tasks:
            if task.done():
                task.result()

    async def _until_all_is_out(self):
        now = monotonic()
        await self.until(lambda: self.stopwatch.is_past(now), "output")

    async def _time_output(self, partitions):
        settings = {
            **QUICK_CLIENT,
            "bootstrap.servers": self.cluster.address,
            "group.id": "unused",
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed",
            "fetch.error.backoff.ms": 100,
        }
        with closing(Consumer(settings)) as reader:
            reader.assign([TopicPartition(*at, OFFSET_BEGINNING) for at in partitions])
            while True:
                for message in reader.consume(10_000, timeout=0):
                    if message.error():
                        continue  # it retries by itself
                    if message.topic() == self._records:
                        self.stopwatch.arrived(position(message.headers()))
                    else:
                        self.stopwatch.arrived(json.loads(message.value())["target"]["name"])
                await asyncio.sleep(_POLL_SECONDS)

    async def _find_stalls(self):
        while True:
            if any(worker.is_live() for worker in self.workers):
                self.stalls.observe(self.stopwatch.longest_wait())
            await asyncio.sleep(_PROBE_SECONDS / 4)

    async def _probe(self, worker):
        """Only an answer is a report. A worker that gives none has told nobody what is wrong."""
        async with aiohttp.ClientSession(
            worker.url, timeout=aiohttp.ClientTimeout(REPORT_SECONDS)
        ) as session:
            while True:
                await asyncio.sleep(_PROBE_SECONDS)
                with suppress(aiohttp.ClientError, TimeoutError):
                    if worker.is_live() and await self._reports_trouble(worker, session):
                        self.stalls.trouble_reported()

    async def _reports_trouble(self, worker, session):
        async with session.get("/healthz") as health:
            await health.read()
            if health.status == 503:
                worker.has_failed_a_probe = True
                return True
        wait = self.stopwatch.longest_wait()
        if wait < STALL_SECONDS - 2 * REPORT_SECONDS:  # no report from now could count
            return False
        async with session.get("/api/v1/workers", raise_for_status=True) as reply:
            return shows_trouble(await reply.json(), wait)
