"""The bytes that have been read but not yet understood."""

from collections.abc import Iterator

from streamproc.files.blocks import Blocks, Unreadable
from streamproc.files.items import Idle


class Window:
    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self.data = bytearray()
        self.line = 1
        """The line on which `data` begins."""
        self.idle = False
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
