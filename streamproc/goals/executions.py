"""The result and log of each run of a satisfier, kept as files.

Under the track's directory, `GOAL/WITNESS/` has a lock, and a `.log` and a `.json` for each run.
`GOAL/unfinished/` has one file for each witness whose latest run has not succeeded.
"""

import fcntl
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal
from urllib.parse import quote

import msgspec
from msgspec import Struct

from streamproc.goals.partitions import GoalNode, witness_text
from streamproc.goals.tracks import Track
from streamproc.model.digests import digest_of

ExecutionResult = Literal["running", "succeeded", "failed", "timed out", "aborted"]

_UNFINISHED = "unfinished"
_MAX_DIRECTORY_NAME = 200


class Execution(Struct):
    """One attempt of a satisfier at one witness. It is stored as JSON, by field name."""

    goal: str
    witness: str
    version: str
    """The version of the track that it ran under."""
    attempt: int
    log: str
    """The path of its log."""
    started_us: int
    ended_us: int | None = None
    result: ExecutionResult = "running"
    error: str | None = None


class ExecutionStore:
    """Records a track's executions, and keeps two processes from building the same witness."""

    def __init__(self, directory: Path, track: Track) -> None:
        self._directory = directory / track.id
        self._version = track.version

    def try_lock(self, node: GoalNode) -> BinaryIO | None:
        """None while another process builds the witness. Closing the file releases the lock."""
        directory = self._directory_of(node)
        directory.mkdir(parents=True, exist_ok=True)
        file = (directory / "lock").open("wb")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file

    def begin(self, node: GoalNode, attempt: int) -> Execution:
        now_us = time.time_ns() // 1000
        execution = Execution(
            goal=node.goal,
            witness=witness_text(node.witness),
            version=self._version,
            attempt=attempt,
            log=str(self._directory_of(node) / f"{now_us}.log"),
            started_us=now_us,
        )
        self._save(node, execution)
        return execution

    def end(
        self, node: GoalNode, execution: Execution, result: ExecutionResult, error: str | None
    ) -> None:
        execution.result = result
        execution.error = error
        execution.ended_us = time.time_ns() // 1000
        self._save(node, execution)

    def history(self, node: GoalNode) -> list[Execution]:
        """The oldest first."""
        return [_read(path) for path in sorted(self._directory_of(node).glob("*.json"))]

    def last_successes(self, goal: str, nodes: list[GoalNode]) -> dict[GoalNode, Execution]:
        """The latest execution that succeeded, for each of the goal's witnesses that has one."""
        have_run = {path.name for path in (self._directory / goal).glob("*")}
        return {
            node: execution
            for node in (nodes if have_run else ())
            if self._directory_of(node).name in have_run
            for execution in self.history(node)
            if execution.result == "succeeded"
        }

    def unfinished(self, goal: str) -> dict[str, Execution]:
        """By witness, the latest execution where that has not succeeded.

        Its `started_us` is that of the first execution since the last success, so that it spans
        every file that the failed runs may have left.
        """
        executions = []
        for path in (self._directory / goal / _UNFINISHED).glob("*.json"):
            with suppress(FileNotFoundError):  # the run has just succeeded
                executions.append(_read(path))
        return {execution.witness: execution for execution in executions}

    def _save(self, node: GoalNode, execution: Execution) -> None:
        _write(Path(execution.log).with_suffix(".json"), execution)
        marker = self._directory / node.goal / _UNFINISHED / f"{self._directory_of(node).name}.json"
        if execution.result == "succeeded":
            marker.unlink(missing_ok=True)
        else:
            since_us = _read(marker).started_us if marker.exists() else execution.started_us
            _write(marker, msgspec.structs.replace(execution, started_us=since_us))

    def _directory_of(self, node: GoalNode) -> Path:
        name = quote(witness_text(node.witness), safe="=,") or "all"
        if len(name) > _MAX_DIRECTORY_NAME:
            name = digest_of(name).hex()
        return self._directory / node.goal / name


def _read(path: Path) -> Execution:
    return msgspec.json.decode(path.read_bytes(), type=Execution)


def _write(path: Path, execution: Execution) -> None:
    """By a rename, so that another process never reads half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_suffix(".new")
    temporary.write_bytes(msgspec.json.encode(execution))
    temporary.replace(path)
