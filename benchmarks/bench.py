"""What every suite is given, and how it starts a contender."""

import json
import statistics
import subprocess
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp

from benchmarks.cluster import Cluster
from benchmarks.processes import STREAMPROC, Command, Process, running
from tests.support.broker import free_port

OURS = "streamproc"
PEER_PROGRAMS = Path(__file__).parent / "peers"
# For each partition. None of our lanes fetches more in these workloads, while all are behind.
_FETCH_BYTES = 3 * 2**20

Figures = dict[str, float]


class Rates(NamedTuple):
    """The result of one run: records for each CPU-second and each second, and peak memory."""

    per_cpu_second: float
    per_second: float
    peak_mb: float


class Worker(NamedTuple):
    """A running `streamproc worker`."""

    process: Process
    url: str

    async def lanes(self) -> list[dict[str, Any]]:
        """The status of each of its lanes. Empty while it does not listen."""
        try:
            async with aiohttp.request("GET", f"{self.url}/api/v1/workers?here") as answer:
                return (await answer.json())["lanes"]
        except aiohttp.ClientConnectionError:
            return []


@dataclass
class Bench:
    """What a suite works with: the broker, a directory, and the options of the command.

    A deployment called NAME writes to NAME-out, and keeps its files in a directory of that name.
    """

    cluster: Cluster
    folder: Path
    scale: float
    rounds: int
    peers: Sequence[str]

    def sized(self, count: float) -> int:
        """A workload's size at the chosen --scale."""
        return max(round(count * self.scale), 1)

    def contenders(self, *peers: str) -> list[str]:
        """streamproc, and those of these peers that were not left out."""
        return [OURS, *(peer for peer in peers if peer in self.peers)]

    async def in_turn(
        self, title: str, contenders: Sequence[str], run: Callable[[str], Awaitable[Rates]]
    ) -> dict[str, Rates]:
        """Measure each contender several times, and print and return the medians.

        Each round runs every contender, so that a slow minute affects them all.
        """
        runs: dict[str, list[Rates]] = {name: [] for name in contenders}
        for _ in range(self.rounds):
            for name in contenders:
                runs[name].append(await run(name))
        medians = {}
        for name, own in runs.items():
            each = Rates(*map(statistics.median, zip(*own, strict=True)))
            medians[name] = each
            print(
                f"{title}, {name}: {each.per_cpu_second:,.0f} a CPU-second "
                f"({min(own).per_cpu_second:,.0f} to {max(own).per_cpu_second:,.0f}), "
                f"{each.per_second:,.0f} a second, {each.peak_mb:,.0f} MB"
            )
        return medians

    def configure(self, name: str, source: dict[str, object], more: str = "") -> Path:
        """Write the configuration of a deployment with one source. `more` is further TOML."""
        edges = "edges" if "records_topic" in source else "out"
        (self.folder / name).mkdir(exist_ok=True)
        path = self.folder / name / "streamproc.toml"
        path.write_text(
            f'name = "{name}"\n{more}\n[kafka]\nbrokers = "{self.cluster.brokers}"\n'
            f'edges_topic = "{name}-{edges}"\ndead_letter_topic = "{name}-dead"\n[[sources]]\n'
            + "".join(f"{key} = {json.dumps(value)}\n" for key, value in source.items())
        )
        return path

    @contextmanager
    def worker(self, config: Path, number: int = 0) -> Iterator[Worker]:
        """Run a worker for the length of the block. Each number has its own state directory."""
        port = free_port()
        command = [
            *STREAMPROC,
            "worker",
            "--config",
            config,
            "--state",
            "state",
            "--port",
            str(port),
        ]
        with running(command, config.parent / str(number)) as process:
            yield Worker(process, f"http://127.0.0.1:{port}")

    def peer(
        self, program: str, name: str, source: str, *java_options: str
    ) -> AbstractContextManager[Process]:
        """Run a program of `peers` for the length of the block, installing it if need be."""
        if program == "kafka_streams":
            java_options += (f"-Dfetch.bytes={_FETCH_BYTES}",)
            folder = installed(program)
            command: Command = ["java", *java_options, "-cp", f"{folder}:{folder}/*", "View"]
        else:
            python = installed(program) / "bin" / "python" if program == "quix" else sys.executable
            command = [python, PEER_PROGRAMS / f"with_{program}.py"]
        arguments = [self.cluster.brokers, name, source, f"{name}-out"]
        return running([*command, *arguments], self.folder / name)


def installed(peer: str) -> Path:
    """The folder of a peer that has an environment of its own, installed if need be."""
    subprocess.run([PEER_PROGRAMS / "install", peer], check=True)
    return PEER_PROGRAMS.parent.parent / ".peers" / peer


async def until_running(workers: Sequence[Worker], owners: int, standbys: int = 0) -> None:
    """Wait until that many owners and standbys are running, and every worker owns a lane."""

    async def are_running() -> bool:
        each = [await worker.lanes() for worker in workers]
        roles = [lane["role"] for lanes in each for lane in lanes if lane["phase"] == "running"]
        is_spread = all(any(lane["role"] == "owner" for lane in lanes) for lanes in each)
        return is_spread and roles.count("owner") >= owners and roles.count("standby") >= standbys

    await workers[-1].process.until(are_running)
