"""Advice on the two commonest faults in how Hive is set up."""

from streamproc.config.settings import Hive
from streamproc.queries.graph import GraphView

DEFAULT_HIVE = Hive().namespace


def empty_writes_hint(count: int) -> str:
    return (
        f"{count:,} Hive {'write' if count == 1 else 'writes'} came with empty lineage, and erased "
        "nothing. Either hive.lineage.statement.filter leaves out that kind of statement, or Hive "
        "could not match the query's columns to the table's."
    )


def metastore_beside_default(graph: GraphView) -> str | None:
    """Costs a few seeks, whatever the size of the graph."""
    if DEFAULT_HIVE not in graph.namespaces(DEFAULT_HIVE):
        return None
    return next((other for other in graph.namespaces("hive://") if other != DEFAULT_HIVE), None)
