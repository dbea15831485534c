"""The embedded runtime: every stage in one process, on one RocksDB, with no broker."""

from streamproc.embedded.database import open_database
from streamproc.embedded.runtime import Runtime

__all__ = ["Runtime", "open_database"]
