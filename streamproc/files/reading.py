"""Read the events and record dumps in files, folders and streams."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from msgspec.structs import replace

from streamproc.config.settings import Limits, Sql
from streamproc.files.blocks import peek, read_blocks
from streamproc.files.buffer import ReadBuffer
from streamproc.files.classifier import Classifier, FileItem
from streamproc.files.container_logs import as_printed
from streamproc.files.dbt.reader import DbtReader
from streamproc.files.encoding import as_utf8
from streamproc.files.expansion import FileProgress
from streamproc.files.file_readers import FileReader, Reading, TextFile
from streamproc.files.items import Notice, Unreadable
from streamproc.files.objects import ObjectProbe
from streamproc.files.paths import STDIN, as_unicode, find_files
from streamproc.files.query_logs.reader import QueryLogReader
from streamproc.files.scanner import Scanner
from streamproc.files.sql_files import SqlFileReader
from streamproc.files.unpacking import PlainFile, unpack
from streamproc.files.wrappers import Unwrapper
from streamproc.formats.registry import event_markers
from streamproc.model.records import Record
from streamproc.naming.credentials import address_without_credentials

_NO_LINEAGE = "no lineage found: it holds no event in a known format, and no record dump"
_NONE_AT_ALL = "neither this nor any other input holds an event; check the paths and the format"

_FILE_READERS: tuple[Callable[[Reading], FileReader], ...] = (
    DbtReader,
    SqlFileReader,
    QueryLogReader,
)
"""The first that claims a file reads it. Any other file is searched for events."""


def read_paths(
    paths: Sequence[str],
    limits: Limits,
    on_progress: Callable[[int], None] | None = None,
    sql: Sql | None = None,
) -> Iterator[FileItem]:
    """Yield each event as a record whose topic is its path and whose offset is its line.

    A missing path raises InputError from this call, before anything is read. `on_progress` is
    given the size on disk of each block read. If there is input but no event in any of it, the last
    item is a notice that counts as unreadable.
    """
    files = find_files(paths)
    if sql and sql.namespace:  # it is copied into records, which topics and dead letters keep
        sql = replace(sql, namespace=address_without_credentials(sql.namespace))
    reading = Reading([each for each in files if isinstance(each, str)], limits, sql or Sql())
    return _Reader(reading, on_progress).read(files)


class _Reader:
    """Reads the files of one command, and notices if all of them together give nothing."""

    def __init__(self, reading: Reading, on_progress: Callable[[int], None] | None) -> None:
        limits = reading.limits
        self._file_readers = [make(reading) for make in _FILE_READERS]
        self._event_bytes = limits.event_bytes
        self._on_progress = on_progress
        self._probe = ObjectProbe(event_markers())
        self._unwrapper = Unwrapper(self._probe, limits.event_bytes)
        self._found_event = False
        self._first_without_lineage: str | None = None
        """Of the files that are not empty."""

    def read(self, files: list[str | Notice]) -> Iterator[FileItem]:
        for file in files:
            if isinstance(file, Notice):
                yield file
            else:
                yield from self._read_stored(file)
        for reader in self._file_readers:
            yield from self._counted(reader.finish(), FileProgress())
        if self._first_without_lineage and not self._found_event:
            yield Notice(self._first_without_lineage, _NONE_AT_ALL, unreadable=True)

    def _read_stored(self, path: str) -> Iterator[FileItem]:
        name = "<stdin>" if path == STDIN else as_unicode(path)
        progress = FileProgress()

        def advance(size: int) -> None:
            progress.stored_bytes += size
            if self._on_progress:
                self._on_progress(size)

        with closing(read_blocks(path, advance)) as blocks:
            for file in unpack(name, blocks, progress, self._event_bytes):
                if isinstance(file, PlainFile):
                    yield from self._read_plain(file, progress)
                else:
                    yield file

    def _read_plain(self, file: PlainFile, progress: FileProgress) -> Iterator[FileItem]:
        head, blocks = yield from peek(as_utf8(file.blocks))
        reader = next((each for each in self._file_readers if each.claims(file.name, head)), None)
        if reader is None:
            yield from self._read_events(PlainFile(file.name, blocks), progress)
            return
        try:
            yield from self._counted(reader.read(TextFile(file.name, head, blocks)), progress)
        except Unreadable as error:
            yield Notice(file.name, str(error), unreadable=True)

    def _counted(self, items: Iterator[FileItem], progress: FileProgress) -> Iterator[FileItem]:
        for item in items:
            if isinstance(item, Record):
                self._found_event = True
                progress.count_record(item.value)
            yield item

    def _read_events(self, file: PlainFile, progress: FileProgress) -> Iterator[FileItem]:
        classifier = Classifier(file.name, self._event_bytes)
        text = as_printed(file.blocks, self._event_bytes, classifier.note_log_line)
        buffer = ReadBuffer(text)
        parts = Scanner(buffer, self._probe, self._event_bytes).scan_in_bulk(classifier.in_log)
        try:
            for item in classifier.classify(self._unwrapper.unwrap(parts)):
                if isinstance(item, Record):
                    progress.count_record(item.value)
                yield item
            failure = buffer.failure
        except Unreadable as error:
            failure = str(error)
        self._found_event = self._found_event or classifier.found_event
        if failure:
            yield Notice(file.name, failure, unreadable=True)
        elif not classifier.found_event:
            yield Notice(file.name, _NO_LINEAGE, unreadable=False)
            if not classifier.is_empty:
                self._first_without_lineage = self._first_without_lineage or file.name
