"""How the exports name things."""

from collections.abc import Iterable

from streamproc.model.datasets import Job
from streamproc.queries.graph.trace import Node

EVERY_COLUMN = "every column"


def job_names(jobs: Iterable[Job]) -> list[str]:
    return [f"{job.engine} {job.name}".strip() for job in jobs]


def node_name(node: Node) -> str:
    table = f"{node.dataset.name} ({node.dataset.namespace})"
    return table if node.column is None else f"{node.column or EVERY_COLUMN} of {table}"
