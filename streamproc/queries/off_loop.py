"""Where an endpoint does long work on what its queries gave."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from streamproc.runtime.intake_first import answering

P = ParamSpec("P")
T = TypeVar("T")

_threads = ThreadPoolExecutor(2, thread_name_prefix="answers")


async def off_loop(work: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
    """Like `asyncio.to_thread`, whose threads Kafka's clients and the sinks need to find free."""
    return await asyncio.wrap_future(_threads.submit(answering()(work), *arguments, **named))
