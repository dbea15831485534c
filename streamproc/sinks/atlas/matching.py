"""Picking a dataset's asset from Purview's search results, which also contain near misses."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from streamproc.sinks.atlas import types

_TOKEN = re.compile(r"\{[^{}/]*\}")
_FILE = re.compile(
    r"(\w+://[^/]+/[^/]+/.+)/[^/]+\.(?:csv|tsv|txt|jsonl?|xml|xlsx?|avro|orc|parquet)(?:\.\w+)?",
    re.IGNORECASE,
)
_NUMERIC_TOKENS = ("{n}", "{year}", "{month}", "{day}", "{hour}")
_IGNORED_TYPES = (
    types.PROCESS,
    types.PLACEHOLDER,
    "purview_custom_connector_generic_entity_with_columns",
)


class SearchHit(NamedTuple):
    """An asset that a search of the catalog found."""

    type: str
    qualified_name: str

    @property
    def is_resource_set(self) -> bool:
        """Whether it is Purview's one asset for many files, with tokens like {N} in its name."""
        return self.type.endswith("_resource_set")


def search_terms(qualified_name: str) -> list[str]:
    """Substrings that are in the asset's name, however Purview writes its host or resource set."""
    parts = re.split(
        r"[/@ ]|%7[BD]|\.(?:dfs|blob)\.", qualified_name.partition("://")[2] or qualified_name
    )
    return list(dict.fromkeys(filter(None, parts)))


def folder_of_file(qualified_name: str) -> str | None:
    """The folder of a data file. None for a folder, and for a file at a container's root."""
    found = _FILE.fullmatch(qualified_name)
    return found[1] if found else None


def best_match(wanted: str, hits: Iterable[SearchHit]) -> SearchHit | None:
    """The resource set of the wanted folder's files, or else the asset of exactly that name."""
    usable = [
        hit
        for hit in set(hits)
        if hit.type not in _IGNORED_TYPES and not hit.type.endswith("process")
    ]
    # Storage is case-sensitive, so an exact match rules out names that differ in case.
    if any(hit.qualified_name.rstrip("/") == wanted for hit in usable):
        usable = [hit for hit in usable if hit.qualified_name.startswith(wanted.rstrip("/"))]
    folded = _folded(wanted)
    sets = [hit for hit in usable if hit.is_resource_set and _folded(_folder_of_set(hit)) == folded]
    spark_sets = [hit for hit in sets if "{sparkpartitions}" in _folded(hit.qualified_name)]
    same_name = [hit for hit in usable if _folded(hit.qualified_name) == folded]
    has_loose_files = any(
        not hit.is_resource_set and folder_of_file(hit.qualified_name) == wanted for hit in usable
    )
    # A folder with several sets, or with other files too, represents them all.
    if same_name and has_loose_files:
        sets = []
    return _only(wanted, spark_sets) or _only(wanted, sets) or _only(wanted, same_name)


def resource_set_of(file: str, hits: Iterable[SearchHit]) -> SearchHit | None:
    """The resource set that contains the file."""
    matching = [
        hit
        for hit in set(hits)
        if hit.is_resource_set and re.fullmatch(_pattern_of_set(hit), _folded(file))
    ]
    return _only(file, matching)


def folder_among(folder: str, hits: Iterable[SearchHit]) -> SearchHit | None:
    """The asset of the folder itself."""
    return best_match(folder, (hit for hit in hits if not hit.is_resource_set))


def _only(wanted: str, hits: list[SearchHit]) -> SearchHit | None:
    """The hit, if all have one name. Those that match `wanted` exactly are tried first."""
    exact = [hit for hit in hits if _folder_of_set(hit) == wanted.rstrip("/")]
    for group in exact, hits:
        if len({hit.qualified_name for hit in group}) == 1:
            return min(group)
    return None


def _pattern_of_set(hit: SearchHit) -> str:
    """A regular expression for the folded names of the files in a resource set."""
    pattern = ""
    for part in re.split(f"({_TOKEN.pattern})", _folded(hit.qualified_name)):
        if part in _NUMERIC_TOKENS:
            pattern += r"\d+"
        elif _TOKEN.fullmatch(part):
            pattern += "[^/]+"
        else:
            pattern += re.escape(part)
    return pattern


def _folder_of_set(hit: SearchHit) -> str:
    """The hit's name, without the final segments of a resource set that vary by file."""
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
    """The name without the differences that do not matter when comparing."""
    return (
        _braces(name)
        .casefold()
        .replace(".blob.core.", ".dfs.core.")
        .replace("%20", " ")
        .rstrip("/")
    )
