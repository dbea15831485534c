"""Schedules Python's cycle collector. It affects the whole process, so only commands use it.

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


async def collect_on_a_timer() -> None:
    """Until cancelled, collect every few seconds instead of whenever objects pile up."""
    gc.freeze()  # what exists at startup stays, and need not be walked again
    gc.disable()
    try:
        for number in count(1):
            await asyncio.sleep(_PASS_SECONDS)
            is_full = number % _PASSES_BETWEEN_FULL_ONES == 0
            gc.collect(generation=2 if is_full else 1)
    finally:
        gc.enable()


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Collect only once more objects have piled up than a batch makes. It needs no event loop."""
    before = gc.get_threshold()
    gc.set_threshold(_MORE_OBJECTS_THAN_A_BATCH)
    try:
        yield
    finally:
        gc.set_threshold(*before)
