"""The graph lane's tables that queries read."""

from streamproc.model.datasets import Dataset
from streamproc.model.edges import Edge
from streamproc.state.tables import Table

GRAPH_LANE = "graph"

EDGES = Table("edge", Edge, large=True)
"""Live edges, by `dataset_key(target) + dataset_key(source)`."""

DOWNSTREAM = Table("downstream", Dataset)
"""Each live edge's target, by `dataset_key(source) + dataset_key(target)`."""

NODES = Table("node", Dataset)
"""Datasets that have a live edge, by `text_key(name.casefold(), namespace, name)`."""
