"""Stopping a small compressed file that expands without end."""

from streamproc.files.blocks import Blocks
from streamproc.files.items import Idle, Unreadable

_ORDINARY_RATIO = 100
"""Up to this expansion, the work is in proportion to the size on disk, and needs no limit."""

_BLANKS = b" \t\r\n\0"
_MIN_LINE_BYTES = 16
"""Shorter lines, on average, are not a log's, and none of them is an event."""
_MAX_SHORT_ENTRIES = 10_000
"""In a row. Each is a dead letter, which costs far more than its few bytes."""


class FileProgress:
    """How much of one file on disk has been read, and how many records that gave."""

    def __init__(self) -> None:
        self.stored_bytes = 0
        self.records = 0
        self.is_packed = False
        self._short_entries = 0

    def count_record(self, value: bytes | None) -> None:
        """Raises `Unreadable` if a packed file goes on with entries too short to be events."""
        self.records += 1
        if not self.is_packed:
            return
        is_short = value is not None and len(value) < _MIN_LINE_BYTES
        self._short_entries = self._short_entries + 1 if is_short else 0
        if self._short_entries > _MAX_SHORT_ENTRIES:
            raise Unreadable(
                f"it expands to over {_MAX_SHORT_ENTRIES:,} entries in a row that are too short "
                "to be events, so the rest was not read; to read on, decompress it first"
            )


class ExpansionLimit:
    """Limits the output of one decompressor, or of all the members of one archive.

    A log may rightly expand to any size, so the limit is on a stretch with no record and no line
    of text. Nothing that long can be an event.
    """

    def __init__(self, progress: FileProgress, event_bytes: int) -> None:
        self._progress = progress
        self._event_bytes = event_bytes
        self._expanded_bytes = 0
        self._stretch_bytes = 0
        self._records = 0

    def apply(self, blocks: Blocks) -> Blocks:
        self._progress.is_packed = True
        for block in blocks:
            if not isinstance(block, Idle):
                self._count(block)
            yield block

    def _count(self, block: bytes) -> None:
        progress = self._progress
        self._expanded_bytes += len(block)
        if self._expanded_bytes <= _ORDINARY_RATIO * progress.stored_bytes:
            return
        if progress.records > self._records or _has_lines_of_text(block):
            self._records = progress.records
            self._stretch_bytes = 0
            return
        if self._stretch_bytes > self._event_bytes:
            raise Unreadable(
                f"it expands to over limits.event_bytes ({self._event_bytes:,}) with no event and "
                "no line of text, so the rest was not read; to read on, decompress it first"
            )
        self._stretch_bytes += len(block)


def _has_lines_of_text(block: bytes) -> bool:
    lines = block.count(b"\n")
    return lines > 0 and len(block.translate(None, _BLANKS)) >= lines * _MIN_LINE_BYTES
