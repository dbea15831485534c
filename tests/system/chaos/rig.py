"""A broker, three workers, their load, and a reader of their output."""

import asyncio
import json
from time import monotonic

from aiokafka import AIOKafkaConsumer, TopicPartition

from tests.support.broker import free_ports
from tests.support.deployment import PATIENCE_SECONDS, Deployment
from tests.system.chaos.checker import Finding, check_edges, check_records
from tests.system.chaos.load import EVENT_PARTITIONS, RECORD_PARTITIONS, position, send_load
from tests.system.chaos.processes import Broker, Worker
from tests.system.chaos.stopwatch import Stopwatch

_PROBE_SECONDS = 1  # of load, which reaches every partition of both inputs


class Broken(Exception):
    """The run cannot go on."""


class Rig:
    """Runs a fleet under steady load and collects its output, for the faults to act on."""

    def __init__(self, folder, session_timeout, transactions):
        broker_port, _, *ports = free_ports(5)
        self.broker = Broker(folder / "kafka", broker_port)
        self.stopwatch = Stopwatch()
        fleet = Deployment(self.broker.address, folder)
        self._fleet = fleet
        self._view, self._records = fleet.topic("view"), fleet.topic("records")
        fleet.config.write_text(
            f'name = "{fleet.name}"\n[kafka]\nbrokers = "{fleet.address}"\n'
            f'edges_topic = "{fleet.edges}"\ndead_letter_topic = "{fleet.dead_letters}"\n'
            + (f"session_timeout = {json.dumps(session_timeout)}\n" if session_timeout else "")
            + f'[[sources]]\ntopic = "{self._view}"\npayload = "records"\n'
            f'records_topic = "{self._records}"\n'
        )
        self.workers = [
            Worker(fleet.config, folder / f"worker-{number}", port, transactions)
            for number, port in enumerate(ports, 1)
        ]
        self._output = {fleet.edges: [], self._records: []}
        self._ending = asyncio.Event()
        self._tasks = []

    async def start(self, seed):
        fleet = self._fleet
        await asyncio.to_thread(self.broker.start)
        await fleet.create(self._view, RECORD_PARTITIONS)
        await fleet.create(fleet.intake, EVENT_PARTITIONS)
        for worker in self.workers:
            worker.start()
        await self.until(lambda: all(w.has_taken_a_lane() for w in self.workers), "the workers")
        self._assigned = [
            TopicPartition(topic, number)
            for topic in self._output
            for number in range(await fleet.partitions(topic))
        ]
        self._reader = AIOKafkaConsumer(
            bootstrap_servers=fleet.address,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            fetch_max_wait_ms=100,
        )
        await self._reader.start()
        self._reader.assign(self._assigned)
        sent = self.stopwatch.sent
        load = send_load(fleet.address, fleet.intake, self._view, seed, sent, self._ending)
        self._tasks = [asyncio.create_task(job) for job in (load, self._read_output())]
        await self.catch_up()

    async def until(self, condition, what):
        """Wait for a condition. Raise `Broken` if a worker dies or it takes too long."""
        deadline = monotonic() + PATIENCE_SECONDS
        while True:
            met = condition()  # first, so that no exit that meets it goes unchecked
            for worker in self.workers:
                if (code := worker.unexpected_exit()) is not None:
                    raise Broken(f"{worker.name} exited with {code}")
            for task in self._tasks:
                if task.done():
                    task.result()
            if met:
                return
            if monotonic() > deadline:
                raise Broken(f"waited {PATIENCE_SECONDS} s for {what}")
            await asyncio.sleep(0.05)

    async def catch_up(self):
        """Wait until new input gets through every lane, and then for what piled up meanwhile."""
        await asyncio.sleep(_PROBE_SECONDS)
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
        async with asyncio.timeout(PATIENCE_SECONDS):
            for partition, end in (await self._reader.end_offsets(self._assigned)).items():
                while await self._reader.position(partition) < end:
                    await asyncio.sleep(0.05)
        events, messages = await fleet.read(fleet.intake), await fleet.read(self._view)
        changes, records = self._output[fleet.edges], self._output[self._records]
        findings = [*check_edges(events, changes), *check_records(messages, records)]
        for record in await fleet.read(fleet.dead_letters):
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

    def close(self):
        for worker in self.workers:
            worker.close()
        self.broker.stop()

    async def _until_all_is_out(self):
        now = monotonic()
        await self.until(lambda: self.stopwatch.is_past(now), "output")

    async def _read_output(self):
        try:
            async for record in self._reader:
                self._output[record.topic].append(record)
                if record.topic == self._records:
                    self.stopwatch.arrived(position(record.headers))
                else:
                    self.stopwatch.arrived(json.loads(record.value)["target"]["name"])
        finally:
            await self._reader.stop()
