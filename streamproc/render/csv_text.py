"""Writes rows as CSV in which no name can act as a spreadsheet formula."""

import re
from collections.abc import Iterable, Iterator, Sequence

# A spreadsheet may trim a cell before it looks, and some take full-width signs for the plain ones.
_STARTS_FORMULA = re.compile(r"[\s\ufeff\u200b]*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20]")

# Where the locale separates by semicolons, what follows one is the start of a cell.
_HIDES_FORMULA = re.compile(r"(?<=[;\t\r\n])(?=[ \"]*[=+\-@])")

_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def csv_lines(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Write each row with no line end. None is an empty cell, and a bool is true or false."""
    for row in rows:
        # A lone empty cell would be a blank line, which readers skip.
        yield ",".join(map(_cell, row)) or '""'


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return str(value)
    # Importers drop control characters, which could expose a formula, and terminals obey them.
    text = _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", str(value))
    text = _HIDES_FORMULA.sub("'", text)
    if _STARTS_FORMULA.match(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
