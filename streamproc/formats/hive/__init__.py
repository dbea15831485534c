"""The records of Hive's LineageLogger, and Impala's variant of them.

Start at `reader`. `graph` reads a record's vertices and edges, and `statement` its SQL text.
"""

from streamproc.formats.format import Format
from streamproc.formats.hive.reader import HiveReader

_KEYS = frozenset({"queryText", "edges", "vertices"})

FORMAT = Format(
    name="Hive",
    markers=("queryText", "vertices"),
    # Two of the three, so that the error of a record that lacks one can name it.
    claims=lambda keys: len(_KEYS.intersection(keys)) >= 2,
    reader=HiveReader,
)
