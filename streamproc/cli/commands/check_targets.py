"""The file of tables and columns that `check` takes."""

import csv
import io
from typing import BinaryIO

from streamproc.checks.findings import CheckTarget
from streamproc.cli.output.exits import WRONG_USAGE, CommandError

_MOST_BYTES = 4 * 1024 * 1024
_FIELDS = ["dataset", "column", "namespace"]
_HEADINGS = {name: name for name in _FIELDS} | {"table": "dataset"}


def read_suspects(file: BinaryIO, dataset: str | None, namespace: str | None) -> list[CheckTarget]:
    """Rows of dataset, column and namespace. Where the dataset is given, a column each."""
    lines = list(io.StringIO(_text_of(file), newline=None))
    first = next((line for line in lines if _says_something(line)), "")
    delimiter = next((mark for mark in "\t;," if mark in first), ",")
    fields, suspects = _FIELDS[1:2] if dataset else _FIELDS, list[CheckTarget]()
    for number, line in enumerate(lines, 1):
        if not _says_something(line):
            continue
        place = f"{getattr(file, 'name', '-')}:{number}"
        try:
            (row,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        except csv.Error as error:
            raise CommandError(f"{place}: {error}", WRONG_USAGE) from None
        cells = [cell.strip() for cell in row]
        headings = [_HEADINGS.get(cell.lower(), "") for cell in cells]
        if line is first and _is_header(headings, dataset):
            fields = headings
        elif any(cells):
            if any(cells[len(fields) :]):
                raise CommandError(f"{place}: expected only {', '.join(fields)}", WRONG_USAGE)
            given = {name: cell for name, cell in zip(fields, cells, strict=False) if cell}
            if not (name := given.get("dataset", dataset)):
                raise CommandError(f"{place}: the row names no dataset", WRONG_USAGE)
            suspects.append(
                CheckTarget(name, given.get("column"), given.get("namespace", namespace))
            )
    return suspects


def _is_header(headings: list[str], dataset: str | None) -> bool:
    """It may have other fields, such as an owner, which are passed over."""
    return "dataset" in headings[:2] or (
        "column" in headings and (bool(dataset) or "dataset" in headings)
    )


def _says_something(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith("#")


def _text_of(file: BinaryIO) -> str:
    name, data = getattr(file, "name", "-"), file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise CommandError(f"{name}: it is over {_MOST_BYTES:,} bytes", WRONG_USAGE)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise CommandError(
            f"{name}:{line}: not UTF-8 text; save it as UTF-8", WRONG_USAGE
        ) from None
