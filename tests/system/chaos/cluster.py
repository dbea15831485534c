"""The brokers that faults happen to, and what they say about leaders and coordinators."""

import asyncio
import os
import signal
import subprocess
from contextlib import closing, suppress

from aiokafka.conn import create_conn
from aiokafka.errors import KafkaError
from aiokafka.protocol.admin import DescribeGroupsRequest
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.metadata import MetadataRequest
from confluent_kafka import ElectionType, KafkaException
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from tests.support.broker import SCRIPT, is_free
from tests.system.chaos.proxy import Proxy

GROUP, TRANSACTION = 0, 1
"""The kinds of coordinator, as Kafka numbers them."""

PORTS_PER_NODE = 4  # for the rig, for the controller, behind the proxy, and the proxy

QUICK_CLIENT = {
    "socket.timeout.ms": 3000,
    "socket.connection.setup.timeout.ms": 3000,
    "topic.metadata.refresh.interval.ms": 1000,
    "reconnect.backoff.max.ms": 500,
    "retry.backoff.max.ms": 300,
    "log_level": 0,
}
"""The rig's own clients must leave a failed broker sooner than the workers whom they time."""

_JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -Xms128m"  # the optimizing compiler takes a core


class Cluster:
    """Nodes that keep their data across restarts. Workers reach them only through proxies."""

    def __init__(self, folder, size, port):
        self._folder = folder
        self._port = port
        self._proxied_port = port + 2 * size
        self.nodes = list(range(1, size + 1))
        self.replicas = min(size, 3)
        self._ports = {node: port + 2 * (node - 1) for node in self.nodes}
        behind = [own + 2 * size for own in self._ports.values()]
        self.proxies = [Proxy(own + 1, own) for own in behind]
        self.address = ",".join(f"127.0.0.1:{own}" for own in self._ports.values())
        self.proxied_address = ",".join(f"127.0.0.1:{own + 1}" for own in behind)
        self._down, self._frozen = set(), set()

    async def start(self):
        for proxy in self.proxies:
            await proxy.start()
        await asyncio.to_thread(self._run, "start", *self._start_options())

    async def stop_node(self, node):
        self._down.add(node)
        await asyncio.to_thread(self._run, "stop", *self._selecting(node))

    async def kill_node(self, node):
        self._down.add(node)
        self._signal(node, signal.SIGKILL)

    async def freeze_node(self, node):
        self._frozen.add(node)
        self._signal(node, signal.SIGSTOP)

    async def bring_back(self):
        """Wake or start the nodes that are away."""
        while self._frozen:
            self._signal(self._frozen.pop(), signal.SIGCONT)
        for node in sorted(self._down):
            for _ in range(600):  # after which `start` names the port that is in use
                if is_free(self._ports[node]) and is_free(self._ports[node] + 1):
                    break
                await asyncio.sleep(0.05)
            options = self._selecting(node) or self._start_options()
            await asyncio.to_thread(self._run, "start", *options)
            self._down.remove(node)

    def close(self):
        self._run("stop")

    async def partitions(self):
        """By topic and number, each partition's `leader`, `replicas` and `isr`."""
        return _partitions(await self._ask(self._live_node(), MetadataRequest(None)))

    async def coordinator(self, kind, key):
        """None while there is none."""
        reply = await self._ask(self._live_node(), FindCoordinatorRequest(key, kind))
        return reply["coordinator_id"] if reply and not reply["error_code"] else None

    async def members(self, group):
        """How many the group has. None while it rebalances, or has no coordinator."""
        node = await self.coordinator(GROUP, group)
        reply = node and await self._ask(node, DescribeGroupsRequest([group]))
        if not reply or reply["groups"][0]["state"] not in ("Stable", "Empty"):
            return None
        return len(reply["groups"][0]["members"])

    async def is_in_sync(self):
        """Every node is asked, since one that has just woken still has its old answer."""
        for node in self.nodes:
            found = _partitions(await self._ask(node, MetadataRequest(None))).values()
            if not found or any(len(each["isr"]) < len(each["replicas"]) for each in found):
                return False
        return True

    async def spread_leaders(self):
        """Kafka does this only every five minutes. Until then, a node that was away leads none."""
        with suppress(KafkaException):  # such as when no election is needed
            await self._administer(lambda admin: [admin.elect_leaders(ElectionType.PREFERRED)])

    async def create(self, topic, partitions):
        new = NewTopic(topic, partitions, self.replicas)
        await self._administer(lambda admin: admin.create_topics([new]).values())

    async def grow(self, topic, partitions):
        new = NewPartitions(topic, partitions)
        await self._administer(lambda admin: admin.create_partitions([new]).values())

    async def _administer(self, call):
        def run():
            admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
            for future in call(admin):
                future.result()

        await asyncio.to_thread(run)

    async def _ask(self, node, request):
        """None if the node does not answer."""
        with suppress(KafkaError, OSError):
            connecting = create_conn("127.0.0.1", self._ports[node], request_timeout_ms=5000)
            with closing(await connecting) as connection:
                return (await connection.send(request)).to_object()
        return None

    def _live_node(self):
        return min(set(self.nodes) - self._down - self._frozen)

    def _start_options(self):
        return ["--keep", f"--brokers={len(self.nodes)}", f"--proxy={self._proxied_port}"]

    def _selecting(self, node):
        return [f"--node={node}"] if len(self.nodes) > 1 else []

    def _signal(self, node, number):
        home = self._folder / str(self._port) / (f"node-{node}" if len(self.nodes) > 1 else "")
        os.kill(int((home / "pid").read_text()), number)

    def _run(self, action, *options):
        java = f"{_JAVA_OPTIONS} {os.environ.get('JDK_JAVA_OPTIONS', '')}"
        done = subprocess.run(
            [SCRIPT, action, str(self._port), *options],
            env={**os.environ, "STREAMPROC_KAFKA_DIR": str(self._folder), "JDK_JAVA_OPTIONS": java},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(done.stderr)


def _partitions(metadata):
    return {
        (topic["topic"], each["partition"]): each
        for topic in (metadata["topics"] if metadata else [])
        for each in topic["partitions"]
    }
