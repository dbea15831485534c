"""The bytes of a file that have been read but not yet scanned."""

from collections.abc import Iterator

from streamproc.files.blocks import Blocks
from streamproc.files.items import Idle, Unreadable


class ReadBuffer:
    """The unscanned bytes of one file, which the scanner takes from the front."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self.data = bytearray()
        self.line = 1
        """The line on which `data` begins."""
        self.idle = False
        """The stream has paused, so the next `fill` may block."""
        self.ended = False
        self.failure: str | None = None
        """Why the input ended early, if it did."""

    def take(self, size: int) -> bytes:
        taken = bytes(memoryview(self.data)[:size])
        self.drop(size)
        return taken

    def drop(self, size: int) -> None:
        self.line += self.data.count(b"\n", 0, size)
        del self.data[:size]

    def fill(self, size: int = 1) -> Iterator[Idle]:
        """Read `size` more bytes, or fewer if the input ends or pauses.

        A pause is passed on only by the next call, once the caller has used what came before it.
        """
        if self.idle:
            yield Idle()
            self.idle = False
        wanted = len(self.data) + size
        try:
            for block in self._blocks:
                if isinstance(block, Idle):
                    self.idle = True
                    return
                self.data += block
                if len(self.data) >= wanted:
                    return
        except Unreadable as error:
            self.failure = str(error)
        self.ended = True
