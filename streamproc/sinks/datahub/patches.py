"""Lineage patched onto the datasets, in an aspect that other writers share."""

import logging
from collections.abc import Callable
from typing import Any

from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.sinks.catalog import Item, Lineage, Write
from streamproc.sinks.datahub.columns import FieldEdge, edges_in, field_edges
from streamproc.sinks.datahub.proposals import ACTOR, Proposal, proposal

log = logging.getLogger(__name__)

ASPECT = "upstreamLineage"


def patch_item(lineage: Lineage, urn_of: Callable[[Dataset], str]) -> Item:
    """Its body gives the value at each path, and is the source's URN for a table's edge."""
    target = urn_of(lineage.target)
    feeds = [(urn_of(feed.source), feed) for making in lineage.jobs for feed in making.feeds]
    edges, left_out = field_edges(target, feeds)
    if left_out:
        log.warning("%d column links of %s do not fit in DataHub's aspect.", left_out, target)
    body: dict[str, str | None] = {
        _table_path(urn): urn for urn in sorted({urn for urn, _ in feeds})
    }
    body |= dict.fromkeys(map(_column_path, edges))
    sources = tuple(sorted({feed.source for _, feed in feeds}))
    return Item(f"{target}#{digest_of(lineage.target).hex()[:16]}", body, sources, tuple(body))


def dataset_of(key: str) -> str:
    return key.rpartition("#")[0]


def patch_proposals(write: Write) -> list[Proposal]:
    urn, stamp = dataset_of(write.key), {"time": write.time_ms, "actor": ACTOR}
    operations: list[dict[str, Any]] = [
        {"op": "remove", "path": path, "value": {}} for path in write.stale
    ]
    for path, source in (write.body or {}).items():
        upstream = {"dataset": source, "type": "TRANSFORMED", "auditStamp": stamp}
        operations.append(
            {"op": "add", "path": path, "value": upstream if source else {"confidenceScore": 1.0}}
        )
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
    return _path("fineGrainedLineages", edge.operation, edge.downstream, "NONE", edge.upstream)


def _path(*segments: str) -> str:
    return "".join("/" + segment.replace("~", "~0").replace("/", "~1") for segment in segments)
