"""Running several jobs as one."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any


async def all_of(jobs: Iterable[Coroutine[Any, Any, None]]) -> None:
    """The first error ends them all, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
