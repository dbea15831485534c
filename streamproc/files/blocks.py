"""A file or a stream as blocks of uncompressed bytes."""

import io
import re
import select
import sys
import time
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import cast

from streamproc.files.items import Idle
from streamproc.files.paths import STDIN

BLOCK_BYTES = 256 * 1024

_PATIENCE_SECONDS = 0.02
"""How long to wait for a stream, in all, before calling it idle. A busy pipe has short gaps too."""

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_FORMAT = zlib.MAX_WBITS | 16
_HEAD_BYTES = 8
_WIDE_TEXT = re.compile(rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|\0{0,3}(?:[\t-~]\0{1,3}){2}")

Blocks = Iterator[bytes | Idle]


class Unreadable(Exception):
    """The rest of a file cannot be read."""


def read_blocks(path: str, on_progress: Callable[[int], None] | None) -> Blocks:
    with closing(_read(path, on_progress)) as stored:
        head = yield from _head(stored)
        blocks: Blocks = stored
        if head.startswith(_GZIP_MAGIC):
            blocks = _gunzip(chain([head], stored))
            head = yield from _head(blocks)
        if _WIDE_TEXT.match(head):
            raise Unreadable(
                "is UTF-16 or UTF-32, not UTF-8: save it as UTF-8, or convert it with "
                "`iconv -f UTF-16 -t UTF-8`"
            )
        yield head
        yield from blocks


def _head(blocks: Blocks) -> Generator[Idle, None, bytes]:
    head = b""
    for block in blocks:
        if isinstance(block, Idle):
            yield block
        elif len(head := head + block) >= _HEAD_BYTES:
            break
    return head


def _read(
    path: str, on_progress: Callable[[int], None] | None
) -> Generator[bytes | Idle, None, None]:
    try:
        if path == STDIN:
            yield from _drain(cast(io.BufferedIOBase, sys.stdin.buffer), on_progress)
            return
        if Path(path).is_fifo():
            yield Idle()  # Opening it waits for a writer.
        with open(path, "rb") as file:
            yield from _drain(file, on_progress)
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from None


def _drain(file: io.BufferedIOBase, on_progress: Callable[[int], None] | None) -> Blocks:
    can_pause = not file.seekable()
    patience = _PATIENCE_SECONDS
    while True:
        if can_pause:
            began = time.monotonic()
            ready, _, _ = select.select([file], [], [], max(patience, 0))
            patience -= time.monotonic() - began
            if not ready:
                yield Idle()
                # A descriptor left non-blocking by its parent would read as ended.
                select.select([file], [], [])
                patience = _PATIENCE_SECONDS
        block = file.read1(BLOCK_BYTES)
        if not block:
            return
        if on_progress:
            on_progress(len(block))
        yield block


def _gunzip(blocks: Blocks) -> Blocks:
    """The gzip module would wait on a stream without saying that it is idle."""
    member = zlib.decompressobj(_GZIP_FORMAT)
    for block in blocks:
        if isinstance(block, Idle):
            yield block
            continue
        rest, full = block, False
        while rest or full:
            if member.eof:
                if not (rest := rest.lstrip(b"\0")):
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
