"""Decompressing data as it arrives, a bounded block at a time.

The modules `gzip`, `bz2` and `lzma` read from a file, so they would block on a stream that pauses.
"""

import bz2
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import zstandard

from streamproc.files.items import Unreadable

_OUTPUT_BYTES = 256 * 1024
_ZSTD_INPUT_BYTES = 512
"""Its decompressor cannot limit the output, but this much input gives at most 16 MiB."""


def _expand_zlib(member: Any, data: bytes) -> Iterator[bytes]:
    yield (block := member.decompress(data, _OUTPUT_BYTES))
    while not member.eof and (member.unconsumed_tail or len(block) == _OUTPUT_BYTES):
        yield (block := member.decompress(member.unconsumed_tail, _OUTPUT_BYTES))


def _expand_bz2_or_xz(member: Any, data: bytes) -> Iterator[bytes]:
    yield member.decompress(data, _OUTPUT_BYTES)
    while not (member.eof or member.needs_input):
        yield member.decompress(b"", _OUTPUT_BYTES)


def _expand_zstd(member: Any, data: bytes) -> Iterator[bytes]:
    output = member.decompress(data)
    for start in range(0, len(output), _OUTPUT_BYTES):
        yield output[start : start + _OUTPUT_BYTES]


class Compression(NamedTuple):
    """One way to compress. Its data is a series of members, each with its own decompressor."""

    name: str
    new_member: Callable[[], Any]
    expand: Callable[[Any, bytes], Iterator[bytes]]
    input_bytes: int = _OUTPUT_BYTES


GZIP = Compression("gzip", lambda: zlib.decompressobj(zlib.MAX_WBITS | 16), _expand_zlib)
DEFLATE = Compression("deflate", zlib.decompressobj, _expand_zlib)
BZIP2 = Compression("bzip2", bz2.BZ2Decompressor, _expand_bz2_or_xz)
XZ = Compression("xz", lzma.LZMADecompressor, _expand_bz2_or_xz)
ZSTD = Compression(
    "zstd", lambda: zstandard.ZstdDecompressor().decompressobj(), _expand_zstd, _ZSTD_INPUT_BYTES
)

_BY_MAGIC = {
    rb"\x1f\x8b": GZIP,
    rb"BZh[1-9](?:1AY&|\x17rE8)": BZIP2,
    rb"\xfd7zXZ\0": XZ,
    rb"\x28\xb5\x2f\xfd|P\*M\x18": ZSTD,
}


def compression_of(head: bytes) -> Compression | None:
    """The compression that a file's first 8 bytes show."""
    return next((each for magic, each in _BY_MAGIC.items() if re.match(magic, head)), None)


class Decompressor:
    """Expands one file or body. It does no more work than the blocks that are taken need."""

    def __init__(self, compression: Compression) -> None:
        self._compression = compression
        self._member = compression.new_member()

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yield what these further bytes expand to, or raise Unreadable."""
        name, new_member, expand, input_bytes = self._compression
        for start in range(0, len(data), input_bytes):
            rest = data[start : start + input_bytes]
            while rest:
                if self._member.eof:
                    rest = rest.lstrip(b"\0")  # padding may follow a member
                    if not rest:
                        break
                    self._member = new_member()
                try:
                    yield from filter(None, expand(self._member, rest))
                except (zlib.error, OSError, lzma.LZMAError, zstandard.ZstdError) as error:
                    raise Unreadable(f"the {name} data is corrupt ({error})") from None
                rest = self._member.unused_data if self._member.eof else b""

    def finish(self) -> None:
        """Raise Unreadable if the data ended too early."""
        if not self._member.eof:
            name = self._compression.name
            raise Unreadable(f"the {name} data is truncated: only its beginning was read")
