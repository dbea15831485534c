"""Reads the file of tables and columns that `check --from-file` takes."""

import csv
import re
from collections.abc import Iterator
from typing import BinaryIO

from streamproc.checks.findings import CheckTarget
from streamproc.cli.output.exits import WRONG_USAGE, CommandError
from streamproc.model.text import decode_file

_MAX_BYTES = 4 * 1024 * 1024
_FIELDS = ["dataset", "column", "namespace"]
_FIELD_OF_HEADING = {name: name for name in _FIELDS} | {"table": "dataset"}
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[\t;, ]*', re.IGNORECASE)
_MAX_TITLE_ROWS = 10
# A comment line, or else all up to a line end that is not in a quoted cell. The `csv` module cannot
# split the rows, since the delimiter is known only once the header has been found among them.
_ROW = re.compile(r'([ \t]*#.*|(?:(?<![^\n\t;,|]) *+"(?:[^"]++|"")*+"|.)*+)\n')
_MARKDOWN_FENCE_OR_RULE = re.compile(r"\s*(?:(?:```|~~~)[^`]*|`+\s*|[-|: ]+)")


def read_targets(file: BinaryIO, dataset: str | None, namespace: str | None) -> list[CheckTarget]:
    """Read rows of dataset, column and namespace, or of one column each if `dataset` is given.

    A header may put the fields in another order, and may follow a title. The delimiter is that of a
    spreadsheet's `sep=` line, or else of the header or the first row. `dataset` and `namespace`
    fill in what a row leaves out.
    """
    file_name = getattr(file, "name", "-")
    lines = [(f"{file_name}:{at}", row) for at, row in _rows(_read_text(file, file_name))]
    delimiter = None
    if lines and (separator := _SEPARATOR_LINE.fullmatch(lines[0][1])):
        delimiter = separator[1]
        del lines[0]
    if not lines:
        return []
    header_at = _find_header(lines, delimiter, dataset)
    place, first_line = lines[header_at or 0]
    delimiter = delimiter or _delimiter_of(first_line)
    fields = ["column"] if dataset else _FIELDS
    header = None
    if header_at is not None:
        header = _cells(first_line, delimiter, place)
        fields = _headings(header)
        del lines[: header_at + 1]
    targets = []
    for place, line in lines:
        cells = _cells(line, delimiter, place)
        if len(cells) > 1 and cells == header:  # as where two exports were joined
            continue
        if not any(cells):
            continue
        if any(cells[len(fields) :]):
            raise CommandError(f"{place}: expected only {', '.join(fields)}", WRONG_USAGE)
        given = {field: cell for field, cell in zip(fields, cells, strict=False) if cell}
        for field, cell in given.items():
            if field and "\n" in cell:
                raise CommandError(f"{place}: the {field} has a line break", WRONG_USAGE)
        name = given.get("dataset", dataset)
        if not name:
            raise CommandError(f"{place}: the row names no dataset", WRONG_USAGE)
        targets.append(CheckTarget(name, given.get("column"), given.get("namespace", namespace)))
    return targets


def _rows(text: str) -> Iterator[tuple[int, str]]:
    """Each row that has content, after the number of its first line."""
    number = 1
    for row in _ROW.findall(f"{text}\n"):
        if not (_is_blank_or_comment(row) or _MARKDOWN_FENCE_OR_RULE.fullmatch(row)):
            is_in_markdown_table = re.fullmatch(r"\s*\|.*\|\s*", row)
            yield number, row.strip()[1:-1] if is_in_markdown_table else row
        number += row.count("\n") + 1


def _cells(line: str, delimiter: str, place: str) -> list[str]:
    try:
        (row,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise CommandError(f"{place}: {error}", WRONG_USAGE) from None
    return [re.sub("^`([^`]+)`$", r"\1", cell.strip()) for cell in row]


def _delimiter_of(line: str) -> str:
    unquoted = re.sub('"[^"]*"', "", line)
    return next((each for each in "\t;,|" if each in unquoted), ",")


def _find_header(
    lines: list[tuple[str, str]], delimiter: str | None, dataset: str | None
) -> int | None:
    """The header's index. Only titles may come before it, so that no entry is ever skipped."""
    for index, (place, line) in enumerate(lines[: _MAX_TITLE_ROWS + 1]):
        cells = _cells(line, delimiter or _delimiter_of(line), place)
        if _is_header(cells, dataset):
            return index
        if not _may_be_title(cells, dataset):
            break
    return None


def _headings(cells: list[str]) -> list[str]:
    return [_FIELD_OF_HEADING.get(re.sub("[ _]?name$", "", cell.lower()), "") for cell in cells]


def _is_header(cells: list[str], dataset: str | None) -> bool:
    """A header may also have other fields, such as an owner, which are ignored."""
    headings = _headings(cells)
    if _is_qualified_name(cells[0]):  # an entry for a column that is called "table"
        return False
    if dataset:
        return "column" in headings
    return "dataset" in headings[:2] or {"dataset", "column"} <= set(headings)


def _may_be_title(cells: list[str], dataset: str | None) -> bool:
    """With `dataset`, any single word is a column's name."""
    if " " in cells[0]:
        return not _is_qualified_name(cells[0].split()[0])
    is_one_word = not (dataset or any(cells[1:]) or _is_qualified_name(cells[0]))
    return is_one_word or cells[0].endswith(":")


def _is_qualified_name(text: str) -> bool:
    return re.fullmatch(r"\S*[./]\S+", text) is not None


def _is_blank_or_comment(line: str) -> bool:
    return not line.strip(' \t;,"') or line.lstrip().startswith("#")


def _read_text(file: BinaryIO, file_name: str) -> str:
    data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise CommandError(f"{file_name}: it is over {_MAX_BYTES:,} bytes", WRONG_USAGE)
    try:
        return decode_file(data)
    except UnicodeDecodeError:
        raise CommandError(f"{file_name}: not UTF-8 text; save it as UTF-8", WRONG_USAGE) from None
