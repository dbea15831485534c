"""Opening a state directory for the embedded runtime."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from streamproc.state.rocks import Database
from streamproc.state.store import StateError


@contextmanager
def open_database(folder: Path | None = None, memory_mb: int = 256) -> Iterator[Database]:
    """Open a state directory for writing, and create it if need be. A worker's is refused.

    With no `folder`, the state is temporary. It is still on disk, as it may outgrow memory.
    """
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(TemporaryDirectory(prefix="streamproc-")))
        database = stack.enter_context(Database(folder, memory_mb=memory_mb))
        if database.is_replica():
            raise StateError(
                f"{folder} is a worker's folder, which must stay a copy of its changelogs; give "
                "another --state, or use: streamproc send"
            )
        yield database
