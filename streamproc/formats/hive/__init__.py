"""The records of Hive's LineageLogger, and Impala's variant of them.

Start at `reader`. `graph` reads a record's vertices and edges, and `statement` its SQL text.
`reruns` stands before the reader, and knows a record that it has seen.
"""

from streamproc.formats.format import Format
from streamproc.formats.hive.reruns import HiveReruns

_KEYS = frozenset({"queryText", "edges", "vertices"})

FORMAT = Format(
    name="Hive",
    markers=("queryText", "vertices"),
    # Two of the three, so that the error of a record that lacks one can name it.
    claims=lambda keys: len(_KEYS.intersection(keys)) >= 2,
    reader=HiveReruns,
)
