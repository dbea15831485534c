"""The database of one embedded run."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from streamproc.state.rocks import Database


@contextmanager
def open_database(folder: Path | None = None) -> Iterator[Database]:
    """With no folder, the state is temporary. It is still on disk, as it may outgrow memory."""
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(TemporaryDirectory(prefix="streamproc-")))
        yield stack.enter_context(Database(folder))
