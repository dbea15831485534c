"""How the `goals` commands reach a track, its evidence and its marks."""

import asyncio
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from streamproc.cli.client import QueryClient
from streamproc.cli.output.exits import WRONG_USAGE, CommandError
from streamproc.config.settings import Config
from streamproc.embedded.graph_writer import EmbeddedGraphWriter
from streamproc.goals.evidence.collect import EvidenceError, Observer
from streamproc.goals.evidence.writes import set_marks
from streamproc.goals.executions import Executions
from streamproc.goals.partitions import GoalPartitions, Node, witness_text
from streamproc.goals.tracks import Track, choose, load_folder, load_track
from streamproc.queries.base import Answers, Query
from streamproc.state.folder import open_database
from streamproc.state.store import StateError


def is_a_file(track: str | None) -> bool:
    return bool(track and (track.endswith(".toml") or "/" in track))


class Access:
    def __init__(
        self, client: QueryClient, config: Config, track: str | None, goal: str, witness: str
    ) -> None:
        self._where = client
        self._writing = asyncio.Lock()
        if is_a_file(track):
            self.track: Track = choose([load_track(Path(track or ""))], None, goal)
        else:
            self.track = choose(load_folder(config.goals.tracks), track, goal)
        self.roots = GoalPartitions(self.track, self.track.goal(goal)).read(witness)
        beside = Path(track or "").parent if is_a_file(track) else Path(config.goals.tracks or "")
        self.executions = Executions(config.goals.runs_folder(client.state or beside), self.track)
        self.observer = Observer(
            self.track, self._ask if client.state or client.url else None, self.executions
        )

    async def mark(self, node: Node, mark: str = "ready") -> None:
        client, witness = self._where, witness_text(node.witness)
        if client.url:
            query = urlencode(
                {"track": self.track.id, "goal": node.goal, "witness": witness, "mark": mark}
            )
            await asyncio.to_thread(client.post, f"/api/v1/goal-marks?{query}")
            return
        if not client.state:
            raise CommandError("a mark is kept in the state; give --state or --url", WRONG_USAGE)
        async with self._writing:
            with open_database(client.state) as database:
                now_us = time.time_ns() // 1000
                await EmbeddedGraphWriter(database).commit(
                    lambda state: set_marks(
                        state, self.track.id, node.goal, [witness], mark, now_us
                    )
                )

    async def _ask(self, query: Query[Any]) -> Answers[Any]:
        try:
            return await asyncio.to_thread(self._where.ask_afresh, query)
        except (CommandError, StateError) as error:
            raise EvidenceError(str(error)) from None
