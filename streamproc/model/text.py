"""Turning bytes into text, for every record and file that a user supplies."""

import io
import logging

_NOT_TEXT = "latin-1"
"""It fits any bytes. As the last choice, it keeps the library from guessing by statistics."""

# Of an empty text, it warns that characters were replaced.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


def decode_text(data: bytes) -> str:
    """Decode UTF-8, Windows-1252 or what a byte order mark names, or raise UnicodeDecodeError."""
    from bs4 import UnicodeDammit  # slow to import, and most commands decode nothing

    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", _NOT_TEXT])
    if decoded.unicode_markup is None or decoded.original_encoding == _NOT_TEXT:
        raise UnicodeDecodeError("utf-8", data, 0, len(data), "nor is it Windows-1252")
    return decoded.unicode_markup


def decode_file(data: bytes) -> str:
    """Decode a text file, whose line ends all become newlines."""
    text = decode_text(data)
    if "\0" in text:
        raise UnicodeDecodeError("utf-8", data, 0, len(data), "it has a NUL")
    return io.StringIO(text, newline=None).read()
