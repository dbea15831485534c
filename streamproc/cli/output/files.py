"""Writes JSON Lines to stdout and to dump files, and checks that no output overlaps an input."""

import json
import os
import stat
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from io import UnsupportedOperation
from pathlib import Path
from typing import BinaryIO, Self

import click

from streamproc.cli.output.exits import WRONG_USAGE, CommandError
from streamproc.state.private import private_opener

STDIN = Path("-")


def print_lines(lines: Iterable[bytes]) -> None:
    """Write lines to stdout, and flush them."""
    _write_lines(sys.stdout.buffer, lines, "to stdout")


def _write_lines(file: BinaryIO, lines: Iterable[bytes], name: str) -> None:
    """Write, flush and sync: after the commit that may follow, the lines do not come again."""
    try:
        for line in lines:
            rest = line + b"\n"
            while rest:  # under PYTHONUNBUFFERED, a signal can cut a write short
                rest = rest[file.write(rest) :]
        file.flush()
        with suppress(UnsupportedOperation):  # a stream in memory
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                os.fsync(file.fileno())
    except OSError as error:
        # What is still in the buffer would fail again when the file is closed.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), file.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise CommandError(f"cannot write {name}: {error.strerror}") from None


class DumpFile:
    """An output file of records, one to a line, for its owner only. Each write is synced."""

    def __init__(self, path: Path, *, append: bool) -> None:
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = open(path, "ab" if append else "wb", opener=private_opener)  # noqa: SIM115
        except OSError as error:
            raise CommandError(f"cannot write {path}: {error.strerror}", WRONG_USAGE) from None
        if path.is_file() and self._file.tell() and not _ends_with_newline(path):
            self._file.write(b"\n")  # a crash cut the last line short; its record comes again

    def write(self, lines: Iterable[bytes]) -> None:
        _write_lines(self._file, lines, str(self.path))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def _ends_with_newline(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() == b"\n"


def check_outputs(outputs: Mapping[str, Path | None], inputs: Sequence[Path]) -> None:
    """Refuse an output, named by its option, that would overwrite an input or be read as one."""
    named = {option: path for option, path in outputs.items() if path}
    for option, path in named.items():
        if path == STDIN:
            raise CommandError(f"{option} needs a path: stdout holds the edge changes", WRONG_USAGE)
        if path.exists() and not (path.is_file() or path.is_dir()):
            continue  # /dev/null, or a pipe
        for read in inputs:
            if is_read_from(path, read):
                raise CommandError(
                    f"{option} {path} is part of the input {read}; choose a path outside it, "
                    "or a name that starts with a dot",
                    WRONG_USAGE,
                )
        for other, other_path in named.items():
            if other != option and is_read_from(path, other_path):
                raise CommandError(f"{option} and {other} need separate paths", WRONG_USAGE)


def is_read_from(path: Path, read: Path) -> bool:
    """Whether reading `read` would read `path`. In a directory, hidden names are left out."""
    if read == STDIN:
        return _is_stdin(path)
    if path.exists() and read.exists() and path.samefile(read):
        return True
    path, read = path.resolve(), read.resolve()
    if not path.is_relative_to(read):
        return False
    return not any(part.startswith(".") for part in path.relative_to(read).parts)


def _is_stdin(path: Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
    except OSError:
        return False


def print_json(document: object) -> None:
    """Print a document on one line, in ASCII, so that no control character reaches a terminal."""
    click.echo(json.dumps(document))
