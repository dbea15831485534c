"""The collector's settings belong to a whole process, so the test runs this file as its own."""

import asyncio
import gc
import subprocess
import sys
import weakref

from streamproc.runtime import gc_tuning


class Cycle:
    def __init__(self):
        self.next = self


async def collect_a_cycle():
    gc_tuning._PASS_SECONDS = 0.001
    task = asyncio.create_task(gc_tuning.collect_on_a_timer())
    await asyncio.sleep(0)
    assert not gc.isenabled()
    assert gc.get_freeze_count() > 1000  # a new interpreter may have a few of its own
    cycle = weakref.ref(Cycle())
    async with asyncio.timeout(30):
        while cycle():
            await asyncio.sleep(0.001)
    task.cancel()
    await asyncio.wait([task])
    assert gc.isenabled()


def test_a_cycle_is_collected_on_a_timer_and_the_collector_is_enabled_again():
    done = subprocess.run([sys.executable, __file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    asyncio.run(collect_a_cycle())
