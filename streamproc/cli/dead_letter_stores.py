"""Opening the store of dead letters that a command's options name.

Each function runs `work` on the store, closes it, and returns what `work` returned. Kafka's
client is imported only when the store is a topic.
"""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

import click
import msgspec

from streamproc.cli.client import QueryClient
from streamproc.cli.kafka_runner import on_kafka
from streamproc.cli.local_run import ResultWriter, open_embedded
from streamproc.cli.output.exits import WRONG_USAGE, CommandError
from streamproc.cli.output.progress import ProgressBar
from streamproc.config.settings import Config
from streamproc.embedded.runtime import Runtime
from streamproc.model.dumps import load_dead_letter
from streamproc.operations.dead_letters.directory import DirectoryStore
from streamproc.operations.dead_letters.store import DeadLetterStore, WritableDeadLetterStore
from streamproc.queries.base import MAX_PER_PAGE
from streamproc.queries.ingest.dead_letters import (
    DeadLettersResponse,
    DeadLetterSummary,
    RawDeadLetter,
    RawDeadLetterResponse,
)
from streamproc.state.folder import open_database
from streamproc.state.rocks import Database

if TYPE_CHECKING:
    from streamproc.kafka.admin import Admin

T = TypeVar("T")

_ROUTE = "/api/v1/dead-letters"


class ServerStore:
    """A `DeadLetterStore` over the HTTP API of a server or a worker."""

    def __init__(self, client: QueryClient) -> None:
        self.unavailable: dict[str, str] = {}
        self._client = client

    async def summaries(self) -> list[DeadLetterSummary]:
        summaries = []
        first_page = f"{_ROUTE}?limit={MAX_PER_PAGE}"
        path = first_page
        while True:
            page = self._get_json(path, DeadLettersResponse)
            summaries += page.letters
            self.unavailable |= page.unavailable
            if not page.next:
                return summaries
            path = f"{first_page}&cursor={quote(page.next)}"

    async def get(self, dead_letter_id: str) -> RawDeadLetter:
        """The server answers this only for the admin token, if it has tokens."""
        path = f"{_ROUTE}/{quote(dead_letter_id, safe='', errors='replace')}"
        response = self._get_json(path, RawDeadLetterResponse)
        return RawDeadLetter(response.letter, load_dead_letter(bytes(response.dump)))

    def _get_json(self, path: str, response_type: type[T]) -> T:
        try:
            return msgspec.json.decode(self._client.get(path), type=response_type)
        except msgspec.DecodeError:
            raise CommandError("what answers at --url is not streamproc of this release") from None


def with_store_to_read(
    client: QueryClient, config: Config, work: Callable[[DeadLetterStore], Awaitable[T]]
) -> T:
    """The store is the server of --url, the directory of --state, or else the topic."""
    if client.url:
        return _run_blocking(work(ServerStore(client)))
    if not client.state:
        return _with_topic(config, work)
    with Database(client.state, read_only=True) as database:
        if database.is_replica():
            raise CommandError(
                f"{client.state} is a worker's folder, and a fleet's dead letters are on its "
                "topic; give --config without --state",
                WRONG_USAGE,
            )
        return _run_blocking(work(DirectoryStore(database)))


def with_store_to_purge(
    state: Path | None, config: Config, work: Callable[[WritableDeadLetterStore], Awaitable[T]]
) -> T:
    """The store is the directory of --state, or else the topic."""
    if not state:
        return _with_writable_topic(config, work)
    _require_existing(state)
    with open_database(state, config.worker.memory_mb) as database:
        return _run_blocking(work(DirectoryStore(database)))


def with_store_to_replay(
    state: Path | None,
    config: Config,
    work: Callable[[WritableDeadLetterStore], Awaitable[T]],
    *,
    records_out: Path | None,
    dead_letters_out: Path | None,
) -> T:
    """As for a purge, but a directory also gets a runtime, whose output is that of `run`."""
    if not state:
        if records_out or dead_letters_out:
            raise click.UsageError(
                "The output files go with --state. A fleet writes to its topics."
            )
        return _with_writable_topic(config, work)
    _require_existing(state)
    with open_embedded(config, state, (), records_out, dead_letters_out) as (database, files):
        delivery = ResultWriter(ProgressBar(None), *files, keeps_state=True)
        return _run_blocking(work(DirectoryStore(database, Runtime(database, config, delivery))))


def _require_existing(state: Path) -> None:
    """Fail on a mistyped directory, which opening it for writing would turn into a new state."""
    Database(state, read_only=True).close()


def _run_blocking(work: Awaitable[T]) -> T:
    """Run work that blocks. `asyncio.run` would put off Ctrl-C until the work next yields."""
    with asyncio.Runner() as runner:
        return runner.get_loop().run_until_complete(work)


def _with_topic(config: Config, work: Callable[[DeadLetterStore], Awaitable[T]]) -> T:
    from streamproc.operations.dead_letters.topic import TopicStore

    async def load_and_work(admin: "Admin") -> T:
        store = TopicStore(config, admin)
        await store.load()
        return await work(store)

    return on_kafka(config, load_and_work)


def _with_writable_topic(
    config: Config, work: Callable[[WritableDeadLetterStore], Awaitable[T]]
) -> T:
    from streamproc.kafka.topic_specs import TopicNames
    from streamproc.kafka.writer import open_writer
    from streamproc.operations.dead_letters.topic import WritableTopicStore

    async def load_and_work(admin: "Admin") -> T:
        async with open_writer(config.kafka, TopicNames(config).dead_letter_writer) as writer:
            store = WritableTopicStore(config, admin, writer)
            await store.load()
            return await work(store)

    return on_kafka(config, load_and_work)
