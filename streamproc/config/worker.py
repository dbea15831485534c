"""The settings of one process that runs for long: a worker, or `serve`."""

from streamproc.config.section import Positive, Section


class Worker(Section, frozen=True):
    memory_mb: Positive = 256
    """For RocksDB's caches and write buffers, however many lanes there are."""
