"""Column links as DataHub holds them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from streamproc.model.datasets import WHOLE_TABLE
from streamproc.model.reports import Feed
from streamproc.sinks.datahub.urns import field_urn

ROOM = 4_000_000
"""Characters of URNs in one aspect. With its escapes, that stays within a request's 16 MB."""


class FieldEdge(NamedTuple):
    operation: str
    downstream: str
    upstream: str


def field_edges(target: str, feeds: Iterable[tuple[str, Feed]]) -> tuple[list[FieldEdge], int]:
    """Those that fit, and how many do not. A link to a whole table has no place in DataHub."""
    every = {
        FieldEdge(
            "INDIRECT" if link.kind == "indirect" else "MASKED" if link.masking else "NONE",
            field_urn(target, link.target),
            field_urn(source, link.source),
        )
        for source, feed in feeds
        for link in feed.links
        if link.target != WHOLE_TABLE
    }
    kept, room = [], ROOM
    for edge in sorted(every, key=lambda each: (each.operation == "INDIRECT", each)):
        if (room := room - len(ascii(edge))) < 0:
            break
        kept.append(edge)
    return kept, len(every) - len(kept)


def fine_grained(edges: Iterable[FieldEdge]) -> list[dict[str, Any]]:
    upstreams: dict[tuple[str, str], list[str]] = defaultdict(list)
    for edge in edges:
        upstreams[edge.operation, edge.downstream].append(edge.upstream)
    return [
        {
            "upstreamType": "FIELD_SET",
            "upstreams": own,
            "downstreamType": "FIELD",
            "downstreams": [downstream],
            "confidenceScore": 1.0,
        }
        | ({} if operation == "NONE" else {"transformOperation": operation})
        for (operation, downstream), own in upstreams.items()
    ]


def edges_in(aspect: dict[str, Any]) -> set[FieldEdge]:
    return {
        FieldEdge(entry.get("transformOperation") or "NONE", downstream, upstream)
        for entry in aspect.get("fineGrainedLineages") or ()
        for downstream in entry.get("downstreams") or ()
        for upstream in entry.get("upstreams") or ()
    }
