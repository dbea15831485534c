"""A rolling upgrade under the chaos run's load, and then the return of an old worker."""

import asyncio
import json
import re
import subprocess
import time
from collections import Counter
from urllib.request import urlopen

import click
from aiokafka import AIOKafkaConsumer

from tests.support.broker import free_ports
from tests.support.deployment import PATIENCE_SECONDS, command
from tests.system.chaos.checker import check_edges, check_records
from tests.system.chaos.load import EVENT_PARTITIONS, RECORD_PARTITIONS, position, send_load
from tests.system.chaos.stopwatch import Stopwatch

_RUNS_A_LANE = r"Lane \S+ runs"
_WAITS = "runs no lane until"
_LEADS = "As the group's leader"
_REFUSES = r"holds state of format \d+, and this release reads up to format \d+; upgrade streamproc"
_LEADER_CHANGES = 20  # Kafka chooses the next leader by its random id


class Failed(Exception):
    """A worker did not do what an upgrade needs of it."""


def say(text):
    click.echo(f"{time.strftime('%T')} {text}", err=True)


class _Worker:
    """A port and a state directory, used by one process after another, of either release."""

    def __init__(self, config, state, port):
        self.name = state.name
        self.process = None
        """None unless it is meant to be running."""
        self._url = f"http://127.0.0.1:{port}"
        self._arguments = ["worker", "--config", config, "--state", state, "--port", str(port)]
        self._log = state.with_suffix(".log")
        self._log_offset = 0

    def start(self, program):
        with self._log.open("ab") as log:
            self._log_offset = log.tell()
            self.process = subprocess.Popen(
                [*program, *self._arguments], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    async def stop(self):
        self.process.terminate()
        if code := await asyncio.to_thread(self.process.wait, PATIENCE_SECONDS):
            raise Failed(f"{self.name} exited with {code} at SIGTERM")
        self.process = None

    def said(self, pattern):
        """How many times, since it was last started."""
        return len(re.findall(pattern, self._log.read_bytes()[self._log_offset :].decode()))

    def is_ready(self):
        try:
            with urlopen(f"{self._url}/readyz", timeout=1):
                return True
        except OSError:
            return False


class Upgrade:
    """Takes three workers from the old release to this one, and checks each step."""

    def __init__(self, fleet, old_command):
        self._fleet = fleet
        self._old, self._new = [old_command], command()
        self._view, self._records = fleet.topic("view"), fleet.topic("records")
        fleet.configure(
            {"topic": self._view, "payload": "records", "records_topic": self._records},
            partitions=4,
            session_timeout="10s",
        )
        *self._workers, self._latecomer = (
            _Worker(fleet.config, fleet.folder / f"worker-{number}", port)
            for number, port in enumerate(free_ports(4), 1)
        )
        self._stopwatch = Stopwatch()
        self._tasks = []

    async def run(self, seed):
        fleet, error, ending = self._fleet, None, asyncio.Event()
        await fleet.create(self._view, RECORD_PARTITIONS)
        await fleet.create(fleet.intake, EVENT_PARTITIONS)
        try:
            await self._start_old_fleet()
            sent = self._stopwatch.sent
            load = send_load(fleet.address, fleet.intake, self._view, seed, sent, ending)
            self._tasks = [asyncio.create_task(job) for job in (load, self._time_output())]
            await self._catch_up()
            await self._replace_workers()
            await self._bring_back_old_workers()
            ending.set()
            await self._tasks[0]
            await self._catch_up()
            await asyncio.gather(*(worker.stop() for worker in self._workers))
        except Failed as failure:
            error = str(failure)
            say(f"Giving up: {error}. What is not out by now counts as lost.")
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            for worker in (*self._workers, self._latecomer):
                if worker.process:
                    worker.process.kill()
                    worker.process.wait()
        return await self._verdict(error)

    async def _start_old_fleet(self):
        say("Starting three old workers")
        for worker in self._workers:  # the first to join is the group's leader
            worker.start(self._old)
            await self._until(lambda w=worker: w.said(_RUNS_A_LANE), f"{worker.name} to run a lane")

    async def _replace_workers(self):
        first, second, third = self._workers
        self._begin("mixed", "Replacing a worker, under an old leader")
        await self._restart(third, self._new)
        await self._require_waiting(third)
        if third.said(_LEADS):
            raise Failed("the old release was not the leader")

        say("Restarting the old workers until the new one is the leader")
        for worker in (first, second) * _LEADER_CHANGES:
            await self._restart(worker, self._old)
            await self._until(lambda w=worker: w.said(_RUNS_A_LANE), f"{worker.name} to run a lane")
            if third.said(_LEADS):
                break
        else:
            raise Failed("the new release never became the leader")

        say("Replacing the second worker, under a new leader")
        await self._restart(second, self._new)
        await self._require_waiting(second, third)

        self._begin("handover", "Replacing the last old worker")
        await self._restart(first, self._new)
        await self._until_new_workers_run()

    async def _until_new_workers_run(self):
        await self._until(lambda: all(w.said(_RUNS_A_LANE) for w in self._workers), "the lanes")
        await self._catch_up()

    async def _require_waiting(self, *new_workers):
        await self._until(lambda: all(w.said(_WAITS) for w in new_workers), "new workers to wait")
        await self._catch_up()
        if any(worker.said(_RUNS_A_LANE) for worker in new_workers):
            raise Failed("a new worker ran a lane beside an old one")

    async def _bring_back_old_workers(self):
        self._begin("old_returns", "Starting an old worker beside the new ones")
        takeovers = [worker.said(_RUNS_A_LANE) for worker in self._workers]
        await self._require_refusal(self._latecomer)
        await self._catch_up()
        if takeovers != [worker.said(_RUNS_A_LANE) for worker in self._workers]:
            raise Failed("the old worker made a lane move")

        self._begin("stopped", "Starting an old worker alone: on its own state, and on upgraded")
        await asyncio.gather(*(worker.stop() for worker in self._workers))
        await self._require_refusal(self._latecomer)
        await self._require_refusal(self._workers[0])
        for worker in self._workers:
            worker.start(self._new)
        await self._until_new_workers_run()

    async def _require_refusal(self, worker):
        worker.start(self._old)
        process, worker.process = worker.process, None
        try:
            await self._until(
                lambda: process.poll() is not None or worker.said(_RUNS_A_LANE), "it to exit"
            )
        finally:
            process.kill()
            process.wait()
        if worker.said(_RUNS_A_LANE):
            raise Failed("an old worker ran a lane after the upgrade")
        if process.returncode != 1 or not worker.said(_REFUSES) or worker.said("Traceback"):
            raise Failed(f"{worker.name} exited with {process.returncode} and no clear message")

    async def _restart(self, worker, program):
        """As a StatefulSet does, with the same state directory."""
        await worker.stop()
        worker.start(program)
        await self._until(worker.is_ready, f"{worker.name} to be ready")

    def _begin(self, phase, text):
        say(text)
        self._stopwatch.begin(phase)

    async def _until(self, condition, what):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            for worker in self._workers:
                if worker.process and worker.process.poll() is not None:
                    raise Failed(f"{worker.name} exited with {worker.process.returncode}")
            for task in self._tasks:
                if task.done():
                    task.result()
            if time.monotonic() > deadline:
                raise Failed(f"waited {PATIENCE_SECONDS} s for {what}")
            await asyncio.sleep(0.1)

    async def _catch_up(self):
        """Wait until a second of new load, which reaches every lane, has come out."""
        await asyncio.sleep(1)
        now = time.monotonic()
        await self._until(lambda: self._stopwatch.is_past(now), "output")

    async def _time_output(self):
        async with AIOKafkaConsumer(
            self._fleet.edges,
            self._records,
            bootstrap_servers=self._fleet.address,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            fetch_max_wait_ms=100,
        ) as reader:
            async for record in reader:
                if record.topic == self._records:
                    self._stopwatch.arrived(position(record.headers))
                else:
                    self._stopwatch.arrived(json.loads(record.value)["target"]["name"])

    async def _verdict(self, error):
        fleet = self._fleet
        topics = (fleet.intake, fleet.edges, self._view, self._records, fleet.dead_letters)
        events, changes, messages, records, dead = [await fleet.read(topic) for topic in topics]
        findings = [*check_edges(events, changes), *check_records(messages, records)]
        for finding in findings[:20]:
            say(f"{finding.kind}: {finding.what}")
        counts = Counter(finding.kind for finding in findings)
        return {
            "passed": not (findings or dead or error),
            **{kind: counts[kind] for kind in ("lost", "duplicated", "misordered", "wrong")},
            "dead_letters": len(dead),
            **{
                f"longest_wait_{phase}_s": self._stopwatch.worst(phase)
                for phase in ("mixed", "handover", "old_returns")
            },
            "events_in": len(events),
            "edge_changes_out": len(changes),
            "messages_in": len(messages),
            "records_out": len(records),
            "error": error,
        }
