"""What the handlers need of a runtime, and asking a question of all its lanes, near or far."""

import asyncio
from collections import defaultdict
from collections.abc import Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Protocol, TypeVar

from aiohttp import ClientError, ClientSession, ClientTimeout
from cachetools import TTLCache
from msgspec import DecodeError

from streamproc.config.settings import Config
from streamproc.formats.parser import Parser
from streamproc.queries.base import Answers, Query, ask_lanes
from streamproc.queries.status.workers import LaneReport, WorkerReport
from streamproc.runtime.intake_queue import IntakeQueue
from streamproc.runtime.waits import waits_of_no_lane
from streamproc.sinks.delivery.loop import SinkManager
from streamproc.state.rocks import Database
from streamproc.web.rpc import ASK_PATH, MSGPACK, decode_answers, encode_query
from streamproc.web.tokens import Tokens

A = TypeVar("A")

PASSED_ON = "Streamproc-Passed-On"
"""On a request from another worker, so that two cannot send one back and forth."""

_QUERY_THREADS = 2
_TRACES_KEPT = 4
_TRACE_KEPT_SECONDS = 10
_PEER_TIMEOUT = ClientTimeout(total=10, connect=3)


class PeerError(Exception):
    """Another worker gave no answer. The message says why."""


class LaneDirectory(Protocol):
    url: str
    """Of this process."""

    def here(self) -> list[str]:
        """Those whose local rows are current."""
        ...

    def elsewhere(self) -> Mapping[str, str | None]:
        """Every other, with its owner's URL, or None while it has no owner that can answer."""
        ...

    def expected(self) -> list[str]:
        """Those that some worker must report on."""
        ...

    def peers(self) -> list[str]:
        """The other workers' URLs."""
        ...

    def reports(self) -> list[LaneReport]: ...

    def is_stuck(self) -> bool:
        """Whether the stages' thread has been at one batch for too long."""
        ...


class AppContext:
    def __init__(self, config: Config, database: Database, lanes: LaneDirectory) -> None:
        self.config = config
        self.lanes = lanes
        self.tokens = Tokens(config.web)
        self.intake = IntakeQueue()
        self.sink_manager = SinkManager()
        self.folder = database.folder
        self.parser = Parser(config.hive.namespace, config.limits)
        """For the checker's thread alone."""
        self.checker = ThreadPoolExecutor(1, thread_name_prefix="intake")
        self.traces: TTLCache[Hashable, Any] = TTLCache(_TRACES_KEPT, _TRACE_KEPT_SECONDS)
        """Those that are being paged, so that each page does not cost a whole walk."""
        self._database = database
        # Off the event loop, so that a heavy question holds up no batch.
        self._threads = ThreadPoolExecutor(_QUERY_THREADS, thread_name_prefix="queries")

    def close(self) -> None:
        """Call this before the database is closed."""
        self.checker.shutdown(cancel_futures=True)
        self._threads.shutdown(cancel_futures=True)

    def report(self) -> WorkerReport:
        lanes = self.lanes.reports()
        stalled = self.lanes.is_stuck() or any(lane.stalled for lane in lanes)
        return WorkerReport(self.lanes.url, self.intake.ready, stalled, waits_of_no_lane(), lanes)

    async def ask_here(self, query: Query[A]) -> Answers[A]:
        """The snapshot is taken now, while these lanes are known to be current."""
        work = partial(ask_lanes, query, self.lanes.here(), self._database.snapshot(), self.config)
        return await asyncio.wrap_future(self._threads.submit(work))

    async def ask(self, query: Query[A]) -> Answers[A]:
        by_owner: dict[str | None, list[str]] = defaultdict(list)
        for lane, owner in self.lanes.elsewhere().items():
            if query.wants(lane):
                by_owner[owner].append(lane)
        answers = await self.ask_here(query)
        asked = (self._ask_peer(owner, query, lanes) for owner, lanes in by_owner.items())
        for part in await asyncio.gather(*asked):
            answers.by_lane |= part.by_lane
            answers.unavailable |= part.unavailable
        return answers

    async def get_from_peer(self, url: str, path: str, query: bytes | None = None) -> bytes:
        token = self.tokens.of("read") or self.tokens.of("admin")
        return await self._call_peer("POST" if query else "GET", url, path, token, query)

    async def order_peer(self, url: str, path: str) -> None:
        await self._call_peer("POST", url, path, self.tokens.of("admin"), None)

    async def _call_peer(
        self, method: str, url: str, path: str, token: str | None, query: bytes | None
    ) -> bytes:
        headers = {PASSED_ON: "1"} | ({"Content-Type": MSGPACK} if query else {})
        if token:
            headers["Authorization"] = f"Bearer {token}"
        try:
            async with (
                ClientSession(timeout=_PEER_TIMEOUT, headers=headers) as session,
                session.request(method, url + path, data=query, allow_redirects=False) as reply,
            ):
                if reply.status != 200:
                    raise PeerError(f"its worker at {url} answered {reply.status}")
                return await reply.read()
        except (ClientError, TimeoutError) as error:
            cause = type(error).__name__
            raise PeerError(f"its worker at {url} does not answer ({cause})") from None

    async def _ask_peer(self, url: str | None, query: Query[A], lanes: list[str]) -> Answers[A]:
        got: dict[str, A] = {}
        why = "it is being taken over or restored"
        try:
            if url:
                reply = await self.get_from_peer(url, f"{ASK_PATH}?here", encode_query(query))
                got = decode_answers(query, reply).by_lane
        except PeerError as error:
            why = str(error)
        except DecodeError:
            why = f"its worker at {url} is of another release"
        return Answers(
            {lane: got[lane] for lane in lanes if lane in got},
            {lane: why for lane in lanes if lane not in got},
        )
