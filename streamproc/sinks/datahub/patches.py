"""Lineage patched onto the datasets, in an aspect that other writers share."""

import logging
from typing import Any

from streamproc.model.digests import digest_of
from streamproc.sinks.catalog import Item, TargetLineage, Write
from streamproc.sinks.datahub.columns import FieldEdge, columns_of, edges_in
from streamproc.sinks.datahub.proposals import ACTOR, Proposal, proposal
from streamproc.sinks.datahub.urns import Urns

log = logging.getLogger(__name__)

ASPECT = "upstreamLineage"


def patch_item(lineage: TargetLineage, urns: Urns) -> Item:
    """Its body gives the value at each path: a table's edge less its time, or None for a link."""
    target = urns.dataset(lineage.target)
    feeds = [feed for making in lineage.jobs for feed in making.inputs]
    columns = columns_of(urns, lineage.target, feeds)
    if columns.left_out:
        log.warning("%d column links of %s do not fit in its aspect.", columns.left_out, target)
    sources = tuple(sorted({feed.source for feed in feeds}))
    body: dict[str, dict[str, Any] | None] = {}
    for urn in sorted(map(urns.dataset, sources)):
        properties = columns.properties_of(urn) | columns.notice()
        edge = {"dataset": urn, "type": "TRANSFORMED"}
        body[_table_path(urn)] = edge | ({"properties": properties} if properties else {})
    body |= dict.fromkeys(map(_column_path, columns.edges))
    return Item(f"{target}#{digest_of(lineage.target).hex()[:16]}", body, sources, tuple(body))


def dataset_of(key: str) -> str:
    return key.rpartition("#")[0]


def patch_proposals(write: Write) -> list[Proposal]:
    urn, stamp = dataset_of(write.key), {"time": write.time_ms, "actor": ACTOR}
    operations: list[dict[str, Any]] = [
        {"op": "remove", "path": path, "value": {}} for path in write.stale
    ]
    for path, edge in (write.body or {}).items():
        value = edge | {"auditStamp": stamp} if edge else {"confidenceScore": 1.0}
        operations.append({"op": "add", "path": path, "value": value})
    patch = proposal(urn, ASPECT, operations, "PATCH")
    if write.body is None:
        return [patch]
    # Some releases do not apply a patch to an aspect that is missing.
    create = proposal(urn, ASPECT, {"upstreams": []}, "CREATE") | {
        "headers": {"If-None-Match": "*"}
    }
    return [create, patch]


def paths_in(aspect: dict[str, Any] | None) -> set[str]:
    tables = {_table_path(each["dataset"]) for each in (aspect or {}).get("upstreams") or ()}
    return tables | set(map(_column_path, edges_in(aspect or {})))


def _table_path(source: str) -> str:
    return _path("upstreams", source)


def _column_path(edge: FieldEdge) -> str:
    return _path("fineGrainedLineages", *edge)


def _path(*segments: str) -> str:
    return "".join("/" + segment.replace("~", "~0").replace("/", "~1") for segment in segments)
