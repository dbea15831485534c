"""The faults. Each ends with three workers at work, every replica in sync, and the backlog gone.

Each returns what it happened to.
"""

import asyncio
from functools import partial

from tests.system.chaos.cluster import GROUP, TRANSACTION, Cluster

_LONG_PAUSE_SECONDS = 50  # longer than a client waits for any answer from Kafka


async def kill(rig, worker, rng):
    if rng.random() < 0.5:
        await _leave(rig, worker, killed=True)
        await _join(rig, worker)
        return worker.name
    # As under a supervisor: it is back while the group still waits for its old self.
    await _end(rig, worker, killed=True)
    await _start(rig, worker)
    return worker.name


async def sigterm(rig, worker, rng):
    await _leave(rig, worker, killed=False)
    await _join(rig, worker)
    return worker.name


async def pause(rig, worker, rng):
    """Its lanes are read by the others before it wakes, so its session has surely expired."""
    rig.stopwatch.begin("pause")
    worker.pause()
    await rig.catch_up()
    rig.stopwatch.begin("wake")
    worker.wake()
    await rig.until(worker.has_taken_a_lane, f"{worker.name} to take a lane")
    await rig.catch_up()
    return worker.name


async def pause_alone(rig, worker, rng):
    """The only live worker is frozen past its session, so no other can start a rebalance."""
    others = [other for other in rig.workers if other is not worker]
    for other in others:
        await _leave(rig, other, killed=False)
    seconds = rng.choice([0, 0, _LONG_PAUSE_SECONDS])
    worker.pause()
    await asyncio.gather(rig.until_group_has(0), asyncio.sleep(seconds))
    rig.stopwatch.begin("wake")
    rig.stopwatch.restart()
    worker.wake()
    await rig.catch_up()
    await rig.until_group_has(1)
    await _join(rig, *others)
    return f"{worker.name} for {seconds} s" if seconds else worker.name


async def wipe(rig, worker, rng):
    """The worker comes back with an empty state directory."""
    await _leave(rig, worker, killed=rng.random() < 0.5)
    await asyncio.to_thread(worker.wipe_state)
    await _join(rig, worker)
    return worker.name


async def stale(rig, worker, rng):
    """The worker comes back with a state directory from an earlier time."""
    if not worker.has_old_state():
        await sigterm(rig, worker, rng)
    await _leave(rig, worker, killed=rng.random() < 0.5)
    worker.swap_in_old_state()
    await _join(rig, worker)
    return worker.name


async def full_disk(rig, worker, rng):
    """The worker must exit and say why. It comes back with what the full disk was left with."""
    await _leave(rig, worker, killed=False)
    mounted = await asyncio.to_thread(worker.move_to_small_disk)
    await _join(rig, worker)
    rig.stopwatch.begin("full_disk")

    def has_exited():
        worker.fill_disk()  # again, since RocksDB deletes files
        return worker.has_exited()

    await rig.until(has_exited, f"{worker.name} to exit")
    await rig.catch_up()
    await asyncio.to_thread(worker.move_to_large_disk)
    rig.restarts += 1
    await _join(rig, worker)
    return f"{worker.name} ({'ENOSPC' if mounted else 'EFBIG'})"


async def add_partitions(rig, worker, rng):
    rig.stopwatch.begin("new_partitions")
    await rig.load.add_partitions(rig.cluster)
    await rig.catch_up()
    return "of both inputs"


async def silence(rig, worker, rng):
    """The workers' connections to one broker, or to all, never pass a byte again."""
    proxies = rig.cluster.proxies
    chosen = rng.choice([proxies, [rng.choice(proxies)]])
    rig.stopwatch.begin("broker_fault")
    count = sum(proxy.silence() for proxy in chosen)
    await _outlast_sessions(rig)
    return f"{count} connections to {len(chosen)} of the brokers"


async def rolling_restart(rig, worker, rng):
    for node in rig.cluster.nodes:
        await _lose_node(rig, Cluster.stop_node, node)
    return "of all nodes"


async def _broker_fault(end, find, rig, worker, rng):
    node, role = await find(rig, rng)
    await _lose_node(rig, end, node, is_group_coordinator=find is _group_coordinator)
    return f"node {node}{role}"


async def _any_node(rig, rng):
    return rng.choice(rig.cluster.nodes), ""


async def _leader(rig, rng):
    partitions = await rig.partitions()
    topic, number = rng.choice(sorted(partitions))
    return partitions[topic, number]["leader"], f" for {topic}:{number}"


async def _group_coordinator(rig, rng):
    return await rig.ask(partial(rig.cluster.coordinator, GROUP, rig.group), "a coordinator"), ""


async def _transaction_coordinator(rig, rng):
    """A lane's transactional id is the name of its changelog partition."""
    ids = [f"{topic}-{n}" for topic, n in await rig.partitions() if topic.endswith("-changelog")]
    chosen = rng.choice(sorted(ids))
    node = await rig.ask(partial(rig.cluster.coordinator, TRANSACTION, chosen), "a coordinator")
    return node, f" for {chosen}"


def _by_name(*faults):
    return {fault.__name__.replace("_", "-"): fault for fault in faults}


CLUSTER_FAULTS = _by_name(rolling_restart) | {
    f"{verb}-{role}": partial(_broker_fault, end, find)
    for verb, end in (("kill", Cluster.kill_node), ("freeze", Cluster.freeze_node))
    for role, find in (
        ("leader", _leader),
        ("group-coordinator", _group_coordinator),
        ("transaction-coordinator", _transaction_coordinator),
    )
}
"""These need other brokers to take over."""

FAULTS = {
    **_by_name(kill, sigterm, pause, pause_alone, wipe, stale, full_disk, add_partitions, silence),
    "broker-restart": partial(_broker_fault, Cluster.stop_node, _any_node),
    "broker-kill": partial(_broker_fault, Cluster.kill_node, _any_node),
    **CLUSTER_FAULTS,
}


def plan(kinds, count, rng):
    """The order of the faults: shuffled rounds of all kinds, so that a short run has each."""
    planned = []
    while len(planned) < count:
        planned += rng.sample(kinds, len(kinds))
    return planned[:count]


async def _end(rig, worker, killed):
    rig.stopwatch.begin("kill" if killed else "sigterm")
    if killed:
        worker.kill()
    else:
        worker.terminate()
    await rig.until(worker.has_exited, f"{worker.name} to exit")
    await asyncio.to_thread(worker.keep_old_state)


async def _leave(rig, worker, killed):
    await _end(rig, worker, killed)
    await rig.catch_up()


async def _start(rig, *workers):
    for worker in workers:
        worker.start()
    for worker in workers:
        await rig.until(worker.has_taken_a_lane, f"{worker.name} to take a lane")
    await rig.catch_up()


async def _join(rig, *workers):
    rig.stopwatch.begin("join")
    await _start(rig, *workers)


async def _lose_node(rig, end, node, is_group_coordinator=False):
    """If other nodes can take over, this one stays away until work has resumed without it."""
    cluster = rig.cluster
    rig.stopwatch.begin("broker_fault")
    await end(cluster, node)
    if len(cluster.nodes) > 1:
        await (_outlast_sessions(rig) if is_group_coordinator else rig.catch_up())
        rig.stopwatch.begin("broker_fault")
    await cluster.bring_back()
    await rig.ask(cluster.is_in_sync, "all replicas to be in sync")
    await cluster.spread_leaders()
    await rig.until_group_has(len(rig.workers))
    await rig.catch_up()


async def _outlast_sessions(rig):
    """A worker that has lost its coordinator works on, and fails only when its session ends."""
    await rig.catch_up()
    await asyncio.sleep(rig.session_seconds)
    await rig.until_group_has(len(rig.workers))
    await rig.catch_up()
