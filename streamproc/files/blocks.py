"""Reading a file or a stream as blocks of bytes."""

import io
import select
import sys
import time
from collections.abc import Callable, Generator, Iterator
from itertools import chain
from pathlib import Path
from typing import cast

from streamproc.files.items import Idle, Unreadable
from streamproc.files.paths import STDIN

BLOCK_BYTES = 256 * 1024

_IDLE_AFTER_SECONDS = 0.02
"""How long to wait for a stream, in all, before calling it idle. A busy pipe has short gaps too."""

_MIN_HEAD_BYTES = 8
"""Enough to tell a compression or an encoding."""
_HEAD_BYTES = 512
"""Enough to tell a tar file or a container's log."""

Blocks = Iterator[bytes | Idle]


def peek(blocks: Blocks) -> Generator[Idle, None, tuple[bytes, Blocks]]:
    """Return the first bytes, and all the blocks again. A whole line or a pause is enough."""
    head = b""
    try:
        for block in blocks:
            if isinstance(block, bytes):
                head += block
                if len(head) >= (_MIN_HEAD_BYTES if head.endswith(b"\n") else _HEAD_BYTES):
                    break
            elif len(head) >= _MIN_HEAD_BYTES:
                return head, chain([head, block], blocks)
            else:
                yield block
    except Unreadable as error:
        return head, _failing_after(head, error)
    return head, chain([head], blocks)


def _failing_after(head: bytes, error: Unreadable) -> Blocks:
    yield head
    raise error


def read_blocks(
    path: str, on_progress: Callable[[int], None]
) -> Generator[bytes | Idle, None, None]:
    """Yield a file's bytes as they are stored, and `Idle` whenever a stream pauses."""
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


def _read_open_file(file: io.BufferedIOBase, on_progress: Callable[[int], None]) -> Blocks:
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
        on_progress(len(block))
        yield block
