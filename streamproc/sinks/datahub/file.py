"""Writing proposals to a file for `datahub ingest`.

The file is one JSON array with a proposal on each line, so that it can be appended to.
"""

import json
import mmap
import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from streamproc.sinks.datahub.proposals import Proposal
from streamproc.sinks.errors import Denied

_START = b"[\n"
_END = b"]\n"
_OPENING = _START + b'{"entityType": "'


def check(path: Path) -> None:
    """Raise `Denied` unless the file can be appended to. It changes nothing."""
    if not os.access(path if path.exists() else path.parent, os.W_OK) or path.is_dir():
        raise Denied(f"cannot write {path}")
    try:
        if path.exists():
            with path.open("rb") as file:
                _end_of_items(file, path)
    except OSError as error:
        raise Denied(f"cannot read {path}: {error.strerror}") from None


def append(path: Path, proposals: Sequence[Proposal]) -> None:
    """Add proposals durably. A kill can cut the last line short, and the next call drops it."""
    lines = b",".join(json.dumps(each).encode() + b"\n" for each in proposals)
    try:
        path.touch()
        with path.open("r+b", buffering=0) as file:
            end = _end_of_items(file, path)
            start = b"" if end else _START
            comma = b"," if end > len(_START) else b""
            try:
                _replace_tail(file, end, start + comma + lines + _END)
            except OSError:  # such as a full disk: what was there must stay readable
                _replace_tail(file, end, start + _END)
                raise
        if not end:
            _sync_folder(path.parent)
    except OSError as error:
        raise Denied(f"cannot write {path}: {error.strerror}") from None


def _replace_tail(file: BinaryIO, at: int, tail: bytes) -> None:
    file.truncate(at)
    file.seek(at)
    rest = memoryview(tail)
    while rest:
        rest = rest[file.write(rest) :]
    os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _end_of_items(file: BinaryIO, path: Path) -> int:
    """The offset to append at: before the closing bracket, or a line that a crash cut short."""
    head = file.read(len(_OPENING))
    if head != _OPENING:
        if _OPENING.startswith(head) or (_START + _END).startswith(head):
            return 0
        raise Denied(f"{path} holds something else; name another file")
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        end = text.rfind(b"\n") + 1
        return end - len(_END) if text[end - len(_END) - 1 : end] == b"\n" + _END else end
