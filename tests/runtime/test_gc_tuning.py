import asyncio
import gc
import weakref

from streamproc.runtime import gc_tuning


class Ring:
    def __init__(self):
        self.next = self


async def test_a_cycle_is_collected_by_the_clock_and_the_collector_is_given_back(monkeypatch):
    monkeypatch.setattr(gc_tuning, "_PASS_SECONDS", 0.001)
    monkeypatch.setattr(gc, "freeze", lambda: None)  # the other tests' objects are not ours
    task = asyncio.create_task(gc_tuning.collect_by_the_clock())
    await asyncio.sleep(0)
    assert not gc.isenabled()
    ring = weakref.ref(Ring())
    async with asyncio.timeout(30):
        while ring():
            await asyncio.sleep(0.001)
    task.cancel()
    await asyncio.wait([task])
    assert gc.isenabled()
