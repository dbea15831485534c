"""The witnesses that a `goals` command names, with their track, evidence and marks."""

import asyncio
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from streamproc.cli.client import QueryClient
from streamproc.cli.output.exits import WRONG_USAGE, CommandError
from streamproc.config.settings import Config
from streamproc.embedded.graph_writer import EmbeddedGraphWriter
from streamproc.goals.evidence.collect import EvidenceCollector
from streamproc.goals.evidence.marks import MarkChoice, set_mark
from streamproc.goals.evidence.state_reader import EvidenceError
from streamproc.goals.executions import ExecutionStore
from streamproc.goals.partitions import GoalNode, GoalPartitions, witness_text
from streamproc.goals.tracks import choose_track, load_track, load_tracks
from streamproc.queries.base import Answers, Query
from streamproc.state.folder import open_database
from streamproc.state.store import StateError


def track_file(track: str | None) -> Path | None:
    """The file that `--track` names, or None if it names a track of the configured directory."""
    return Path(track) if track and (track.endswith(".toml") or "/" in track) else None


class GoalSelection:
    """Resolves GOAL, WITNESS and `--track`, and reaches their evidence through the client."""

    def __init__(
        self, client: QueryClient, config: Config, track: str | None, goal: str, witness: str
    ) -> None:
        self._client = client
        self._one_writer = asyncio.Lock()  # a state directory can be opened for writing only once
        if file := track_file(track):
            self.track = choose_track([load_track(file)], None, goal)
            tracks_directory = file.parent
        else:
            self.track = choose_track(load_tracks(config.goals.tracks, track), track, goal)
            tracks_directory = Path(config.goals.tracks or "")
        self.roots = GoalPartitions(self.track, self.track.goal(goal)).parse(witness)
        runs = config.goals.runs_folder(client.state or tracks_directory)
        self.executions = ExecutionStore(runs, self.track)
        ask = self._ask if client.state or client.url else None
        self.collector = EvidenceCollector(self.track, ask, self.executions)

    async def mark(self, node: GoalNode, mark: MarkChoice = "ready") -> None:
        client = self._client
        witness = witness_text(node.witness)
        if client.url:
            parameters = urlencode(
                {"track": self.track.id, "goal": node.goal, "witness": witness, "mark": mark}
            )
            await asyncio.to_thread(client.post, f"/api/v1/goal-marks?{parameters}")
            return
        if not client.state:
            raise CommandError("a mark is kept in the state; give --state or --url", WRONG_USAGE)
        async with self._one_writer:
            with open_database(client.state) as database:
                now_us = time.time_ns() // 1000
                await EmbeddedGraphWriter(database).commit(
                    lambda state: set_mark(state, self.track.id, node.goal, witness, mark, now_us)
                )

    async def _ask(self, query: Query[Any]) -> Answers[Any]:
        try:
            return await asyncio.to_thread(self._client.ask_afresh, query)
        except (CommandError, StateError) as error:
            raise EvidenceError(str(error)) from None
