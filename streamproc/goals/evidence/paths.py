"""Evidence from a filesystem or an object store."""

from datetime import datetime
from typing import Any

from streamproc.goals.definitions import Evidence
from streamproc.goals.partitions import GoalPartitions, Node
from streamproc.goals.readiness import Found

_TIME_KEYS = ("mtime", "LastModified", "last_modified", "updated")


def look_at_paths(evidence: Evidence, space: GoalPartitions, nodes: list[Node]) -> list[Found]:
    from fsspec.core import url_to_fs  # slow to import

    # The store is chosen before any value is filled in, so that none can name another.
    store, template = url_to_fs(evidence.path)
    store.invalidate_cache()
    return [_look(store, space.fill(template, node).rstrip("/"), evidence) for node in nodes]


def _look(store: Any, path: str, evidence: Evidence) -> Found:
    try:
        about = store.info(path)
    except (FileNotFoundError, NotADirectoryError):
        return Found(f"{path} does not exist")
    files = store.find(path, detail=True) if about["type"] == "directory" else {path: about}
    done = [each for name, each in files.items() if name.endswith(f"{path}/_SUCCESS")]
    if evidence.success_file and not done:
        return Found(f"{path} has no _SUCCESS")
    if (size := sum(each["size"] for each in files.values())) < evidence.min_bytes:
        return Found(f"{path} has {size:,} of {evidence.min_bytes:,} bytes")
    times = [time for each in files.values() or [about] if (time := _time_us(each)) is not None]
    return Found(None, max(times, default=None))


def _time_us(about: dict[str, Any]) -> int | None:
    time = next((about[key] for key in _TIME_KEYS if about.get(key)), None)
    time = datetime.fromisoformat(time) if isinstance(time, str) else time
    return (
        None
        if time is None
        else round(1e6 * (time.timestamp() if isinstance(time, datetime) else time))
    )
