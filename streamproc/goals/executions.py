"""The result and log of each run of a satisfier, as files."""

import fcntl
import time
from pathlib import Path
from typing import BinaryIO, Literal
from urllib.parse import quote

import msgspec
from msgspec import Struct

from streamproc.goals.partitions import Node, witness_text
from streamproc.goals.tracks import Track
from streamproc.model.digests import digest_of

Result = Literal["running", "succeeded", "failed", "timed out", "aborted"]

_UNFINISHED = "unfinished"


class Execution(Struct):
    goal: str
    witness: str
    version: str
    attempt: int
    log: str
    started_us: int
    ended_us: int | None = None
    result: Result = "running"
    error: str | None = None


class Executions:
    def __init__(self, folder: Path, track: Track) -> None:
        self._folder = folder / track.id
        self._version = track.version

    def lock(self, node: Node) -> BinaryIO | None:
        """None while another process builds it. Closing the file lets go."""
        (folder := self._folder_of(node)).mkdir(parents=True, exist_ok=True)
        file = (folder / "lock").open("wb")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file

    def begin(self, node: Node, attempt: int) -> Execution:
        log = self._folder_of(node) / f"{(now_us := time.time_ns() // 1000)}.log"
        execution = Execution(
            node.goal, witness_text(node.witness), self._version, attempt, str(log), now_us
        )
        self._save(node, execution)
        return execution

    def end(self, node: Node, execution: Execution, result: Result, error: str | None) -> None:
        execution.result, execution.error, execution.ended_us = (
            result,
            error,
            time.time_ns() // 1000,
        )
        self._save(node, execution)

    def of(self, node: Node) -> list[Execution]:
        return [_read(path) for path in sorted(self._folder_of(node).glob("*.json"))]

    def unfinished(self, goal: str) -> dict[str, Execution]:
        """By witness: each that has not succeeded since its first run that did not."""
        return {
            (each := _read(path)).witness: each
            for path in (self._folder / goal / _UNFINISHED).glob("*.json")
        }

    def _save(self, node: Node, execution: Execution) -> None:
        _write(Path(execution.log).with_suffix(".json"), execution)
        marker = self._folder / node.goal / _UNFINISHED / f"{self._folder_of(node).name}.json"
        if execution.result == "succeeded":
            marker.unlink(missing_ok=True)
        else:
            since = _read(marker).started_us if marker.exists() else execution.started_us
            _write(marker, msgspec.structs.replace(execution, started_us=since))

    def _folder_of(self, node: Node) -> Path:
        name = quote(witness_text(node.witness), safe="=,") or "all"
        return self._folder / node.goal / (name if len(name) <= 200 else digest_of(name).hex())


def _read(path: Path) -> Execution:
    return msgspec.json.decode(path.read_bytes(), type=Execution)


def _write(path: Path, execution: Execution) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".new").write_bytes(msgspec.json.encode(execution))
    path.with_suffix(".new").replace(path)
