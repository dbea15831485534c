"""Reads the file of tables and columns that `check --from-file` takes."""

import csv
import io
from contextlib import suppress
from typing import BinaryIO

import charset_normalizer

from streamproc.checks.findings import CheckTarget
from streamproc.cli.output.exits import WRONG_USAGE, CommandError

_MAX_BYTES = 4 * 1024 * 1024
_FIELDS = ["dataset", "column", "namespace"]
_FIELD_OF_HEADING = {name: name for name in _FIELDS} | {"table": "dataset"}

# What shells and spreadsheets write. Left free, the detector takes a short list for Big5 or Urdu.
_OTHER_ENCODINGS = ["utf_16", "cp1252"]


def read_targets(file: BinaryIO, dataset: str | None, namespace: str | None) -> list[CheckTarget]:
    """Read rows of dataset, column and namespace, or of one column each if `dataset` is given.

    The first row decides the delimiter, and may be a header that puts the fields in another order.
    `dataset` and `namespace` fill in what a row leaves out.
    """
    file_name = getattr(file, "name", "-")
    numbered = enumerate(io.StringIO(_read_text(file, file_name), newline=None), 1)
    lines = [(number, line) for number, line in numbered if not _is_blank_or_comment(line)]
    if not lines:
        return []
    first_number, first_line = lines[0]
    delimiter = next((each for each in "\t;," if each in first_line), ",")
    fields = ["column"] if dataset else _FIELDS
    targets = []
    for number, line in lines:
        place = f"{file_name}:{number}"
        cells = _cells(line, delimiter, place)
        headings = [_FIELD_OF_HEADING.get(cell.lower(), "") for cell in cells]
        if number == first_number and _is_header(headings, dataset):
            fields = headings
            continue
        if not any(cells):
            continue
        if any(cells[len(fields) :]):
            raise CommandError(f"{place}: expected only {', '.join(fields)}", WRONG_USAGE)
        given = {field: cell for field, cell in zip(fields, cells, strict=False) if cell}
        name = given.get("dataset", dataset)
        if not name:
            raise CommandError(f"{place}: the row names no dataset", WRONG_USAGE)
        targets.append(CheckTarget(name, given.get("column"), given.get("namespace", namespace)))
    return targets


def _cells(line: str, delimiter: str, place: str) -> list[str]:
    try:
        (row,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise CommandError(f"{place}: {error}", WRONG_USAGE) from None
    return [cell.strip() for cell in row]


def _is_header(headings: list[str], dataset: str | None) -> bool:
    """A header may also have other fields, such as an owner, which are ignored."""
    if "dataset" in headings[:2]:
        return True
    return "column" in headings and (bool(dataset) or "dataset" in headings)


def _is_blank_or_comment(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith("#")


def _read_text(file: BinaryIO, file_name: str) -> str:
    data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise CommandError(f"{file_name}: it is over {_MAX_BYTES:,} bytes", WRONG_USAGE)
    # Valid UTF-8 is never guessed at, because the detector can take a short list for cp1252.
    with suppress(UnicodeDecodeError):
        return data.decode("utf-8-sig")
    # Names are not prose, so no amount of punctuation rules an encoding out.
    text = charset_normalizer.from_bytes(data, threshold=1, cp_isolation=_OTHER_ENCODINGS).best()
    if text is None:
        raise CommandError(f"{file_name}: not UTF-8 text; save it as UTF-8", WRONG_USAGE)
    return str(text)
