"""The last run of a satisfier at each path, recorded in the store that has the path.

So every process that can see the files also knows whether their run succeeded, and when it began.
"""

import posixpath
from typing import Any
from uuid import uuid4

import msgspec
from msgspec import Struct

from streamproc.goals.executions import Execution, ExecutionResult
from streamproc.model.digests import digest_of

RUNS_FOLDER = ".streamproc-runs"
"""Engines skip a name that begins with a dot."""


class PathRun(Struct):
    """It is stored as JSON, by field name."""

    started_us: int
    """Unless it succeeded, the start of the first run since the last success."""
    ended_us: int | None
    result: ExecutionResult

    @staticmethod
    def of(execution: Execution) -> "PathRun":
        return PathRun(execution.started_us, execution.ended_us, execution.result)


class PathRuns:
    """The runs at the paths of one template, kept in its last folder that has no variable."""

    def __init__(self, filesystem: Any, template: str) -> None:
        self._filesystem = filesystem
        self._root = posixpath.dirname(template.rstrip("/").partition("${")[0])
        self._folder = posixpath.join(self._root, RUNS_FOLDER)

    def read(self, paths: list[str]) -> dict[str, PathRun]:
        """By path, for those that have a run."""
        try:
            listed = self._filesystem.ls(self._folder, detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        names = set(map(posixpath.basename, listed))
        return {path: self._read(path) for path in paths if self._name(path) in names}

    def record(self, path: str, execution: Execution) -> None:
        run = PathRun.of(execution)
        file = posixpath.join(self._folder, self._name(path))
        if run.result != "succeeded" and self._filesystem.exists(file):
            before = self._read(path)
            if before.result != "succeeded":
                run.started_us = before.started_us
        # By a rename, so that another process never reads half a file.
        temporary = f"{file}.{uuid4().hex}"
        self._filesystem.makedirs(self._folder, exist_ok=True)
        self._filesystem.pipe_file(temporary, msgspec.json.encode(run))
        self._filesystem.mv(temporary, file)

    def _read(self, path: str) -> PathRun:
        text = self._filesystem.cat_file(posixpath.join(self._folder, self._name(path)))
        return msgspec.json.decode(text, type=PathRun)

    def _name(self, path: str) -> str:
        return f"{digest_of(path.removeprefix(self._root)).hex()}.json"
