"""Cutting a CSV or JSON file into rows, each with the line on which it begins."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from streamproc.files.blocks import Blocks
from streamproc.files.buffer import ReadBuffer
from streamproc.files.items import Idle, Unreadable
from streamproc.files.objects import ObjectProbe
from streamproc.files.scanner import JsonObject, Scanner
from streamproc.model.text import decode_text

_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?[\s\[]*+(?=\{)")
_JSON_TOKEN = re.compile(rb'"((?:[^"\\]++|\\.)*+)"(\s*:)?|[{}]', re.DOTALL)
_MARKER = b'"query"'
"""The scanner needs one. A broken row ends where an object with this key begins."""


class BadRow(NamedTuple):
    """A row that cannot be read, and why."""

    line: int
    message: str


def first_keys(head: bytes) -> list[str] | None:
    """The keys of a file's first JSON object, even if it is cut off; None if it is not JSON."""
    start = _JSON_START.match(head)
    if not start:
        return None
    keys, depth = [], 0
    for token in _JSON_TOKEN.finditer(head, start.end()):
        depth += (token[0] == b"{") - (token[0] == b"}")
        if depth == 0:
            break
        if depth == 1 and token[2]:
            keys.append(token[1].decode(errors="replace"))
    return keys


def json_rows(blocks: Blocks, max_bytes: int) -> Iterator[tuple[int, Any] | BadRow | Idle]:
    """The objects of an array, or of a file with one after another."""
    buffer = ReadBuffer(blocks)
    for part in Scanner(buffer, ObjectProbe([_MARKER]), max_bytes).scan(lambda: False):
        if isinstance(part, Idle):
            yield part
        elif isinstance(part, JsonObject):
            try:
                yield part.line, msgspec.json.decode(_as_text(part.text))
            except (ValueError, RecursionError) as error:
                yield BadRow(part.line, f"the row is not JSON: {error}")
        elif part.too_large:
            yield BadRow(part.line, _too_large(max_bytes))
        else:
            yield BadRow(part.line, "the row is not a whole JSON object")
    if buffer.failure:
        raise Unreadable(buffer.failure)


def csv_rows(
    blocks: Blocks, max_bytes: int, delimiter: str, row_start: re.Pattern[bytes] | None = None
) -> Iterator[tuple[int, list[str]] | BadRow | Idle]:
    """The rows that are not blank. A line that matches `row_start` ends a row that was cut off.

    The csv module cannot wait for a stream, so it is given one whole row at a time.
    """
    csv.field_size_limit(max(csv.field_size_limit(), max_bytes))
    row = bytearray()
    first_line = number = 0
    in_quotes = False
    for line in _lines(blocks, max_bytes):
        if isinstance(line, Idle):
            yield line
            continue
        number += 1
        if in_quotes and row_start and row_start.match(line):
            yield BadRow(first_line, "the row is cut off")
            in_quotes = False
        if not in_quotes:
            row.clear()
            first_line = number
        if len(row) <= max_bytes:
            row += line
        in_quotes ^= line.count(b'"') % 2 == 1
        if in_quotes:
            continue
        if len(row) > max_bytes:
            yield BadRow(first_line, _too_large(max_bytes))
            continue
        try:
            rows = split_csv(bytes(row), delimiter)
        except (csv.Error, ValueError) as error:
            yield BadRow(first_line, f"the row is not CSV: {error}")
        else:
            yield from ((first_line, cells) for cells in rows if any(map(str.strip, cells)))
    if in_quotes:
        raise Unreadable(f"line {first_line}: a quote is never closed, so the rest was not read")


def split_csv(data: bytes, delimiter: str) -> list[list[str]]:
    text = io.StringIO(_as_text(data), newline=None)
    return list(csv.reader(text, delimiter=delimiter, skipinitialspace=True))


def _as_text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return decode_text(data)


def _lines(blocks: Blocks, max_bytes: int) -> Iterator[bytes | Idle]:
    rest = b""
    for block in blocks:
        if isinstance(block, Idle):
            yield block
            continue
        lines = (rest + block).splitlines(keepends=True)
        rest = b"" if not lines or lines[-1].endswith(b"\n") else lines.pop()
        yield from lines
        if len(rest) > max_bytes:
            raise Unreadable(f"{_too_large(max_bytes)}, so the rest was not read")
    if rest:
        yield rest


def _too_large(max_bytes: int) -> str:
    return f"a row is over limits.event_bytes ({max_bytes:,})"
