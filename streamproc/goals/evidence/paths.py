"""Evidence from a filesystem or an object store."""

import asyncio
from datetime import datetime
from typing import Any

from streamproc.goals.definitions import Evidence
from streamproc.goals.evidence.state_reader import EvidenceError
from streamproc.goals.executions import Execution, ExecutionStore
from streamproc.goals.partitions import GoalNode, GoalPartitions, witness_text
from streamproc.goals.readiness import Observation
from streamproc.naming.credentials import without_credentials

_MODIFIED_KEYS = ("mtime", "LastModified", "last_modified", "updated")
"""Each fsspec filesystem has its own name for a file's modification time."""

_FILE_CLOCK_SLACK_US = 20_000  # the kernel gives files a time from a coarser clock than ours


class PathEvidence:
    """`{ path = ... }`: the path exists, and was not left by a satisfier that did not succeed."""

    def __init__(self, evidence: Evidence, executions: ExecutionStore | None) -> None:
        self._evidence = evidence
        self._executions = executions

    async def observe(self, partitions: GoalPartitions, nodes: list[GoalNode]) -> list[Observation]:
        unfinished = self._executions.unfinished(partitions.goal.name) if self._executions else {}
        try:
            observations = await asyncio.to_thread(self._observe_paths, partitions, nodes)
        except Exception as error:  # each store's library has errors of its own
            message = f"cannot look at {self._evidence.path}: {error}"
            raise EvidenceError(without_credentials(message)) from None
        return [
            _unless_left_by(unfinished.get(witness_text(node.witness)), observed)
            for node, observed in zip(nodes, observations, strict=True)
        ]

    def _observe_paths(
        self, partitions: GoalPartitions, nodes: list[GoalNode]
    ) -> list[Observation]:
        from fsspec.core import url_to_fs  # slow to import

        # The filesystem is chosen before any value is filled in, so that no value can change it.
        filesystem, template = url_to_fs(self._evidence.path)
        filesystem.invalidate_cache()
        paths = (partitions.fill(template, node).rstrip("/") for node in nodes)
        return [self._observe_path(filesystem, path) for path in paths]

    def _observe_path(self, filesystem: Any, path: str) -> Observation:
        try:
            info = filesystem.info(path)
        except (FileNotFoundError, NotADirectoryError):
            return Observation(f"{path} does not exist")
        files = filesystem.find(path, detail=True) if info["type"] == "directory" else {path: info}
        has_success_file = any(name.endswith(f"{path}/_SUCCESS") for name in files)
        if self._evidence.success_file and not has_success_file:
            return Observation(f"{path} has no _SUCCESS")
        size = sum(file["size"] for file in files.values())
        if size < self._evidence.min_bytes:
            return Observation(f"{path} has {size:,} of {self._evidence.min_bytes:,} bytes")
        times = [_modified_us(each) for each in files.values() or [info]]
        return Observation(None, max((time for time in times if time is not None), default=None))


def _modified_us(info: dict[str, Any]) -> int | None:
    time = next((info[key] for key in _MODIFIED_KEYS if info.get(key)), None)
    if time is None:
        return None
    if isinstance(time, str):
        time = datetime.fromisoformat(time)
    seconds: float = time.timestamp() if isinstance(time, datetime) else time
    return round(seconds * 1e6)


def _unless_left_by(run: Execution | None, observed: Observation) -> Observation:
    """Files that were last written during an unfinished run may be incomplete."""
    written_us = observed.written_us
    if run is None or written_us is None:
        return observed
    if not run.started_us - _FILE_CLOCK_SLACK_US <= written_us <= (run.ended_us or written_us):
        return observed
    outcome = "has not ended" if run.result == "running" else "did not succeed"
    return Observation(f"its files are from a run that {outcome}")
