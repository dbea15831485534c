"""A rolling upgrade on the chaos run's rig, and then the return of an old worker."""

import re
import time
from collections import Counter

import aiohttp
import click

from tests.support.broker import free_port
from tests.system.chaos.rig import Broken
from tests.system.chaos.worker import STREAMPROC, Worker

_RUNS_A_LANE = r"Lane \S+ runs"
_WAITS = "runs no lane until"
_LEADS = "As the group's leader"
_REFUSES = r"Error: .* holds state of format \d+, and this release .*; upgrade streamproc"
_LEADER_CHANGES = 20  # Kafka chooses the next leader by its random id


def say(text):
    click.echo(f"{time.strftime('%T')} {text}", err=True)


class _UpgradedWorker(Worker):
    """A worker whose processes can be of either release."""

    def __init__(self, program, config, state, port):
        super().__init__(program, config, state, port)
        self._arguments = self._command[len(program) :]

    def start_as(self, program, *, expected_exit=None):
        self._command = [*program, *self._arguments]
        self.start()
        self._expected_exit = expected_exit

    def said(self, pattern):
        """How many times, since it was last started."""
        return len(re.findall(pattern, self._recent_log()))

    async def is_ready(self):
        try:
            async with aiohttp.request("GET", f"{self.url}/readyz") as reply:
                return reply.ok
        except aiohttp.ClientError:
            return False


class Upgrade:
    """Takes a rig's three workers from the old release to this one, and checks each step."""

    def __init__(self, rig, folder, old_program):
        self._rig = rig
        self._old = old_program
        ports = [int(worker.url.rpartition(":")[2]) for worker in rig.workers]
        *rig.workers, self._latecomer = (
            _UpgradedWorker(old_program, folder / "streamproc.toml", folder / f"worker-{n}", port)
            for n, port in enumerate([*ports, free_port()], 1)
        )

    async def run(self):
        rig, error = self._rig, None
        try:
            await rig.start()
            try:
                await self._replace_workers()
                await self._bring_back_old_workers()
                await rig.end_load()
                await rig.stop_workers()
            except Broken as broken:
                error = str(broken)
                say(f"Giving up: {error}. What is not out by now counts as lost.")
                await rig.end_load()
            findings, sizes = await rig.check_output()
        finally:
            self._latecomer.close()
            await rig.disconnect()

        for finding in findings[:20]:
            say(f"{finding.kind}: {finding.what}")
        counts = Counter(finding.kind for finding in findings)
        return {
            "passed": not findings and not error,
            **{kind: counts[kind] for kind in ("lost", "duplicated", "misordered", "wrong")},
            **{
                f"longest_wait_{phase}_s": rig.stopwatch.worst(phase)
                for phase in ("mixed", "handover", "old_returns")
            },
            **sizes,
            "error": error,
        }

    async def _replace_workers(self):
        first, second, third = self._rig.workers
        self._begin("mixed", "Replacing a worker, under an old leader")
        await self._restart(third, STREAMPROC)
        await self._require_waiting(third)
        if third.said(_LEADS):
            raise Broken("the old release was not the leader")

        say("Restarting the old workers until the new one is the leader")
        for worker in (first, second) * _LEADER_CHANGES:
            await self._restart(worker, self._old)
            await self._rig.until(worker.has_taken_a_lane, f"{worker.name} to run a lane")
            if third.said(_LEADS):
                break
        else:
            raise Broken("the new release never became the leader")

        say("Replacing the second worker, under a new leader")
        await self._restart(second, STREAMPROC)
        await self._require_waiting(second, third)

        self._begin("handover", "Replacing the last old worker")
        await self._restart(first, STREAMPROC)
        await self._until_all_run_lanes()

    async def _bring_back_old_workers(self):
        rig, workers = self._rig, self._rig.workers
        self._begin("old_returns", "Starting an old worker beside the new ones")
        takeovers = [worker.said(_RUNS_A_LANE) for worker in workers]
        await self._require_refusal(self._latecomer)
        await rig.catch_up()
        if takeovers != [worker.said(_RUNS_A_LANE) for worker in workers]:
            raise Broken("the old worker made a lane move")

        self._begin("stopped", "Starting an old worker alone: on its own state, and on upgraded")
        await rig.stop_workers()
        await self._require_refusal(self._latecomer)
        await self._require_refusal(workers[0])
        for worker in workers:
            worker.start_as(STREAMPROC)
        await self._until_all_run_lanes()

    async def _require_waiting(self, *new_workers):
        await self._rig.until(lambda: all(w.said(_WAITS) for w in new_workers), "them to wait")
        await self._rig.catch_up()
        if any(worker.has_taken_a_lane() for worker in new_workers):
            raise Broken("a new worker ran a lane beside an old one")

    async def _require_refusal(self, worker):
        worker.start_as(self._old, expected_exit=1)
        await self._rig.until(lambda: worker.has_exited() or worker.has_taken_a_lane(), "an exit")
        if worker.has_taken_a_lane():
            raise Broken("an old worker ran a lane after the upgrade")
        if worker.unexpected_exit() is not None or not worker.said(_REFUSES):
            raise Broken(f"{worker.name} exited with no clear message")

    async def _until_all_run_lanes(self):
        rig = self._rig
        await rig.until(lambda: all(w.has_taken_a_lane() for w in rig.workers), "the workers")
        await rig.catch_up()

    async def _restart(self, worker, program):
        """As a StatefulSet does, with the same state directory."""
        worker.terminate()
        await self._rig.until(worker.has_exited, f"{worker.name} to exit")
        worker.start_as(program)
        await self._rig.ask(worker.is_ready, f"{worker.name} to be ready")

    def _begin(self, phase, text):
        say(text)
        self._rig.stopwatch.begin(phase)
