"""Gathers the artifacts of each dbt target folder, and gives their records together."""

import re
from collections.abc import Iterator
from itertools import chain
from os.path import dirname

import msgspec

from streamproc.config.settings import Sql
from streamproc.files.classifier import FileItem
from streamproc.files.dbt.artifacts import Catalog, Manifest, RunResults
from streamproc.files.dbt.nodes import Project
from streamproc.files.dbt_folders import is_packed_clutter
from streamproc.files.file_readers import Reading, TextFile, whole
from streamproc.files.items import Notice, Unreadable
from streamproc.formats.dbt import DbtNode
from streamproc.model.records import FILE_PARTITION, Record
from streamproc.model.text import decode_text

_MAX_ARTIFACT_BYTES = 2**30

_KIND = re.compile(
    rb"""(?:\xef\xbb\xbf)? \s* \{ \s* "metadata" \s*:\s* \{ [^{}]*
    "dbt_schema_version" \s*:\s* "[^"]*/(manifest|catalog|run-results)/v\d""",
    re.VERBOSE,
)


class DbtReader:
    """Holds a folder's artifacts until the next folder's begin, as they may come in any order."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._on_disk = set(reading.paths)
        self._paths: dict[bytes, str] = {}
        self._manifest: Manifest | None = None
        self._catalog: Catalog | None = None
        self._results: RunResults | None = None

    def claims(self, name: str, head: bytes) -> bool:
        return bool(_KIND.match(head)) or (name not in self._on_disk and is_packed_clutter(name))

    def read(self, file: TextFile) -> Iterator[FileItem]:
        if not (found := _KIND.match(file.head)):
            return
        kind = found[1]
        folders = set(map(dirname, self._paths.values()))
        if kind in self._paths or folders - {dirname(file.name)}:
            yield from self.finish()
        content = yield from whole(file, _MAX_ARTIFACT_BYTES)
        try:
            text = content if content.isascii() else decode_text(content)
            if kind == b"manifest":
                self._manifest = msgspec.json.decode(text, type=Manifest)
            elif kind == b"catalog":
                self._catalog = msgspec.json.decode(text, type=Catalog)
            else:
                self._results = msgspec.json.decode(text, type=RunResults)
        except (ValueError, RecursionError) as error:
            raise Unreadable(f"dbt's artifact is truncated or corrupt: {error}") from None
        self._paths[kind] = file.name

    def finish(self) -> Iterator[FileItem]:
        paths, manifest, catalog, results = (
            self._paths,
            self._manifest,
            self._catalog,
            self._results,
        )
        self._paths = {}
        self._manifest = self._catalog = self._results = None
        if manifest is None:
            for path in paths.values():
                yield Notice(path, "it cannot be read without its manifest.json", unreadable=True)
            return
        project = Project(manifest, results, catalog, self._reading.sql)
        if catalog:
            yield from _records(paths[b"catalog"], project.tables(catalog))
        yield from _records(paths[b"manifest"], chain(project.nodes(), project.sources()))
        if count := project.uncompiled_models:
            message = (
                f"no compiled SQL for {count:,} of its models, so this gives only their tables; "
                "`dbt compile` adds the columns"
            )
            yield Notice(paths[b"manifest"], message, unreadable=False)
        if nodes := project.with_unread_hooks:
            message = (
                f"hooks with Jinja that only dbt can render are not read, in {len(nodes):,} of its "
                f"nodes, such as {nodes[0][:200]}; a query log has their SQL"
            )
            yield Notice(paths[b"manifest"], message, unreadable=False)


def manifest_nodes(content: bytes, sql: Sql) -> tuple[DbtNode, ...]:
    """The nodes of a manifest by itself. Raises `ValueError` if it is none."""
    manifest = msgspec.json.decode(decode_text(content), type=Manifest)
    return tuple(Project(manifest, None, None, sql).nodes())


def _records(path: str, nodes: Iterator[DbtNode]) -> Iterator[Record]:
    """An artifact is one line, so a record's offset is its number."""
    for number, node in enumerate(nodes, 1):
        yield Record(path, FILE_PARTITION, number, None, None, msgspec.json.encode(node))
