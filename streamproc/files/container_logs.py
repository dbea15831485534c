"""Restoring what a container printed, from the log that Docker or Kubernetes keeps of it.

Both wrap each line, and split a long one into pieces of 16 KB.
"""

import re
from collections.abc import Callable, Iterator

import msgspec

from streamproc.files.blocks import Blocks, peek
from streamproc.files.items import Idle, Unreadable
from streamproc.model.text import decode_text

_CRI_LINE = re.compile(rb"\d{4}-\d\d-\d\dT\S{8,30} (stdout|stderr) ([PF]) ")
_CONTAINER_LINE = re.compile(
    rb'^(?:\{"log": ?"|\{"stream": ?"std(?:out|err)"|%b)' % _CRI_LINE.pattern, re.MULTILINE
)


class _DockerLine(msgspec.Struct):
    log: str
    stream: str


_decode_docker_line = msgspec.json.Decoder(_DockerLine).decode


def as_printed(blocks: Blocks, max_line_bytes: int, on_log: Callable[[], None]) -> Blocks:
    """Unwrap a container's log, after calling `on_log`. Any other file passes unchanged."""
    head, blocks = yield from peek(blocks)
    if not _CONTAINER_LINE.search(head):
        yield from blocks
        return
    on_log()
    joiner = _LineJoiner(max_line_bytes)
    try:
        for block in blocks:
            yield block if isinstance(block, Idle) else b"".join(joiner.feed(block))
    except Unreadable:
        yield joiner.finish()
        raise
    yield joiner.finish()


class _LineJoiner:
    """Joins pieces where the first one stood, and keeps every line's number."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._unended = bytearray()
        """The log's last line, until its newline has been read."""
        self._held: list[bytearray] = []
        """The output since the first line that still lacks a piece."""
        self._held_bytes = 0
        self._split: dict[str, bytearray] = {}
        """By stream: the held line that its next piece continues."""

    def feed(self, block: bytes) -> Iterator[bytes]:
        *ended, rest = block.split(b"\n")
        for line in ended:
            self._add(bytes(self._unended + line))
            self._unended.clear()
            if not self._split or self._held_bytes > self._max_bytes:
                yield self._release()
        self._unended += rest
        if len(self._unended) > self._max_bytes:
            yield self._release() + self._unended
            self._unended.clear()

    def finish(self) -> bytes:
        self._add(bytes(self._unended))
        return self._release()

    def _add(self, line: bytes) -> None:
        stream, text, is_partial = _unwrapped(line)
        self._held.append(bytearray())
        self._held_bytes += len(line) + 1
        joined = self._split.pop(stream, self._held[-1])
        joined += text
        if is_partial:
            self._split[stream] = joined

    def _release(self) -> bytes:
        text = b"\n".join([*self._held, b""])
        self._held.clear()
        self._split.clear()
        self._held_bytes = 0
        return text


def _unwrapped(line: bytes) -> tuple[str, bytes, bool]:
    """A line's stream and text, and whether a further piece follows."""
    if prefix := _CRI_LINE.match(line):
        return prefix[1].decode(), line[prefix.end() :].removesuffix(b"\r"), prefix[2] == b"P"
    try:
        docker = _decode_docker_line(decode_text(line))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return "", line, False
    return docker.stream, docker.log.removesuffix("\n").encode(), not docker.log.endswith("\n")
