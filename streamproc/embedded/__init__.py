"""The embedded runtime: every stage in one process, on one RocksDB, with no broker.

Start with `runtime`, which has the order of a commit. `async_runtime` runs it on a thread for
asyncio callers, `kafka_feed` reads topics into it, and `graph_writer` lets the sinks commit.
`parser_pool` spreads the parsing of slow input over the cores, for `run`.
"""

from streamproc.embedded.runtime import Runtime
from streamproc.state.folder import open_database

__all__ = ["Runtime", "open_database"]
