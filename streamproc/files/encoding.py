"""Converting a UTF-16 or UTF-32 file to UTF-8, which is all that the scanner reads."""

import codecs
from collections.abc import Iterable, Iterator

from streamproc.files.items import Idle, Unreadable

SAMPLE_BYTES = 64
"""Enough to tell the encodings apart, and less than any event, so that no stream is held back."""

_UTF_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)


def may_be_wide(head: bytes) -> bool:
    """Say, from its first 8 bytes, whether a file could be UTF-16 or UTF-32.

    These begin with a byte order mark, or have a NUL after their first character. All other input
    is read as UTF-8 without a guess, even with bad bytes or with NULs at its start.
    """
    return head.startswith(_WIDE_BOMS) or head[:8].strip(b"\0")[1:2] == b"\0"


def as_utf8(head: bytes, blocks: Iterable[bytes | Idle]) -> Iterator[bytes | Idle]:
    """Convert a file's `blocks` from the UTF encoding that its `head` is in."""
    from charset_normalizer import from_bytes  # slow to load, and seldom needed

    sample = head[:SAMPLE_BYTES]
    # The threshold is lifted because dense JSON can look too messy to be text.
    guess = from_bytes(sample, cp_isolation=_UTF_ENCODINGS, threshold=1.0).best()
    if guess is None and head.startswith(_WIDE_BOMS):
        raise _damaged()
    if guess is None or guess.encoding == "utf_8":
        yield from blocks
        return

    # A lone surrogate becomes invalid UTF-8, so it spoils only the event that it is in.
    decoder = codecs.getincrementaldecoder(guess.encoding)("surrogatepass")
    try:
        for block in blocks:
            if isinstance(block, Idle):
                yield block
            else:
                yield decoder.decode(block).encode(errors="surrogatepass")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        raise _damaged() from None


def _damaged() -> Unreadable:
    return Unreadable("the UTF-16 or UTF-32 text is truncated or corrupt")
