"""The graph lane's tables that queries read."""

from streamproc.model.datasets import Dataset
from streamproc.model.edges import Edge
from streamproc.state.keys import text_key
from streamproc.state.tables import Table

EDGES = Table("edge", Edge, large=True, on_rebuild="keep")
"""Live edges, by `dataset_key(target) + dataset_key(source)`."""

DOWNSTREAM = Table("downstream", Dataset, on_rebuild="keep")
"""Each live edge's target, by `dataset_key(source) + dataset_key(target)`."""

NODES = Table("node", Dataset, on_rebuild="keep")
"""Datasets that have a live edge, by `node_key`."""

ADDED = Table("edge-added", int, on_rebuild="keep")
"""When each live edge last entered the graph, under the key that it has in EDGES."""

GOAL_MARKS = Table("goal-mark", tuple[bool, int], on_rebuild="keep")
"""An operator's word on a witness, by track, goal and witness. No event can bring it back."""


def node_key(node: Dataset) -> bytes:
    return text_key(node.name.casefold(), node.namespace, node.name)
