"""Which files to read in a dbt project and its target folder. Most repeat the manifest."""

import os
import re
from pathlib import Path

NO_MANIFEST = "this dbt project has no manifest.json; run `dbt build` or `dbt compile` first"

_PROJECT_FILE = "dbt_project.yml"
_USUAL_FOLDERS = frozenset(
    ("analyses", "dbt_packages", "logs", "macros", "models", "seeds", "snapshots", "tests")
)
_PATH_SETTING = re.compile(r"^[\w-]+-paths?:(.*(?:\n[\s-].*)*)", re.MULTILINE)
_GENERATED = (
    *("assets", "compiled", "generic_tests", "run", "graph.gpickle", "graph_summary.json"),
    *("index.html", "partial_parse.msgpack", "perf_info.json", "semantic_manifest.json"),
    *("sources.json", "static_index.html"),
)
_PACKED_CLUTTER = re.compile(
    rf"/target/(?:{'|'.join(_GENERATED)})(?:/|\Z)|/dbt_packages/|/logs/dbt\.log"
    r"|\.(?:zip|tar|tgz|gz)/(?:compiled|run)/[^/]+/[^/]+/.*\.sql\Z"
)
_HEAD_BYTES = 512


def is_project(folder: Path) -> bool:
    return _head(folder / _PROJECT_FILE) is not None


def is_target(folder: Path) -> bool:
    return b"dbt_schema_version" in (_head(folder / "manifest.json") or b"").replace(b"\0", b"")


def project_entries(folder: Path, names: list[str]) -> list[str]:
    """A project's target folders, and the entries that are not dbt's and may hold lineage."""
    settings = (_head(folder / _PROJECT_FILE, -1) or b"").decode(errors="replace")
    named = " ".join(_PATH_SETTING.findall(settings))
    own = {"target", *_USUAL_FOLDERS, *re.findall(r"(?<![\w/-])(?:\./)?([\w-]+)", named)}
    return [name for name in names if name not in own or is_target(folder / name)]


def worth_reading(folder: Path, names: list[str], *, in_project: bool) -> list[str]:
    """Leave out what dbt writes beside its artifacts, and a project's database or README."""
    if is_target(folder):
        return [name for name in names if name not in _GENERATED]
    return [name for name in names if not in_project or _may_have_lineage(folder / name)]


def is_packed_clutter(name: str) -> bool:
    """The same for a member of an archive, of which only its own name is known."""
    return bool(_PACKED_CLUTTER.search(name))


def _may_have_lineage(path: Path) -> bool:
    if os.path.isdir(path):
        return path.name != "node_modules" and not os.path.exists(path / "pyvenv.cfg")
    return bool({".sql", ".json", ".jsonl", ".ndjson"}.intersection(path.suffixes))


def _head(file: Path, size: int = _HEAD_BYTES) -> bytes | None:
    try:
        if not file.is_file():
            return None
        with file.open("rb") as opened:
            return opened.read(size)
    except OSError:
        return None
