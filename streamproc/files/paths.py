"""Expanding the paths that a user gave into the files to read."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from streamproc.files import dbt_folders
from streamproc.files.items import InputError, Notice

STDIN = "-"


def find_files(paths: Sequence[str]) -> list[str | Notice]:
    """Every file to read, in order, with a notice in place of what cannot be listed."""
    found: list[str | Notice] = []
    for path in paths:
        if path != STDIN:
            _require(path)
        if path != STDIN and os.path.isdir(path):
            found += list(_walk(path)) or [
                Notice(path, "the folder holds no files", unreadable=False)
            ]
        else:
            found.append(path)
    return found


def total_bytes(paths: Sequence[str]) -> int | None:
    """The size on disk of all that `read_paths` would read; None if some of it is a stream."""
    files = [path for path in find_files(paths) if isinstance(path, str)]
    if any(path == STDIN or not os.path.isfile(path) for path in files):
        return None
    return sum(map(os.path.getsize, files))


def as_unicode(path: str) -> str:
    """Escape the bytes of a file's name that are not UTF-8, since it becomes a record's topic."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _require(path: str) -> None:
    try:
        os.stat(path)
    except PermissionError:
        pass  # It may well exist. Reading it gives a notice.
    except OSError as error:
        raise InputError(f"{as_unicode(path)}: {error.strerror}") from None


def _walk(root: str) -> Iterator[str | Notice]:
    visited: set[str] = set()
    pending = [(root, False)]
    while pending:
        path, in_project = pending.pop()
        if not os.path.isdir(path):
            # A pipe that nobody asked for by name could make the run wait for ever.
            if os.path.isfile(path) or not os.path.exists(path):
                yield path
        elif (real := os.path.realpath(path)) not in visited:
            visited.add(real)
            try:
                names = sorted(os.listdir(path), key=_with_numbers_in_order, reverse=True)
            except OSError as error:
                yield Notice(as_unicode(path), f"cannot be read: {error.strerror}", unreadable=True)
                continue
            folder = Path(path)
            if dbt_folders.is_project(folder):
                in_project = True
                names = dbt_folders.project_entries(folder, names)
                if not any(dbt_folders.is_target(folder / name) for name in (".", *names)):
                    yield Notice(as_unicode(path), dbt_folders.NO_MANIFEST, unreadable=True)
            names = dbt_folders.worth_reading(folder, names, in_project=in_project)
            pending += [(os.path.join(path, name), in_project) for name in names if name[0] != "."]


def _with_numbers_in_order(name: str) -> tuple[str, str]:
    """A sort key by which the dump of version 9 comes before that of version 10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), name
