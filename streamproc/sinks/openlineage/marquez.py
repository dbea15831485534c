"""Fitting an event to Marquez's limits, and to what Marquez already has. It does no I/O.

An event replaces the description, the columns' descriptions and the deleted mark of each dataset
that it names, and it starts a new version of its output. So ours must repeat what others put there.
"""

import re
from collections.abc import Mapping
from typing import Any

from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.sinks.openlineage.events import UNKNOWN_TYPE, Json, facet

_MAX_COLUMN_CHARACTERS = 255
_NOT_COPIED = (
    "columnLineage",
    "documentation",
    "lifecycleStateChange",
    "lineage",
    "schema",
    "symlinks",
)
"""Facets that state lineage or change Marquez's own rows. Any other is only shown."""


def marquez_name(dataset: Dataset) -> Dataset:
    """Replace the characters that Marquez would rewrite in only some of its tables."""
    return Dataset(re.sub(r"[^A-Za-z0-9_.:/@+-]", "_", dataset.namespace), dataset.name)


def dataset_of(listed: Json) -> Dataset:
    """Marquez's name for a dataset that an event or a reply lists."""
    return marquez_name(Dataset(listed["namespace"], listed["name"]))


def for_marquez(event: Json, stored: Mapping[Dataset, Json]) -> Json:
    """The event to send. `stored` has Marquez's reply for each of the datasets that it shows."""
    datasets = {dataset_of(each) for each in (*event["inputs"], *event["outputs"])}
    columns = {dataset: _Columns(stored.get(dataset, {})) for dataset in datasets}
    column_lineage = {
        dataset_of(output): _column_lineage(output, columns)
        for output in event["outputs"]
        if "columnLineage" in output["facets"]
    }

    def fitted(listed: Json, *, is_output: bool) -> Json:
        dataset = dataset_of(listed)
        facets = _repeated_facets(stored.get(dataset, {}), is_output=is_output)
        named = [field["name"] for field in _schema_fields(listed)]
        if fields := columns[dataset].fields(named, is_output=is_output):
            facets["schema"] = facet("1-2-0", "SchemaDatasetFacet", fields=fields)
        if is_output and dataset in column_lineage:
            facets["columnLineage"] = column_lineage[dataset]
        return {"namespace": dataset.namespace, "name": dataset.name, "facets": facets}

    return event | {
        "inputs": [fitted(each, is_output=False) for each in event["inputs"]],
        "outputs": [fitted(each, is_output=True) for each in event["outputs"]],
    }


def restated_facets(stored: Json) -> Json:
    """The facets of a dataset event that leaves the dataset as it is."""
    facets = _repeated_facets(stored, is_output=True)
    if fields := _Columns(stored).fields([], is_output=True):
        facets["schema"] = facet("1-2-0", "SchemaDatasetFacet", fields=fields)
    # With no run, Marquez makes no links from it.
    if links := (stored.get("facets") or {}).get("columnLineage"):
        facets["columnLineage"] = links
    return facets


class _Columns:
    """One dataset's columns in Marquez, and those that an event's links add."""

    def __init__(self, stored: Json) -> None:
        # Only the facet has a column's nested fields.
        nested = {field["name"]: field.get("fields") for field in _schema_fields(stored)}
        self._stored: dict[str, Json] = {}
        for field in stored.get("fields") or ():
            name = field["name"]
            other = self._stored.get(name)
            # Marquez has a copy of a column for each type that it was given.
            if other is None or _detail(field) > _detail(other):
                parts = {key: field.get(key) for key in ("name", "type", "description")}
                parts["fields"] = nested.get(name)
                self._stored[name] = {key: part for key, part in parts.items() if part}
        self._spellings = {
            name.casefold(): name for name, field in self._stored.items() if _is_typed(field)
        }
        self._linked: set[str] = set()

    def link(self, column: str) -> str:
        """Note that a link needs the column, and return its name in Marquez."""
        self._linked.add(name := self._name_of(column))
        return name

    def fields(self, named: list[str], *, is_output: bool) -> list[Json]:
        """The schema to send, given the columns that the graph knows. It may be empty."""
        # Beside another writer's schema, a column that only the graph knows may be a dropped one.
        unlinked = () if self._spellings else map(self._name_of, named)
        added = [{"name": name} for name in sorted({*self._linked, *unlinked} - {*self._stored})]
        kept = list(self._stored.values())
        if not is_output:  # it keeps its columns, and one without a type would be stored again
            kept = [field for field in kept if added and "type" in field]
        return [{"type": UNKNOWN_TYPE} | field for field in (*kept, *added)]

    def _name_of(self, column: str) -> str:
        if len(column) > _MAX_COLUMN_CHARACTERS:
            ending = f"~{digest_of(column).hex()[:16]}"
            return column[: _MAX_COLUMN_CHARACTERS - len(ending)] + ending
        return column if column in self._stored else self._spellings.get(column.casefold(), column)


def _is_typed(field: Json) -> bool:
    return field.get("type") not in (None, UNKNOWN_TYPE)


def _detail(field: Json) -> tuple[bool, bool, bool]:
    return _is_typed(field), bool(field.get("description")), bool(field.get("type"))


def _schema_fields(dataset: Json) -> Any:
    return ((dataset.get("facets") or {}).get("schema") or {}).get("fields") or ()


def _repeated_facets(stored: Json, *, is_output: bool) -> Json:
    """The facets without which an event would undo what another writer said of a dataset."""
    theirs = stored.get("facets") or {}
    # Marquez shows only the facets of a dataset's current version.
    shown = theirs if is_output else {}
    facets = {name: each for name, each in shown.items() if each and name not in _NOT_COPIED}
    if description := stored.get("description"):
        documentation = theirs.get("documentation") or facet("1-1-0", "DocumentationDatasetFacet")
        facets["documentation"] = documentation | {"description": description}
    if stored.get("deleted"):
        facets["lifecycleStateChange"] = facet(
            "1-0-1", "LifecycleStateChangeDatasetFacet", lifecycleStateChange="DROP"
        )
    return facets


def _column_lineage(output: Json, columns: Mapping[Dataset, _Columns]) -> Json:
    """An output's facet in Marquez's names, without the sources that the event leaves out."""

    def renamed(input_fields: list[Json]) -> list[Json]:
        return [
            each | {"namespace": source.namespace, "field": columns[source].link(each["field"])}
            for each in input_fields
            if (source := dataset_of(each)) in columns
        ]

    lineage: Json = output["facets"]["columnLineage"]
    fields: dict[str, list[Json]] = {}
    for column, made in lineage["fields"].items():
        if input_fields := renamed(made["inputFields"]):
            fields.setdefault(columns[dataset_of(output)].link(column), []).extend(input_fields)
    return lineage | {
        "fields": {name: {"inputFields": each} | _type_of(each) for name, each in fields.items()},
        "dataset": renamed(lineage["dataset"]),
    }


def _type_of(input_fields: list[Json]) -> Json:
    """Marquez ignores `transformations`, and shows one word for all of a column's links."""
    steps = [step for each in input_fields for step in each["transformations"]]
    if all(step["masking"] for step in steps):
        return {"transformationType": "MASKED"}
    kinds = {step["type"] for step in steps}
    return {"transformationType": kinds.pop()} if len(kinds) == 1 else {}
