"""One lineage graph from Hive, Spark, Flink and Venice, forwarded as changes only.

docs/architecture.md lists the packages by layer. Start reading at `stages`.
"""

TYPE_CHECKING = False  # importing `typing` would slow the start of every command
if TYPE_CHECKING:
    from streamproc.client import connect

__all__ = ["connect"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import the client only when it is used, since it loads every query."""
        if name != "connect":
            raise AttributeError(f"module 'streamproc' has no attribute {name!r}")
        from streamproc.client import connect

        return connect
