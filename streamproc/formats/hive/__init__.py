"""The records of Hive's LineageLogger, and Impala's variant of them."""

from streamproc.formats.format import Format
from streamproc.formats.hive.reader import HiveReader

_KEYS = frozenset({"queryText", "edges", "vertices"})

FORMAT = Format(
    name="Hive",
    markers=("queryText", "vertices"),
    # Two of the three, so that a record that lacks one is told which.
    claims=lambda keys: len(_KEYS.intersection(keys)) >= 2,
    reader=HiveReader,
)
