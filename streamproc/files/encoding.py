"""Converting a UTF-16 or UTF-32 file to UTF-8, which is all that the scanner reads."""

import codecs

from streamproc.files.blocks import Blocks, peek
from streamproc.files.items import Idle, Unreadable
from streamproc.model.text import encoding_of


def as_utf8(blocks: Blocks) -> Blocks:
    """UTF-8 passes unchanged, even with invalid bytes: those are left to the parser."""
    head, blocks = yield from peek(blocks)
    encoding = encoding_of(head)
    if encoding.startswith("utf-8"):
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
