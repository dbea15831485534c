"""Converting a UTF-16 or UTF-32 file to UTF-8, which is all that the scanner reads."""

import codecs
import json

from streamproc.files.blocks import Blocks, peek
from streamproc.files.items import Idle, Unreadable


def as_utf8(blocks: Blocks) -> Blocks:
    """UTF-8 passes unchanged, even with invalid bytes: those are left to the parser."""
    head, blocks = yield from peek(blocks)
    encoding = json.detect_encoding(head)
    # A log that was truncated while it was being written begins with NULs, and is still UTF-8.
    is_padded = head.startswith(b"\0") and head[:8].strip(b"\0")[1:2] != b"\0"
    if is_padded or encoding.startswith("utf-8"):
        yield from blocks
        return

    # A lone surrogate becomes invalid UTF-8, so it spoils only the event that it is in.
    decoder = codecs.getincrementaldecoder(encoding)("surrogatepass")
    try:
        for block in blocks:
            if isinstance(block, Idle):
                yield block
            else:
                yield decoder.decode(block).encode(errors="surrogatepass")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        raise Unreadable("the UTF-16 or UTF-32 text is truncated or corrupt") from None
