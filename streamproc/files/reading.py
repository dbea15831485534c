"""Read the events and record dumps in files, folders and streams."""

from collections.abc import Callable, Iterator, Sequence

from streamproc.config.settings import Limits
from streamproc.files.blocks import Blocks, read_blocks
from streamproc.files.buffer import ReadBuffer
from streamproc.files.classifier import Classifier, FileItem
from streamproc.files.items import Notice
from streamproc.files.objects import ObjectProbe
from streamproc.files.paths import STDIN, as_unicode, find_files
from streamproc.files.scanner import Scanner
from streamproc.formats.registry import event_markers

_NO_LINEAGE = "no lineage found: it holds no event in a known format, and no record dump"


def read_paths(
    paths: Sequence[str], limits: Limits, on_progress: Callable[[int], None] | None = None
) -> Iterator[FileItem]:
    """Yield each event as a record whose topic is its path and whose offset is its line.

    A missing path raises InputError from this call, before anything is read. `on_progress` is
    given the size on disk of each block read.
    """
    return _read_files(find_files(paths), limits, on_progress)


def _read_files(
    files: list[str | Notice], limits: Limits, on_progress: Callable[[int], None] | None
) -> Iterator[FileItem]:
    probe = ObjectProbe(event_markers())
    for file in files:
        if isinstance(file, Notice):
            yield file
        else:
            name = "<stdin>" if file == STDIN else as_unicode(file)
            yield from _read_file(name, read_blocks(file, on_progress), probe, limits)


def _read_file(name: str, blocks: Blocks, probe: ObjectProbe, limits: Limits) -> Iterator[FileItem]:
    buffer = ReadBuffer(blocks)
    classifier = Classifier(name, limits.event_bytes)
    scanner = Scanner(buffer, probe, limits.event_bytes)
    yield from classifier.classify(scanner.scan(classifier.in_log))
    if buffer.failure:
        yield Notice(name, buffer.failure, unreadable=True)
    elif not classifier.found_event:
        yield Notice(name, _NO_LINEAGE, unreadable=False)
