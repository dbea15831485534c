"""The faults. Each ends with three workers at work and the backlog gone."""

import asyncio


async def kill(rig, worker, rng):
    if rng.random() < 0.5:
        await _leave(rig, worker, killed=True)
        await _join(rig, worker)
        return
    # As under a supervisor: it is back while the group still waits for its old self.
    await _end(rig, worker, killed=True)
    worker.start()
    await rig.until(worker.has_taken_a_lane, f"{worker.name} to take a lane")
    await rig.catch_up()


async def sigterm(rig, worker, rng):
    await _leave(rig, worker, killed=False)
    await _join(rig, worker)


async def pause(rig, worker, rng):
    """Its lanes are read by the others before it wakes, so its session has surely expired."""
    rig.stopwatch.begin("pause")
    worker.pause()
    await rig.catch_up()
    rig.stopwatch.begin("wake")
    worker.wake()
    await rig.until(worker.has_taken_a_lane, f"{worker.name} to take a lane")
    await rig.catch_up()


async def wipe(rig, worker, rng):
    """The worker comes back with an empty state directory."""
    await _leave(rig, worker, killed=rng.random() < 0.5)
    await asyncio.to_thread(worker.wipe_state)
    await _join(rig, worker)


async def stale(rig, worker, rng):
    """The worker comes back with a state directory from an earlier time."""
    if not worker.has_old_state():
        await sigterm(rig, worker, rng)
    await _leave(rig, worker, killed=rng.random() < 0.5)
    worker.swap_in_old_state()
    await _join(rig, worker)


async def broker_restart(rig, worker, rng):
    await _restart_broker(rig, rig.broker.stop)


async def broker_kill(rig, worker, rng):
    await _restart_broker(rig, rig.broker.kill)


FAULTS = {
    fault.__name__.replace("_", "-"): fault
    for fault in (kill, sigterm, pause, wipe, stale, broker_restart, broker_kill)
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


async def _join(rig, worker):
    rig.stopwatch.begin("join")
    worker.start()
    await rig.until(worker.has_taken_a_lane, f"{worker.name} to take a lane")
    await rig.catch_up()


async def _restart_broker(rig, end):
    rig.stopwatch.begin("broker")
    await asyncio.to_thread(end)
    await asyncio.to_thread(rig.broker.start)
    await rig.catch_up()
