"""Lineage patched onto the datasets, in an aspect that other writers share.

DataHub keeps one edge for each source, so ours is known by the actor of its audit stamp, and is
left out where another writer has one. A column link has no stamp, but its operation is part of its
key. Ours are signed there, and so are stored beside another writer's.
"""

import logging
from typing import Any, NamedTuple

from streamproc.model.digests import digest_of
from streamproc.sinks.catalog import Item, TargetLineage, Write
from streamproc.sinks.datahub.columns import FieldEdge, columns_of, edges_in
from streamproc.sinks.datahub.proposals import ACTOR, Proposal, proposal
from streamproc.sinks.datahub.urns import Urns

log = logging.getLogger(__name__)

ASPECT = "upstreamLineage"
_SIGNATURE = " (streamproc)"


class StoredPaths(NamedTuple):
    """The patch path of each edge and column link in an aspect, by who wrote it."""

    ours: set[str]
    theirs: set[str]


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
    body |= dict.fromkeys(_column_path(_signed(link)) for link in columns.edges)
    # Several targets can have one URN, but each needs an item of its own.
    key = f"{target}#{digest_of(lineage.target).hex()[:16]}"
    return Item(key, body, sources, footprint=tuple(body))


def dataset_of(key: str) -> str:
    """The URN of the dataset that an item patches."""
    return key.rpartition("#")[0]


def patch_proposals(write: Write, stored: StoredPaths | None) -> list[Proposal]:
    """The proposal, if one is needed, that removes the write's stale paths and adds its body's.

    It leaves out the paths of other writers. `stored` is None if DataHub cannot be read.
    """
    urn = dataset_of(write.key)
    audit_stamp = {"time": write.time_ms, "actor": ACTOR}
    operations: list[dict[str, Any]] = [
        {"op": "remove", "path": path, "value": {}}
        for path in write.stale
        if stored is None or path in stored.ours
    ]
    for path, edge in (write.body or {}).items():
        if stored is not None and path in stored.theirs:
            continue
        value = edge | {"auditStamp": audit_stamp} if edge else {"confidenceScore": 1.0}
        operations.append({"op": "add", "path": path, "value": value})
    # DataHub patches a missing aspect as an empty one. Do not create it first: within a batch, the
    # patch is applied to what was created even if that is then dropped, and others' edges are lost.
    return [proposal(urn, ASPECT, operations, "PATCH")] if operations else []


def datasets_in(write: Write) -> list[str]:
    """The URNs at the ends of the edges that a write adds."""
    sources = [edge["dataset"] for edge in (write.body or {}).values() if edge]
    return [*sources, dataset_of(write.key)] if sources else []


def paths_in(aspect: dict[str, Any]) -> StoredPaths:
    """The paths in an aspect that was read back."""
    stored = StoredPaths(set(), set())
    for edge in aspect.get("upstreams") or ():
        is_ours = (edge.get("auditStamp") or {}).get("actor") == ACTOR
        (stored.ours if is_ours else stored.theirs).add(_table_path(edge["dataset"]))
    for link in edges_in(aspect):
        # Earlier releases did not sign links, so one may be ours if its table's edge still is.
        # It is removed only if we also recorded sending it.
        source = link.upstream.removeprefix("urn:li:schemaField:(").rpartition(",")[0]
        is_ours = link.operation.endswith(_SIGNATURE) or _table_path(source) in stored.ours
        (stored.ours if is_ours else stored.theirs).add(_column_path(link))
    return stored


def _signed(link: FieldEdge) -> FieldEdge:
    operation = "DIRECT" if link.operation == "NONE" else link.operation
    return link._replace(operation=operation + _SIGNATURE)


def _table_path(source: str) -> str:
    return _path("upstreams", source)


def _column_path(edge: FieldEdge) -> str:
    return _path("fineGrainedLineages", *edge)


def _path(*segments: str) -> str:
    """A JSON Pointer (RFC 6901)."""
    return "".join("/" + segment.replace("~", "~0").replace("/", "~1") for segment in segments)
