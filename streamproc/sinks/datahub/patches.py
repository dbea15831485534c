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
    """The item for all of a target's lineage.

    Its body gives the value at each path of the patch: a table's edge without its audit stamp, or
    None for a column link.
    """
    target = urns.dataset(lineage.target)
    inputs = [each for job_lineage in lineage.jobs for each in job_lineage.inputs]
    columns = columns_of(urns, lineage.target, inputs)
    if columns.left_out:
        log.warning("%d column links of %s do not fit in its aspect.", columns.left_out, target)
    sources = tuple(sorted({each.source for each in inputs}))
    body: dict[str, dict[str, Any] | None] = {}
    for urn in sorted(map(urns.dataset, sources)):
        properties = columns.properties_of(urn) | columns.notice()
        edge = {"dataset": urn, "type": "TRANSFORMED"}
        body[_table_path(urn)] = edge | ({"properties": properties} if properties else {})
    body |= dict.fromkeys(map(_column_path, columns.edges))
    # Several targets can have one URN, but each needs an item of its own.
    key = f"{target}#{digest_of(lineage.target).hex()[:16]}"
    return Item(key, body, sources, footprint=tuple(body))


def dataset_of(key: str) -> str:
    """The URN of the dataset that an item patches."""
    return key.rpartition("#")[0]


def patch_proposal(write: Write) -> Proposal:
    """The proposal that removes the write's stale paths, and adds those in its body."""
    urn = dataset_of(write.key)
    audit_stamp = {"time": write.time_ms, "actor": ACTOR}
    operations: list[dict[str, Any]] = [
        {"op": "remove", "path": path, "value": {}} for path in write.stale
    ]
    for path, edge in (write.body or {}).items():
        value = edge | {"auditStamp": audit_stamp} if edge else {"confidenceScore": 1.0}
        operations.append({"op": "add", "path": path, "value": value})
    # DataHub patches a missing aspect as an empty one. Do not create it first: within a batch, the
    # patch is applied to what was created even if that is then dropped, and others' edges are lost.
    return proposal(urn, ASPECT, operations, "PATCH")


def datasets_in(write: Write) -> list[str]:
    """The URNs at the ends of the edges that a write adds."""
    sources = [edge["dataset"] for edge in (write.body or {}).values() if edge]
    return [*sources, dataset_of(write.key)] if sources else []


def paths_in(aspect: dict[str, Any] | None) -> set[str]:
    """The patch path of each edge and column link in an aspect that was read back."""
    tables = {_table_path(each["dataset"]) for each in (aspect or {}).get("upstreams") or ()}
    return tables | set(map(_column_path, edges_in(aspect or {})))


def _table_path(source: str) -> str:
    return _path("upstreams", source)


def _column_path(edge: FieldEdge) -> str:
    return _path("fineGrainedLineages", *edge)


def _path(*segments: str) -> str:
    """A JSON Pointer (RFC 6901)."""
    return "".join("/" + segment.replace("~", "~0").replace("/", "~1") for segment in segments)
