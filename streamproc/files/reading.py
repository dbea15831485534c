"""Read the events and record dumps in files, folders and streams."""

from collections.abc import Callable, Iterator, Sequence

from streamproc.config.settings import Limits
from streamproc.files.blocks import Blocks, read_blocks
from streamproc.files.items import Notice
from streamproc.files.objects import Objects
from streamproc.files.paths import STDIN, as_unicode, find_files
from streamproc.files.scanner import Scanner
from streamproc.files.sifter import Item, Sifter
from streamproc.files.window import Window
from streamproc.formats.registry import event_markers

_NO_LINEAGE = "no lineage found: it holds no event in a known format, and no record dump"


def read_paths(
    paths: Sequence[str], limits: Limits, on_progress: Callable[[int], None] | None = None
) -> Iterator[Item]:
    """Yield each event as a record whose topic is its path and whose offset is its line.

    A missing path raises InputError from this call, before anything is read. `on_progress` is
    given the size on disk of each block read.
    """
    return _read_files(find_files(paths), limits, on_progress)


def _read_files(
    files: list[str | Notice], limits: Limits, on_progress: Callable[[int], None] | None
) -> Iterator[Item]:
    objects = Objects(event_markers())
    for file in files:
        if isinstance(file, Notice):
            yield file
        else:
            name = "<stdin>" if file == STDIN else as_unicode(file)
            yield from _read_file(name, read_blocks(file, on_progress), objects, limits)


def _read_file(name: str, blocks: Blocks, objects: Objects, limits: Limits) -> Iterator[Item]:
    window = Window(blocks)
    sifter = Sifter(name, limits.event_bytes)
    yield from sifter.sift(Scanner(window, objects, limits.event_bytes).scan(sifter.in_log))
    if window.failure:
        yield Notice(name, window.failure, unreadable=True)
    elif not sifter.found_event:
        yield Notice(name, _NO_LINEAGE, unreadable=False)
