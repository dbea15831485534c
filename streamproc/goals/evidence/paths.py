"""Evidence from a filesystem or an object store."""

import asyncio
import logging
from datetime import datetime
from typing import Any

from streamproc.goals.definitions import Evidence
from streamproc.goals.evidence.path_runs import RUNS_FOLDER, PathRun, PathRuns
from streamproc.goals.evidence.state_reader import EvidenceError
from streamproc.goals.executions import Execution, ExecutionStore
from streamproc.goals.partitions import GoalNode, GoalPartitions, witness_text
from streamproc.goals.readiness import Observation
from streamproc.model.errors import system_fault
from streamproc.naming.credentials import without_credentials

log = logging.getLogger(__name__)

_NOT_OUTPUT = ("_temporary", ".spark-staging", ".hive-staging", "_tmp.", RUNS_FOLDER)
"""How the names of folders begin whose files are no part of the data, or not yet."""

_MODIFIED_KEYS = ("mtime", "LastModified", "last_modified", "updated")
"""Each fsspec filesystem has its own name for a file's modification time."""

_FILE_CLOCK_SLACK_US = 20_000  # the kernel gives files a time from a coarser clock than ours


class PathEvidence:
    """`{ path = ... }`: the path exists, and was not left by a satisfier that did not succeed."""

    def __init__(self, evidence: Evidence, executions: ExecutionStore | None) -> None:
        self._evidence = evidence
        self._executions = executions

    async def observe(self, partitions: GoalPartitions, nodes: list[GoalNode]) -> list[Observation]:
        try:
            return await asyncio.to_thread(self._observe_paths, partitions, nodes)
        except Exception as error:  # each store's library has errors of its own
            message = f"cannot look at {self._evidence.path}: {system_fault(error)}"
            raise EvidenceError(without_credentials(message)) from None

    def record(self, partitions: GoalPartitions, node: GoalNode, execution: Execution) -> None:
        """Record a satisfier's run in the path's store, which this process may be denied."""
        try:
            filesystem, template = self._open()
            path = partitions.fill(template, node).rstrip("/")
            PathRuns(filesystem, template).record(path, execution)
        except Exception as error:
            message = f"Cannot record the run beside {self._evidence.path}: {error}."
            log.warning("%s Only goals.runs has its result.", without_credentials(message))

    def _open(self) -> tuple[Any, str]:
        """The filesystem is chosen before any value is filled in, so that none can change it."""
        from fsspec.core import url_to_fs  # slow to import

        filesystem, template = url_to_fs(self._evidence.path)
        filesystem.invalidate_cache()
        return filesystem, template

    def _observe_paths(
        self, partitions: GoalPartitions, nodes: list[GoalNode]
    ) -> list[Observation]:
        filesystem, template = self._open()
        paths = [partitions.fill(template, node).rstrip("/") for node in nodes]
        observations = [self._observe_path(filesystem, path) for path in paths]
        # Runs are read after files, so that a run which begins meanwhile is seen.
        runs = PathRuns(filesystem, template).read(paths)
        unfinished = self._executions.unfinished(partitions.goal.name) if self._executions else {}
        for node, path in zip(nodes, paths, strict=True):
            own = unfinished.get(witness_text(node.witness))
            if own and (path not in runs or runs[path].started_us < own.started_us):
                runs[path] = PathRun.of(own)
        return list(map(_given_run, map(runs.get, paths), observations))

    def _observe_path(self, filesystem: Any, path: str) -> Observation:
        try:
            info = filesystem.info(path)
        except (FileNotFoundError, NotADirectoryError):
            return Observation(f"{path} does not exist")
        files = {"": info}
        if info["type"] == "directory":
            found = filesystem.find(path, detail=True)
            files = {name.partition(f"{path}/")[2]: file for name, file in found.items()}
            files = {name: file for name, file in files.items() if not _is_in(name, _NOT_OUTPUT)}
        if self._evidence.success_file and "_SUCCESS" not in files:
            return Observation(f"{path} has no _SUCCESS")
        size = sum(file["size"] for file in files.values())
        if size < self._evidence.min_bytes:
            return Observation(f"{path} has {size:,} of {self._evidence.min_bytes:,} bytes")
        if not files:
            return Observation(f"{path} has no finished file")
        times = {name: time for name, file in files.items() if (time := _modified_us(file))}
        data_times = (time for name, time in times.items() if not _is_in(name, ("_", ".")))
        written_us = max(times.values(), default=None)
        return Observation(None, written_us, started_us=min(data_times, default=written_us))


def _is_in(name: str, beginnings: tuple[str, ...]) -> bool:
    """Whether a file's name begins so, or that of a folder above it."""
    return any(part.startswith(beginnings) for part in name.split("/"))


def _modified_us(info: dict[str, Any]) -> int | None:
    time = next((info[key] for key in _MODIFIED_KEYS if info.get(key)), None)
    if time is None:
        return None
    if isinstance(time, str):
        time = datetime.fromisoformat(time)
    seconds: float = time.timestamp() if isinstance(time, datetime) else time
    return round(seconds * 1e6)


def _given_run(run: PathRun | None, observed: Observation) -> Observation:
    """Files that were last written during a run are as new as its start, or else incomplete."""
    written_us = observed.written_us
    if run is None or written_us is None:
        return observed
    if not run.started_us - _FILE_CLOCK_SLACK_US <= written_us <= (run.ended_us or written_us):
        return observed
    if run.result == "succeeded":
        return observed._replace(started_us=run.started_us)
    outcome = "has not ended" if run.result == "running" else "did not succeed"
    return Observation(f"its files are from a run that {outcome}", cleared_us=run.started_us)
