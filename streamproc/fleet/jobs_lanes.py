"""Keeps the graph from publishing while jobs are looked for in the wrong partitions."""

from streamproc.state.store import StateError
from streamproc.state.tables import State, Table

JOBS_LANES = Table("jobs-lanes", int, on_rebuild="clear")
"""One row of the graph lane: the number of lanes over which the jobs' state is spread."""


def require_same_jobs_lanes(graph: State, topic: str, partitions: int) -> None:
    """Refuse to go on if the jobs topic has gained partitions, and no import has moved the jobs."""
    stored = graph[JOBS_LANES].get(b"")
    if stored is None:
        graph[JOBS_LANES].put(b"", partitions)
    elif stored != partitions:
        raise StateError(
            f'"{topic}" has {partitions} partitions, but the state of the jobs is spread over '
            f"{stored}. Stop every worker, and move it with `streamproc state import`; if you "
            "have no backup, make one first with `streamproc state export`"
        )
