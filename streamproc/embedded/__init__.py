"""The embedded runtime: every stage in one process, on one RocksDB, with no broker."""

from streamproc.embedded.runtime import Runtime
from streamproc.state.folder import open_database

__all__ = ["Runtime", "open_database"]
