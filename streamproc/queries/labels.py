"""How text for people names jobs and nodes, and keeps names harmless."""

from collections.abc import Iterable

from streamproc.model.datasets import Job
from streamproc.queries.graph.trace import Node

EVERY_COLUMN = "every column"


def job_name(job: Job) -> str:
    return f"{job.engine} {job.name}".strip()


def job_names(jobs: Iterable[Job]) -> list[str]:
    return [job_name(job) for job in jobs]


def abridged(names: Iterable[str], limit: int) -> list[str]:
    """Return the first `limit` names, followed by "N more" if there are others."""
    listed = list(names)
    if len(listed) > limit:
        listed[limit:] = [f"{len(listed) - limit:,} more"]
    return listed


def escape_unprintable(text: str) -> str:
    """Write each control character as its Python escape."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def node_name(node: Node) -> str:
    table = f"{node.dataset.name} ({node.dataset.namespace})"
    return table if node.column is None else f"{node.column or EVERY_COLUMN} of {table}"
