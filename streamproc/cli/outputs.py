"""The dump files that `run` writes."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from streamproc.cli.exits import WRONG_USAGE, Failure

STDIN = Path("-")


class DumpFile:
    def __init__(self, path: Path, append: bool) -> None:
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("ab" if append else "wb")
        except OSError as error:
            raise Failure(f"cannot write {path}: {error.strerror}", WRONG_USAGE) from None
        self._on_disk = path.is_file()
        if self._on_disk and self._file.tell() and not _ends_with_newline(path):
            self._file.write(b"\n")  # a crash cut the last line short; its record comes again

    def write(self, lines: Iterable[bytes]) -> None:
        """Durable on return, because the commit that follows marks these records as seen."""
        try:
            self._file.writelines(line + b"\n" for line in lines)
            self._file.flush()
            if self._on_disk:
                os.fsync(self._file.fileno())
        except OSError as error:
            raise Failure(f"cannot write {self.path}: {error.strerror}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # only what `write` has already reported is left to flush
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
            raise Failure(f"{option} needs a path: stdout holds the edge changes", WRONG_USAGE)
        if path.exists() and not (path.is_file() or path.is_dir()):
            continue  # /dev/null, or a pipe
        for read in inputs:
            if is_read_from(path, read):
                raise Failure(
                    f"{option} {path} is part of the input {read}; choose a path outside it, "
                    "or a hidden name such as .state",
                    WRONG_USAGE,
                )
        for other, other_path in named.items():
            if other != option and is_read_from(path, other_path):
                raise Failure(f"{option} and {other} need separate paths", WRONG_USAGE)


def is_read_from(path: Path, read: Path) -> bool:
    """Whether reading `read` would read `path`. In a folder, hidden names are left out."""
    if read == STDIN:
        return _is_stdin(path)
    if path.exists() and read.exists() and path.samefile(read):
        return True
    path, read = path.resolve(), read.resolve()
    return path.is_relative_to(read) and all(p[0] != "." for p in path.relative_to(read).parts)


def _is_stdin(path: Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
    except OSError:
        return False
