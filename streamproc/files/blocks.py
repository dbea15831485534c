"""Reading a file or a stream as blocks of uncompressed UTF-8."""

import io
import select
import sys
import time
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import cast

from streamproc.files.encoding import SAMPLE_BYTES, as_utf8, may_be_wide
from streamproc.files.items import Idle, Unreadable
from streamproc.files.paths import STDIN

BLOCK_BYTES = 256 * 1024

_IDLE_AFTER_SECONDS = 0.02
"""How long to wait for a stream, in all, before calling it idle. A busy pipe has short gaps too."""

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_FORMAT = zlib.MAX_WBITS | 16
_HEAD_BYTES = 8

Blocks = Iterator[bytes | Idle]


def read_blocks(path: str, on_progress: Callable[[int], None] | None) -> Blocks:
    """Yield a file's content, without gzip and in UTF-8, and `Idle` whenever a stream pauses."""
    with closing(_read(path, on_progress)) as stored:
        blocks: Blocks = stored
        head = yield from _read_head(blocks, _HEAD_BYTES)
        if head.startswith(_GZIP_MAGIC):
            blocks = _gunzip(chain([head], stored))
            head = yield from _read_head(blocks, _HEAD_BYTES)
        if may_be_wide(head):
            head += yield from _read_head(blocks, SAMPLE_BYTES - len(head))
            yield from as_utf8(head, chain([head], blocks))
        else:
            yield head
            yield from blocks


def _read_head(blocks: Blocks, size: int) -> Generator[Idle, None, bytes]:
    """Join blocks until they make at least `size` bytes, or the input ends."""
    head = b""
    while len(head) < size:
        block = next(blocks, None)
        if block is None:
            break
        if isinstance(block, Idle):
            yield block
        else:
            head += block
    return head


def _read(
    path: str, on_progress: Callable[[int], None] | None
) -> Generator[bytes | Idle, None, None]:
    try:
        if path == STDIN:
            yield from _read_open_file(cast(io.BufferedIOBase, sys.stdin.buffer), on_progress)
            return
        if Path(path).is_fifo():
            yield Idle()  # Opening it waits for a writer.
        with open(path, "rb") as file:
            yield from _read_open_file(file, on_progress)
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from None


def _read_open_file(file: io.BufferedIOBase, on_progress: Callable[[int], None] | None) -> Blocks:
    can_pause = not file.seekable()
    seconds_left = _IDLE_AFTER_SECONDS
    while True:
        if can_pause:
            began = time.monotonic()
            ready, _, _ = select.select([file], [], [], max(seconds_left, 0))
            seconds_left -= time.monotonic() - began
            if not ready:
                yield Idle()
                # A descriptor left non-blocking by its parent would read as ended.
                select.select([file], [], [])
                seconds_left = _IDLE_AFTER_SECONDS
        block = file.read1(BLOCK_BYTES)
        if not block:
            return
        if on_progress:
            on_progress(len(block))
        yield block


def _gunzip(blocks: Blocks) -> Blocks:
    """Decompress by hand, because the gzip module would block on a stream without an `Idle`."""
    member = zlib.decompressobj(_GZIP_FORMAT)
    for block in blocks:
        if isinstance(block, Idle):
            yield block
            continue
        rest = block
        full = False  # the output was cut at BLOCK_BYTES, so more may be left in the decompressor
        while rest or full:
            if member.eof:
                rest = rest.lstrip(b"\0")  # padding may follow a member
                if not rest:
                    break
                member = zlib.decompressobj(_GZIP_FORMAT)
            try:
                text = member.decompress(rest, BLOCK_BYTES)
            except zlib.error as error:
                raise Unreadable(f"the gzip data is corrupt ({error})") from None
            yield text
            rest = member.unused_data if member.eof else member.unconsumed_tail
            full = len(text) == BLOCK_BYTES
    if not member.eof:
        raise Unreadable("the gzip data is truncated: only its beginning was read")
