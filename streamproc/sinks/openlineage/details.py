"""A dataset's owners and tags, as facets in Marquez. It does no I/O.

A facet is replaced whole, so ours is sent only where no other producer has one.
"""

import json
from typing import Any

from streamproc.model.datasets import Dataset
from streamproc.sinks.catalog import DatasetDetails, Drift, Item, Write
from streamproc.sinks.openlineage.events import Json, dataset_event_of, facet
from streamproc.sinks.openlineage.marquez import marquez_name, restated_facets

_KEY_START = "details:"
_FACETS = {
    "ownership": ("1-0-1", "OwnershipDatasetFacet", "owners"),
    "tags": ("1-0-0", "TagsDatasetFacet", "tags"),
}


def details_item(details: DatasetDetails) -> Item | None:
    tags = [_tag(tag) for tag in details.tags]
    tags += [_tag(t) | {"field": c} for c, each in details.column_tags.items() for t in each]
    body = {"ownership": [{"name": owner} for owner in details.owners], "tags": tags}
    key = _KEY_START + json.dumps([details.dataset.namespace, details.dataset.name])
    return Item(key, body, sources=(), footprint=details.labels()) if any(body.values()) else None


def is_details(write: Write) -> bool:
    return write.key.startswith(_KEY_START)


def dataset_in(write: Write) -> Dataset:
    return marquez_name(Dataset(*json.loads(write.key.removeprefix(_KEY_START))))


def details_event(write: Write, stored: Json, deployment: str) -> Json | None:
    """The event that makes the write, or None if Marquez needs none."""
    changed = {}
    for name, (_, wanted) in _differences(write, stored, deployment).items():
        version, schema, field = _FACETS[name]
        changed[name] = facet(version, schema, **{field: wanted}, deployment=deployment)
    facets = restated_facets(stored) | changed
    return dataset_event_of(dataset_in(write), facets, write.time_ms) if changed else None


def drift_of(write: Write, stored: Json, deployment: str) -> Drift:
    missing, extra = [], []
    for name, (actual, wanted) in _differences(write, stored, deployment).items():
        missing += [f"{name}: {json.dumps(each)}" for each in wanted if each not in actual]
        extra += [f"{name}: {json.dumps(each)}" for each in actual if each not in wanted]
    return Drift(missing, extra)


def _differences(write: Write, stored: Json, deployment: str) -> dict[str, tuple[Any, Any]]:
    """The actual and wanted entries of each facet that differs, and that we may write."""
    differences = {}
    for name, (_, _, field) in _FACETS.items():
        found = (stored.get("facets") or {}).get(name) or {}
        actual, wanted = found.get(field) or [], (write.body or {}).get(name, [])
        if actual != wanted and (not actual or found.get("deployment") == deployment):
            differences[name] = actual, wanted
    return differences


def _tag(tag: str) -> Json:
    key, _, value = tag.partition("=")
    return {"key": key, "value": value or "true"}
