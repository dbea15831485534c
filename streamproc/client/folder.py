"""Answers questions from a state directory, which another process may be writing to."""

import asyncio
from collections.abc import Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from cachetools import TTLCache

from streamproc.client.errors import BadQuestion, Unavailable, error_of
from streamproc.client.pages import AskOnce
from streamproc.client.questions import Question
from streamproc.config.settings import Config
from streamproc.model.datasets import Dataset
from streamproc.model.lanes import DEAD_LETTER_LANE, GRAPH_LANE
from streamproc.operations.lanes.reader import lanes_to_ask, open_reader
from streamproc.queries.base import Answers, Query, ask_lanes
from streamproc.queries.endpoint import ApiError, Parameters, ask_graph
from streamproc.queries.graph.raw_names import RawNamesQuery
from streamproc.queries.ingest.naming_dead_letters import NamingDeadLettersQuery
from streamproc.queries.unprocessed import NamingDeadLetters
from streamproc.state.rocks import Database
from streamproc.state.store import StateError
from streamproc.web.dead_letter_store import ServerStore, open_store

A = TypeVar("A")

_WORKER_FOLDER = "a worker's folder shows no backlog or dead letters; ask the worker's URL"


class Folder:
    """A state directory. It is opened for each answer, so each sees the latest commit."""

    def __init__(self, path: Path, config: Config) -> None:
        self._path = path
        self._config = config

    @staticmethod
    def at(path: Path, config: Config) -> "Folder":
        """A wrong path fails here, and a later change of the working directory does no harm."""
        folder = Folder(path.expanduser().absolute(), config)
        with folder.open():
            return folder

    def __str__(self) -> str:
        return str(self._path)

    @contextmanager
    def open(self) -> Iterator[AskOnce]:
        """All the pages that are read in this block are of one commit."""
        try:
            with open_reader(self._path, self._config) as database:
                yield partial(_ask, _OpenFolder(self._path, database, self._config))
        except (StateError, OSError) as error:
            raise Unavailable(str(error)) from None


def _ask(folder: "_OpenFolder", question: Question, parameters: Parameters) -> Any:
    if question.needs_server:
        raise BadQuestion(f"only a running server can answer {question.name}: connect to its URL")

    async def answer() -> object:
        return await question.endpoint.function(folder, parameters)

    try:
        # The caller's thread may be running an event loop already, as a notebook's does.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(lambda: asyncio.run(answer())).result()
    except ApiError as error:
        raise error_of(error.status, str(error), msgspec.to_builtins(error.details)) from None


class _OpenFolder:
    """A state directory at one commit, as the `StateHolder` of an endpoint."""

    def __init__(self, folder: Path, database: Database, config: Config) -> None:
        self.folder = folder
        self.config = config
        self.traces: TTLCache[Hashable, Any] = TTLCache(1, inf)
        self._database = database

    def in_fleet(self) -> bool:
        return self._database.is_replica()

    async def ask(self, query: Query[A]) -> Answers[A]:
        lanes = lanes_to_ask(self._database)
        answers = ask_lanes(query, lanes, self._database, self.config)
        if GRAPH_LANE not in lanes and query.wants(GRAPH_LANE):
            why = f"{self.folder} is the folder of a worker that does not hold the graph"
            answers.unavailable[GRAPH_LANE] = why
        return answers

    ask_here = ask

    async def await_backlog(self) -> list[str]:
        return [_WORKER_FOLDER] if self.in_fleet() else []

    async def collect_workers(self) -> None:
        return None

    def dead_letters(self) -> AbstractAsyncContextManager[ServerStore]:
        if self.in_fleet():
            raise ApiError(503, _WORKER_FOLDER)
        return open_store(self, has_peers=False)

    async def dead_letters_naming(self, datasets: list[Dataset]) -> NamingDeadLetters:
        none = [0] * len(datasets)
        if not datasets:
            return NamingDeadLetters(none)
        try:
            query = NamingDeadLettersQuery(await ask_graph(self, RawNamesQuery(datasets)))
        except ApiError as error:
            return NamingDeadLetters(none, [str(error)])
        return (await self.ask(query)).by_lane.get(DEAD_LETTER_LANE, NamingDeadLetters(none))
