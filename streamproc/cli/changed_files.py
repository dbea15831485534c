"""Gathers the change that `check` judges, from files, folders, dbt's manifest and Git."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from streamproc.checks.sql.change import Change, ChangedFile, Consequence
from streamproc.cli.git import Base, GitError, branch_base
from streamproc.config.settings import Config
from streamproc.files.dbt.reader import manifest_nodes
from streamproc.files.dbt_folders import NO_MANIFEST, is_project, is_target
from streamproc.files.sql_files import UNDO_FILE, is_migration
from streamproc.model.text import decode_file

_SQL_NAME = re.compile(
    r"\.(?:(?:p|pg|pl|t|my|bq)?sql|ddl|dml|hql)(?:\.(?:j2|jinja2?|tm?pl|gz|bz2|xz|zst))?\Z",
    re.IGNORECASE,
)
_OTHER_DBT_SOURCES = (".yml", ".yaml", ".py", ".csv")
_VIEW = re.compile(r"\bview\s+(?:if\s+not\s+exists\s+)?(?:[^\s.]+\.)*[\"`[]?(\w+)", re.IGNORECASE)
_STDIN = "<stdin>"


class ChangedFiles:
    """Reads a change. Whatever it cannot read is in `unread`, and so is unknown."""

    def __init__(self, config: Config, base: Base | None) -> None:
        self.change = Change(sql=config.sql)
        self.names: list[str] = []
        self.unread: list[Consequence] = []
        self._limit = config.limits.event_bytes
        self._changes = base.changes() if base else None
        self._base = base
        self._manifests: list[Path] = []
        self._old_paths = self._changes or {}
        if not base:
            with suppress(GitError):
                self._base = branch_base()
                self._old_paths = self._base.changes()

    def read(self, arguments: Sequence[str], old_manifest: Path | None) -> None:
        """Read what is named or, if nothing is, all that differs from the base."""
        paths = [] if arguments else self._changed_in(None)
        for argument in dict.fromkeys(arguments):
            if argument == "-":
                with self._reading(_STDIN):
                    text = self._text(sys.stdin.buffer.read(self._limit + 1))
                    if not text.strip():
                        raise ValueError("it is empty")
                    self._add(ChangedFile(_STDIN, text))
            else:
                paths += self._expand(Path(os.path.realpath(argument)))
        for manifest in self._manifests:
            with self._reading(self._name(manifest)):
                nodes = manifest_nodes(manifest.read_bytes(), self.change.sql)
                if not nodes:
                    raise ValueError("it is no manifest of dbt, or has no nodes")
                self.change = replace(self.change, nodes=self.change.nodes + nodes)
                self.names.append(self._name(manifest))
        if old_manifest:
            with self._reading(str(old_manifest)):
                file = old_manifest / "manifest.json" if old_manifest.is_dir() else old_manifest
                nodes = manifest_nodes(file.read_bytes(), self.change.sql)
                self.change = replace(self.change, old_nodes=nodes)
        undoing = [path for path in paths if UNDO_FILE.search(f"/{self._name(path)}")]
        if len(undoing) == len(paths) and not self.names:
            for path in undoing:
                self._note(self._name(path), "it undoes a migration, so it is not judged")
        for path in dict.fromkeys(each for each in paths if each not in undoing):
            with self._reading(self._name(path)):
                if project := _project_of(path):
                    self._require_manifest(path, project)
                else:
                    self._add(self._changed_file(path))
        with suppress(OSError, ValueError):  # without them, the views are only less well known
            earlier = tuple(self._earlier_migrations(paths))
            self.change = replace(self.change, files=self.change.files + earlier)

    def _earlier_migrations(self, paths: list[Path]) -> Iterator[ChangedFile]:
        """The unchanged ones, which have the old text of the views that new ones replace."""
        views = {v for f in self.change.files if is_migration(f.path) for v in _views(f.text)}
        folders = {path.parent for path in paths if views and is_migration(self._name(path))}
        others = {path for folder in folders for path in folder.iterdir()} - {*paths}
        for path in sorted(others - self._old_paths.keys()):
            if _SQL_NAME.search(path.name) and not UNDO_FILE.search(path.as_posix()):
                name, text = self._name(path), self._text(path.read_bytes())
                if views & _views(text):
                    if not is_migration(name):
                        raise ValueError("it is not known which of them ran last")
                    yield ChangedFile(name, text, text)

    def placed(self, each: Consequence) -> Consequence:
        """Name a model's file as the repository does, since dbt names it from its project."""
        for project in filter(None, map(_project_of, self._manifests)):
            if each.file not in self.names and os.path.exists(project / each.file):
                return replace(each, file=self._name(project / each.file))
        return each

    def _expand(self, path: Path) -> list[Path]:
        """Return the files of SQL that an argument stands for, and note its manifests."""
        if not os.path.isdir(path):
            if path.suffix.lower() != ".json":
                return [path]
            self._manifests.append(path)
            return []
        found: list[Path] = []
        manifests = len(self._manifests)
        with self._reading(self._name(path)):
            for name, folders, files in os.walk(path, onerror=_raise, followlinks=True):
                folder = Path(name)
                folders[:] = sorted(set(folders) - {".git", ".venv", "node_modules"})
                if is_target(folder):
                    self._manifests.append(folder / "manifest.json")
                    folders.clear()
                elif is_project(folder):
                    folders[:] = [each for each in folders if is_target(folder / each)]
                    if not folders and self._changes is None:
                        self._note(self._name(folder), NO_MANIFEST)
                else:
                    found += [folder / each for each in sorted(files) if _SQL_NAME.search(each)]
            if self._changes is not None and self._base and path.is_relative_to(self._base.root):
                return self._changed_in(path)
            if not (found or self.unread or self._manifests[manifests:]):
                raise ValueError("it has no file of SQL and no manifest.json")
        return found

    def _changed_in(self, folder: Path | None) -> list[Path]:
        return [
            path
            for path in sorted(self._changes or ())
            if folder is None or path.is_relative_to(folder)
            if _SQL_NAME.search(path.name)
            or (path.suffix in _OTHER_DBT_SOURCES and _project_of(path))
        ]

    def _require_manifest(self, path: Path, project: Path) -> None:
        """A file of a dbt project is judged through a manifest that was compiled after it."""
        manifests = [each for each in self._manifests if each.is_relative_to(project)]
        if not manifests:
            raise ValueError(
                "it is in a dbt project; run `dbt compile`, and give the project to --changed"
            )
        if path.exists() and all(path.stat().st_mtime > m.stat().st_mtime for m in manifests):
            raise ValueError("it is newer than manifest.json; run `dbt compile` again")

    def _changed_file(self, path: Path) -> ChangedFile:
        old = self._base and self._base.content(self._old_paths.get(path, path))
        if old is not None and not os.path.lexists(path):
            return ChangedFile(self._name(path), "", self._text(old))
        with path.open("rb") as file:
            text = self._text(file.read(self._limit + 1))
        old_text = None if old is None else self._text(old)
        if path in self._old_paths:
            old_text = old_text or ""
        elif old_text == text:
            old_text = None  # it was named as changed, so the change is already committed
        return ChangedFile(self._name(path), text, old_text)

    def _text(self, content: bytes) -> str:
        if len(content) > self._limit:
            raise ValueError("it is larger than limits.event_bytes")
        try:
            return decode_file(content)
        except UnicodeDecodeError:
            raise ValueError("it is not text; save it as UTF-8") from None

    def _add(self, file: ChangedFile) -> None:
        self.change = replace(self.change, files=(*self.change.files, file))
        self.names.append(file.path)

    def _name(self, path: Path) -> str:
        """The path from the repository's root, as annotations need it, or else from here."""
        root = self._base.root if self._base else Path.cwd()
        name = path.relative_to(root) if path.is_relative_to(root) else path
        return os.fsencode(name).decode(errors="replace")

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._note(name, f"it cannot be read: {error.strerror}")
        except ValueError as error:
            self._note(name, str(error))

    def _note(self, name: str, reason: str) -> None:
        self.unread.append(Consequence("unknown", "not understood", name, 1, reason))


def _views(text: str) -> set[str]:
    return {name.casefold() for name in _VIEW.findall(text)}


def _project_of(path: Path) -> Path | None:
    return next(filter(is_project, path.parents), None)


def _raise(error: OSError) -> None:
    raise error
