"""What the handlers need of a runtime, and asking a question of all its lanes, near or far."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol, TypeVar

from aiohttp import ClientError, ClientSession, ClientTimeout
from msgspec import DecodeError

from streamproc.config.settings import Config
from streamproc.queries.asking import Answers, Question, ask_lanes
from streamproc.queries.questions import ASK_PATH, MSGPACK, decode_answers, encode_question
from streamproc.state.rocks import Database

A = TypeVar("A")

_QUERY_THREADS = 2
_PEER_TIMEOUT = ClientTimeout(total=30, connect=3)


class Lanes(Protocol):
    def here(self) -> list[str]:
        """Those whose local rows are current."""
        ...

    def elsewhere(self) -> Mapping[str, str | None]:
        """Every other, with its owner's URL, or None while it has no owner that can answer."""
        ...


class Site:
    def __init__(self, config: Config, database: Database, lanes: Lanes) -> None:
        self.config = config
        self.lanes = lanes
        self._database = database
        # Off the event loop, so that a heavy question holds up no batch.
        self._threads = ThreadPoolExecutor(_QUERY_THREADS, thread_name_prefix="queries")

    def close(self) -> None:
        """Call this before the database is closed."""
        self._threads.shutdown(cancel_futures=True)

    async def ask_here(self, question: Question[A]) -> Answers[A]:
        """The snapshot is taken now, while these lanes are known to be current."""
        work = partial(
            ask_lanes, question, self.lanes.here(), self._database.snapshot(), self.config
        )
        return await asyncio.wrap_future(self._threads.submit(work))

    async def ask(self, question: Question[A]) -> Answers[A]:
        by_owner: dict[str | None, list[str]] = defaultdict(list)
        for lane, owner in self.lanes.elsewhere().items():
            if question.wants(lane):
                by_owner[owner].append(lane)
        answers = await self.ask_here(question)
        asked = (_ask_peer(owner, question, lanes) for owner, lanes in by_owner.items())
        for part in await asyncio.gather(*asked):
            answers.by_lane |= part.by_lane
            answers.unavailable |= part.unavailable
        return answers


async def _ask_peer(url: str | None, question: Question[A], lanes: list[str]) -> Answers[A]:
    got: dict[str, A] = {}
    why = "it is being taken over or restored"
    try:
        if url:
            async with (
                ClientSession(timeout=_PEER_TIMEOUT, raise_for_status=True) as session,
                session.post(
                    f"{url}{ASK_PATH}?here",
                    data=encode_question(question),
                    headers={"Content-Type": MSGPACK},
                    allow_redirects=False,
                ) as response,
            ):
                got = decode_answers(question, await response.read()).by_lane
    except (ClientError, TimeoutError, DecodeError) as error:
        why = f"its worker at {url} does not answer ({type(error).__name__})"
    return Answers(
        {lane: got[lane] for lane in lanes if lane in got},
        {lane: why for lane in lanes if lane not in got},
    )
