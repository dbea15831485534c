"""What an endpoint can reach beyond a `Deployment`, where the state directory is at hand."""

from collections.abc import Hashable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Protocol

from cachetools import TTLCache

from streamproc.queries.endpoint import Deployment
from streamproc.queries.status.workers import Workers
from streamproc.web.dead_letter_store import ServerStore


class StateHolder(Deployment, Protocol):
    """A server, or the Python client on a folder. An endpoint that takes one works in both."""

    folder: Path
    traces: TTLCache[Hashable, Any]
    """The traces that are being paged, so that each page does not cost a whole walk."""

    def in_fleet(self) -> bool: ...

    def dead_letters(self) -> AbstractAsyncContextManager[ServerStore]: ...

    async def collect_workers(self) -> Workers | None:
        """What the running processes report, or None if there is none to ask."""
        ...
