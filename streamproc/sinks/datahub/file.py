"""Proposals as one JSON array for `datahub ingest`, with one a line so that it can be added to."""

import json
import mmap
import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from streamproc.sinks.datahub.proposals import Proposal
from streamproc.sinks.errors import Denied

_START, _END = b"[\n", b"]\n"


def check(path: Path) -> None:
    if not os.access(path if path.exists() else path.parent, os.W_OK) or path.is_dir():
        raise Denied(f"cannot write {path}")


def append(path: Path, proposals: Sequence[Proposal]) -> None:
    try:
        path.touch()
        with path.open("r+b") as file:
            end = _end_of_items(file, path)
            lines = b",".join(json.dumps(each).encode() + b"\n" for each in proposals)
            lead = _START if not end else b"," if end > len(_START) else b""
            file.truncate(end)
            file.seek(end)
            file.write(lead + lines + _END)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise Denied(f"cannot write {path}: {error.strerror}") from None


def _end_of_items(file: BinaryIO, path: Path) -> int:
    """Before the closing bracket, or before a line that a crash cut short."""
    head = file.read(len(_START) + 1)
    if len(head) < len(_START) and _START.startswith(head):
        return 0
    if head not in (_START, _START + b"{", _START + b"]"):
        raise Denied(f"{path} holds something else; name another file")
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        end = text.rfind(b"\n") + 1
        return end - len(_END) if text[end - len(_END) - 1 : end] == b"\n" + _END else end
