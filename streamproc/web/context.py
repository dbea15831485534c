"""What a handler can reach: this process, and through it the lanes of the whole deployment."""

import asyncio
from collections import defaultdict
from collections.abc import Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from functools import partial
from itertools import chain
from typing import Any, Protocol, TypeVar, cast

from aiohttp import ClientError, ClientSession, ClientTimeout
from cachetools import TTLCache
from more_itertools import unique_everseen
from msgspec import DecodeError, json

from streamproc import native
from streamproc.config.settings import Config
from streamproc.formats.parser import Parser
from streamproc.kafka.ends import partition_ends
from streamproc.model.datasets import Dataset
from streamproc.model.errors import connection_fault
from streamproc.queries.base import Answers, Query
from streamproc.queries.endpoint import ApiError, ask_graph
from streamproc.queries.graph.raw_names import RawNamesQuery
from streamproc.queries.status.refused import RefusedQuery
from streamproc.queries.status.workers import (
    WORKERS_PATH,
    LaneReport,
    Membership,
    Reload,
    WorkerReport,
    Workers,
    join_reports,
)
from streamproc.queries.unprocessed import NamingDeadLetters
from streamproc.runtime.intake_queue import IntakeQueue
from streamproc.runtime.waits import process_waits
from streamproc.sinks.delivery.loop import SinkManager
from streamproc.state.rocks import Database
from streamproc.web.backlog import await_backlog
from streamproc.web.dead_letter_store import ServerStore, open_store
from streamproc.web.query_threads import NOT_RUNNING, QueryThreads
from streamproc.web.request_log import RequestLog
from streamproc.web.rpc import ASK_PATH, MSGPACK, decode_answers, encode_query
from streamproc.web.tokens import Tokens

A = TypeVar("A")

FORWARDED_HEADER = "Streamproc-Passed-On"
"""Set on a request from another worker, so that two cannot send one back and forth."""

_MAX_CACHED_TRACES = 4
_TRACE_CACHE_SECONDS = 10
_REPORT_SECONDS = 5  # a frozen peer must not make a scrape, which has 10 s by default, time out
_PEER_TOKEN_SECONDS = 60
_PEER_TIMEOUT = ClientTimeout(total=10, connect=3)


class PeerError(Exception):
    """Another worker gave no answer. The message says why."""


class LaneDirectory(Protocol):
    """Where each lane runs, as the runtime knows it."""

    url: str
    """Where this process serves HTTP."""

    def here(self) -> list[str]:
        """The lanes whose rows in this process are current."""
        ...

    def elsewhere(self) -> Mapping[str, str | None]:
        """Every other lane, with its worker's URL, or None while no worker can answer for it."""
        ...

    def expected(self) -> list[str]:
        """The lanes that some worker must report on."""
        ...

    def peers(self) -> list[str]:
        """The other workers' URLs."""
        ...

    def membership(self) -> Membership | None:
        """This worker's place in its group, or None if there is no group."""
        ...

    def reports(self) -> list[LaneReport]:
        """The status of each lane in this process."""
        ...

    def is_stuck(self) -> bool:
        """Whether the process should be restarted, whatever its lanes report."""
        ...


class AppContext:
    """What every handler is given. It is the `Deployment` of a server, or of one fleet worker."""

    def __init__(self, config: Config, database: Database, lanes: LaneDirectory) -> None:
        self.config = config
        self.lanes = lanes
        self.tokens = Tokens(config.web)
        self.requests = RequestLog()
        self.last_reload: Reload | None = None
        self.intake = IntakeQueue()
        self.sink_manager = SinkManager()
        self.folder = database.folder
        self.parser = Parser(config.hive.namespace, config.limits, config.sql)
        """Checks posted events. Only the thread of `checker` may use it."""
        self.checker = ThreadPoolExecutor(1, thread_name_prefix="intake")
        self.traces: TTLCache[Hashable, Any] = TTLCache(_MAX_CACHED_TRACES, _TRACE_CACHE_SECONDS)
        """The traces that are being paged, so that each page does not cost a whole walk."""
        self.database = database
        self.exporting = asyncio.Lock()
        """Exports take turns, since each keeps a thread and a snapshot."""
        self._taken_by_peer: TTLCache[tuple[str, str], str] = TTLCache(1_000, _PEER_TOKEN_SECONDS)
        self._queries = QueryThreads(database, lambda: self.lanes.here())
        self._scrapes = QueryThreads(database, lambda: self.lanes.here(), 1)

    def close(self) -> None:
        """Stop the threads. Call this before the database is closed."""
        self.checker.shutdown(cancel_futures=True)
        self._queries.close()
        self._scrapes.close()

    def reconfigure(self, config: Config) -> None:
        """Use it for every request from now on, and for what the sinks send."""
        self.config = config
        self.traces.clear()
        for runner in self.sink_manager.runners.values():
            runner.reconfigure(config)

    def report(self) -> WorkerReport:
        """Report on this process and its lanes."""
        lanes = self.lanes.reports()
        stalled = self.lanes.is_stuck() or any(lane.stalled for lane in lanes)
        forwarding = native.describe() if self.config.forwards_records else None
        return WorkerReport(
            self.lanes.url,
            self.intake.ready,
            stalled,
            process_waits(),
            lanes,
            forwarding,
            self.lanes.membership(),
            self.last_reload,
        )

    async def ask_here(self, query: Query[A]) -> Answers[A]:
        """Run a query on the lanes of this process alone."""
        if isinstance(query, RefusedQuery):
            return Answers({self.lanes.url: cast(A, self.requests.refusals(self.lanes.url))})
        return await self._queries.ask(query, self.config)

    async def ask_for_metrics(self, query: Query[A]) -> Answers[A]:
        """The same on a thread of its own, so that slow questions make no scrape time out."""
        return await self._scrapes.ask(query, self.config)

    async def ask(self, query: Query[A]) -> Answers[A]:
        """Run a query on every lane that it wants, asking other workers for theirs."""
        by_owner: dict[str | None, list[str]] = defaultdict(list)
        for lane, owner in self.lanes.elsewhere().items():
            if query.wants(lane):
                by_owner[owner].append(lane)
        if isinstance(query, RefusedQuery):
            by_owner = {url: [url] for url in self.lanes.peers()}
        answers = await self.ask_here(query)
        asked = (self._ask_peer(owner, query, lanes) for owner, lanes in by_owner.items())
        for part in await asyncio.gather(*asked):
            answers.add(part)
        return answers

    async def await_backlog(self) -> list[str]:
        return await await_backlog(self.collect_workers, partial(partition_ends, self.config.kafka))

    def in_fleet(self) -> bool:
        return bool(self.lanes.expected())

    def dead_letters(self) -> AbstractAsyncContextManager[ServerStore]:
        return open_store(self, has_peers=bool(self.lanes.elsewhere()))

    async def dead_letters_naming(self, datasets: list[Dataset]) -> NamingDeadLetters:
        if not datasets:
            return NamingDeadLetters([])
        try:
            names = await ask_graph(self, RawNamesQuery(datasets))
            async with self.dead_letters() as store:
                naming = await store.count_naming(names)
        except ApiError as error:
            return NamingDeadLetters([0] * len(datasets), [str(error)])
        naming.unread = [
            f"not every dead letter in {part} was searched: {why}"
            for part, why in store.unavailable.items()
        ]
        return naming

    async def collect_workers(self) -> Workers:
        """Join this process's report with those of all other workers, which are asked at once."""
        reports = [self.report()]
        unreachable: dict[str, str] = {}
        expected = self.lanes.expected()

        async def fetch_report(url: str) -> None:
            try:
                async with asyncio.timeout(_REPORT_SECONDS):
                    reply = await self.get_from_peer(url, f"{WORKERS_PATH}?here")
                reports.append(json.decode(reply, type=WorkerReport))
            except TimeoutError:
                unreachable[url] = f"it has not answered within {_REPORT_SECONDS} s"
            except PeerError as error:
                unreachable[url] = str(error)
            except DecodeError:
                unreachable[url] = "it is of another release"

        await asyncio.gather(*(fetch_report(url) for url in self.lanes.peers()))
        return join_reports(reports, unreachable, expected)

    async def get_from_peer(self, url: str, path: str, query: bytes | None = None) -> bytes:
        """Read from another worker: GET a path, or POST an encoded query to it."""
        return await self._call_peer(url, path, "read", query)

    async def post_to_peer(self, url: str, path: str) -> None:
        """POST to an admin route of another worker."""
        await self._call_peer(url, path, "admin", None)

    async def _call_peer(self, url: str, path: str, role: str, query: bytes | None) -> bytes:
        """Try each token, as two workers' differ during a rotation. One that worked goes first."""
        method = "POST" if query or role == "admin" else "GET"
        taken = self._taken_by_peer.get((url, role))
        tokens = chain([taken] if taken else [], self.tokens.for_peers(role, "admin"))
        for token in unique_everseen(chain(tokens, [""])):
            status, body = await self._request_peer(method, url, path, token, query)
            if status != 401:
                self._taken_by_peer.setdefault((url, role), token)
                break
            self._taken_by_peer.pop((url, role), None)
        if query and status == 400:  # it could not decode the query
            raise PeerError(f"its worker at {url} is of another release")
        if status != 200:
            raise PeerError(f"its worker at {url} answered {status}")
        return body

    async def _request_peer(
        self, method: str, url: str, path: str, token: str, query: bytes | None
    ) -> tuple[int, bytes]:
        headers = {FORWARDED_HEADER: "1"}
        if query:
            headers["Content-Type"] = MSGPACK
        if token:
            headers["Authorization"] = f"Bearer {token}"
        try:
            async with (
                ClientSession(timeout=_PEER_TIMEOUT, headers=headers) as session,
                session.request(method, url + path, data=query, allow_redirects=False) as reply,
            ):
                return reply.status, await reply.read()
        except (ClientError, TimeoutError) as error:
            cause = connection_fault(error)
            raise PeerError(f"its worker at {url} does not answer ({cause})") from None

    async def _ask_peer(self, url: str | None, query: Query[A], lanes: list[str]) -> Answers[A]:
        """Ask one worker about its lanes. Any that it does not answer for is unavailable."""
        answers: Answers[A] = Answers()
        reason = NOT_RUNNING
        try:
            if url:
                reply = await self.get_from_peer(url, f"{ASK_PATH}?here", encode_query(query))
                answers = decode_answers(query, reply)
        except PeerError as error:
            reason = str(error)
        except DecodeError:
            reason = f"its worker at {url} is of another release"
        answered = answers.by_lane
        return Answers(
            {lane: answered[lane] for lane in lanes if lane in answered},
            {lane: reason for lane in lanes if lane not in answered},
            answers.left_out,
            answers.scope_error,
        )
