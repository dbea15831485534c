"""When Python's collector of cycles runs, in a process that is ours alone.

A batch makes many objects and no cycles. By default the collector runs whenever objects pile up,
so it would walk every batch and find nothing, at a quarter of a worker's time.
"""

import asyncio
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

_PASS_SECONDS = 5
_PASSES_BETWEEN_FULL_ONES = 60
_MORE_OBJECTS_THAN_A_BATCH = 500_000


async def collect_by_the_clock() -> None:
    gc.freeze()
    gc.disable()
    try:
        for number in count(1):
            await asyncio.sleep(_PASS_SECONDS)
            gc.collect(1 if number % _PASSES_BETWEEN_FULL_ONES else 2)
    finally:
        gc.enable()


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """For work that has no event loop."""
    before = gc.get_threshold()
    gc.set_threshold(_MORE_OBJECTS_THAN_A_BATCH)
    try:
        yield
    finally:
        gc.set_threshold(*before)
