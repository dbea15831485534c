"""The graph as queries read it: its live edges and nodes. `edges.EdgeWriter` writes them.

A rebuild keeps all four of those tables, because they are what consumers have been told. It
compares the rebuilt claims with them, and emits only the difference.
"""

from msgspec import Struct

from streamproc.model.datasets import Dataset, Job
from streamproc.model.edges import Edge
from streamproc.state.keys import text_key
from streamproc.state.tables import Table

EDGES = Table("edge", Edge, large=True, on_rebuild="keep")
"""By `dataset_key(target) + dataset_key(source)`: each live edge.

A row may leave jobs out. Read it through `shares.with_all_jobs`.
"""


class EdgeEnd(Struct, frozen=True, array_like=True, gc=False):
    """An edge's target, and its job if it has only one.

    That spares a trace by table the row in `EDGES`, which is large and lies far from the last.
    """

    namespace: str
    name: str
    only_job: Job | None = None
    """None says nothing of the edge's jobs."""

    @staticmethod
    def of(edge: Edge) -> "EdgeEnd":
        only_job = edge.jobs[0] if len(edge.jobs) + edge.more_jobs == 1 else None
        return EdgeEnd(edge.target.namespace, edge.target.name, only_job)

    @property
    def target(self) -> Dataset:
        return Dataset(self.namespace, self.name)


DOWNSTREAM = Table("downstream", EdgeEnd, on_rebuild="keep")
"""By `dataset_key(source) + dataset_key(target)`: each live edge."""

NODES = Table("node", Dataset, on_rebuild="keep")
"""By `node_key`: each dataset that has a live edge."""

ADDED = Table("edge-added", int, on_rebuild="keep")
"""By the key in `EDGES`: when the edge last entered the graph, in milliseconds."""

GOAL_MARKS = Table("goal-mark", tuple[bool, int], on_rebuild="keep")
"""By track, goal and witness: whether an operator marked it ready, and when, in microseconds.

A rebuild keeps it, because no event can bring it back.
"""


def node_key(node: Dataset) -> bytes:
    """A key that sorts by name in any case, so that a search by name is a range."""
    return text_key(node.name.casefold(), node.namespace, node.name)
