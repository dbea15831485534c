"""Which of a search's results is the asset. Search also returns near misses, and none will do."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from streamproc.sinks.atlas import types

_TOKEN = re.compile(r"\{[^{}/]*\}")
_FILE = re.compile(
    r"(\w+://[^/]+/[^/]+/.+)/[^/]+\.(?:csv|tsv|txt|jsonl?|xml|xlsx?|avro|orc|parquet)(?:\.\w+)?",
    re.IGNORECASE,
)
_NUMBERS = ("{n}", "{year}", "{month}", "{day}", "{hour}")
_NEVER = (types.PROCESS, types.PLACEHOLDER, "purview_custom_connector_generic_entity_with_columns")


class Hit(NamedTuple):
    type: str
    qualified_name: str

    @property
    def is_resource_set(self) -> bool:
        return self.type.endswith("_resource_set")


def search_terms(qualified_name: str) -> list[str]:
    """Each is in the name of the asset, however Purview spells its host or its resource set."""
    pieces = re.split(
        r"[/@ ]|%7[BD]|\.(?:dfs|blob)\.", qualified_name.partition("://")[2] or qualified_name
    )
    return list(dict.fromkeys(filter(None, pieces)))


def folder_of_file(qualified_name: str) -> str | None:
    """None for a folder, and for a file at a container's root."""
    found = _FILE.fullmatch(qualified_name)
    return found[1] if found else None


def best_match(wanted: str, hits: Iterable[Hit]) -> Hit | None:
    """The resource set of the folder's files, or else the asset of that very name."""
    usable = [
        hit for hit in set(hits) if hit.type not in _NEVER and not hit.type.endswith("process")
    ]
    if any(hit.qualified_name.rstrip("/") == wanted for hit in usable):  # storage heeds case
        usable = [hit for hit in usable if hit.qualified_name.startswith(wanted.rstrip("/"))]
    sets = [
        hit
        for hit in usable
        if hit.is_resource_set and _folded(_folder_of_set(hit)) == _folded(wanted)
    ]
    sparks = [hit for hit in sets if "{sparkpartitions}" in _folded(hit.qualified_name)]
    same = [hit for hit in usable if _folded(hit.qualified_name) == _folded(wanted)]
    # A folder with several sets, or with other files too, stands for them all.
    if same and any(
        not hit.is_resource_set and folder_of_file(hit.qualified_name) == wanted for hit in usable
    ):
        sets = []
    return _only(wanted, sparks) or _only(wanted, sets) or _only(wanted, same)


def set_holding(file: str, hits: Iterable[Hit]) -> Hit | None:
    def holds(hit: Hit) -> bool:
        pieces = re.split(f"({_TOKEN.pattern})", _folded(hit.qualified_name))
        pattern = "".join(
            (r"\d+" if piece in _NUMBERS else "[^/]+") if at % 2 else re.escape(piece)
            for at, piece in enumerate(pieces)
        )
        return hit.is_resource_set and re.fullmatch(pattern, _folded(file)) is not None

    return _only(file, list(filter(holds, set(hits))))


def folder_among(folder: str, hits: Iterable[Hit]) -> Hit | None:
    return best_match(folder, (hit for hit in hits if not hit.is_resource_set))


def _only(wanted: str, hits: list[Hit]) -> Hit | None:
    """Where names differ only in case or in their host's kind, ours decides."""
    exact = [hit for hit in hits if _folder_of_set(hit) == wanted.rstrip("/")]
    for group in exact, hits:
        if len({hit.qualified_name for hit in group}) == 1:
            return min(group)
    return None


def _folder_of_set(hit: Hit) -> str:
    segments = _braces(hit.qualified_name).rstrip("/").split("/")
    while (
        hit.is_resource_set
        and len(segments) > 1
        and (_TOKEN.search(segments[-1]) or "=" in segments[-1])
    ):
        segments.pop()
    return "/".join(segments)


def _braces(name: str) -> str:
    return name.replace("%7B", "{").replace("%7D", "}")


def _folded(name: str) -> str:
    return (
        _braces(name)
        .casefold()
        .replace(".blob.core.", ".dfs.core.")
        .replace("%20", " ")
        .rstrip("/")
    )
