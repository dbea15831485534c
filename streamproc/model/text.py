"""Turning bytes into text, for every record and file that a user supplies."""

import codecs
import io
import json

_AS_CP1252 = "streamproc.cp1252"


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, or raise UnicodeDecodeError.

    In UTF-8, each invalid byte is read as Windows-1252 by itself. No encoding is guessed for the
    whole, since one such byte in a query would then garble the valid names beside it.
    """
    return data.decode(encoding_of(data), _AS_CP1252)


def decode_file(data: bytes) -> str:
    """Decode a text file, whose line ends all become newlines."""
    return io.StringIO(decode_text(data), newline=None).read()


def encoding_of(head: bytes) -> str:
    """The UTF encoding that a byte order mark, or the NULs of the first characters, show."""
    # A log that was truncated while it was being written begins with NULs, and is still UTF-8.
    is_padded = head.startswith(b"\0") and head[:8].strip(b"\0")[1:2] != b"\0"
    return "utf-8" if is_padded else json.detect_encoding(head)


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError) or error.encoding != "utf-8":
        raise error
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error(_AS_CP1252, _as_cp1252)
