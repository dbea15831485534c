"""The tables that a rebuild keeps."""

from streamproc.sinks.delivery.tables import SINK_TABLES
from streamproc.stages.graph import history
from streamproc.stages.graph.edges import DEGREES, PARTS_BY_JOB, REMOVED
from streamproc.stages.graph.resolver import RULES
from streamproc.stages.graph.tables import ADDED, DOWNSTREAM, EDGES, GOAL_MARKS, NODES

PUBLISHED = frozenset(
    table.name
    for table in (
        *(EDGES, ADDED, DOWNSTREAM, NODES, DEGREES, REMOVED, PARTS_BY_JOB),
        *(history.CHANGES, history.SPAN, RULES),
        *SINK_TABLES,
        GOAL_MARKS,
    )
)
"""The graph lane's tables that say what readers and catalogs were told. A rebuild keeps them."""
