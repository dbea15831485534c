"""Taking compressed files and archives apart, down to the plain files in them."""

import io
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple

from streamproc.files.blocks import BLOCK_BYTES, Blocks, peek
from streamproc.files.compression import Compression, Decompressor, compression_of
from streamproc.files.expansion import ExpansionLimit, FileProgress
from streamproc.files.items import Idle, Notice, Unreadable
from streamproc.files.paths import as_unicode

_MAX_LAYERS = 6
_ZIP_MAGIC = (b"PK\3\4", b"PK\5\6")
_TAR_MAGIC = re.compile(rb".{257}ustar(?:\0|  \0)", re.DOTALL)
_NOT_READ = {
    b"\x04\x22\x4d\x18": "lz4",
    b"7z\xbc\xaf": "7z",
    b"Rar!\x1a": "RAR",
    b"\x1f\x9d": "compress",
    b"\xff\x06\0\0sNaP": "Snappy",
    b"\x82SNAPPY": "Snappy",
    b"\x89LZO": "LZO",
}
_ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, ValueError)

_Members = Iterator[tuple[str, Blocks]]


class PlainFile(NamedTuple):
    """A file, or a member of an archive. Read its blocks before asking for the next."""

    name: str
    blocks: Blocks


def unpack(
    name: str, blocks: Blocks, progress: FileProgress, event_bytes: int, layers: int = 0
) -> Iterator[PlainFile | Notice | Idle]:
    """Yield the plain files that these blocks are or hold. A member is named as in a folder."""
    head, blocks = yield from peek(blocks)
    limit = ExpansionLimit(progress, event_bytes)
    try:
        members = _members(head, blocks)
        if members is None:
            yield PlainFile(name, blocks)
            return
        if layers == _MAX_LAYERS:
            raise Unreadable(f"it is packed more than {_MAX_LAYERS} times over; unpack it first")
        for member, content in members:
            path = PurePosixPath(as_unicode(member).lstrip("/"))
            if not any(map(_is_hidden, path.parts)):
                inner = f"{name}/{path}" if member else name
                yield from unpack(inner, limit.apply(content), progress, event_bytes, layers + 1)
    except Unreadable as error:
        yield Notice(name, str(error), unreadable=True)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") and name != ".."


def _members(head: bytes, blocks: Blocks) -> _Members | None:
    """None for a plain file. A compressed file has one member, with no name."""
    if compression := compression_of(head):
        return iter([("", _decompressed(compression, blocks))])
    if head.startswith(_ZIP_MAGIC):
        return _zip_members(blocks)
    if _TAR_MAGIC.match(head):
        return _tar_members(blocks)
    for magic, name in _NOT_READ.items():
        if head.startswith(magic):
            raise Unreadable(f"it is packed with {name}, which is not read; unpack it first")
    return None


def _decompressed(compression: Compression, blocks: Blocks) -> Blocks:
    decompressor = Decompressor(compression)
    for block in blocks:
        if isinstance(block, Idle):
            yield block
        else:
            yield from decompressor.feed(block)
    decompressor.finish()


def _zip_members(blocks: Blocks) -> _Members:
    # The list of members is at the end, and the blocks may come from a pipe or another archive.
    with tempfile.TemporaryFile() as copy:
        copy.writelines(block for block in blocks if isinstance(block, bytes))
        try:
            archive = zipfile.ZipFile(copy)
        except (*_ARCHIVE_ERRORS, NotImplementedError) as error:
            raise _damaged("zip", error) from None
        for member in archive.infolist():
            if not member.filename.endswith("/"):
                yield member.filename, _zip_member_blocks(archive, member)


def _zip_member_blocks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Blocks:
    # `zipfile` expands the other methods with no limit on memory.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Unreadable("of zip's methods only deflate is read; unzip it first")
    try:
        file = archive.open(member)
    except RuntimeError:
        raise Unreadable("it is encrypted; unzip it first") from None
    except (*_ARCHIVE_ERRORS, OSError) as error:
        raise _damaged("zip", error) from None
    yield from _member_blocks("zip", file)


def _tar_members(blocks: Blocks) -> _Members:
    stream = _BlockStream(blocks)
    try:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                if member.isfile() and (file := archive.extractfile(member)):
                    yield member.name, _member_blocks("tar", file)
            end = archive.offset
    except _ARCHIVE_ERRORS as error:
        raise _damaged("tar", error) from None
    # `tarfile` takes a missing or damaged header for the end, where there should be only zeros.
    while stream.read(BLOCK_BYTES):
        pass
    if stream.content_bytes > end or stream.read_bytes < end + tarfile.BLOCKSIZE:
        raise _damaged("tar", "no header follows a member")


def _member_blocks(kind: str, file: IO[bytes]) -> Blocks:
    try:
        with file:
            while block := file.read(BLOCK_BYTES):
                yield block
    except _ARCHIVE_ERRORS as error:
        raise _damaged(kind, error) from None


def _damaged(kind: str, cause: object) -> Unreadable:
    return Unreadable(f"the {kind} data is truncated or corrupt ({cause})")


class _BlockStream(io.RawIOBase):
    """Blocks as a file to read, which waits where they pause."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = (block for block in blocks if isinstance(block, bytes) and block)
        self._rest = memoryview(b"")
        self.read_bytes = 0
        self.content_bytes = 0
        """Up to the last byte that is not zero."""

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            block = next(self._blocks, b"")
            if content := block.rstrip(b"\0"):
                self.content_bytes = self.read_bytes + len(content)
            self.read_bytes += len(block)
            self._rest = memoryview(block)
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size
