"""Column links as DataHub holds them."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from streamproc.model.datasets import WHOLE_TABLE, Dataset
from streamproc.model.reports import Input
from streamproc.sinks.datahub.urns import Urns

ROOM = 4_000_000
"""Characters of URNs in one aspect. With its escapes, that stays within a request's 16 MB."""

WHOLE_TABLE_PROPERTY = "whole_table_columns"
_LEFT_OUT_PROPERTY = "column_links_left_out"


class FieldEdge(NamedTuple):
    operation: str
    downstream: str
    query: str
    upstream: str


class Columns(NamedTuple):
    """The links of one aspect, as far as they fit."""

    edges: list[FieldEdge]
    whole_table: dict[str, list[str]]
    """By source URN. A field edge needs a column at both ends, so these go on the table's edge."""
    left_out: int

    def properties_of(self, source: str) -> dict[str, str]:
        names = self.whole_table.get(source)
        return {WHOLE_TABLE_PROPERTY: json.dumps(names, ensure_ascii=False)} if names else {}

    def notice(self) -> dict[str, str]:
        return {_LEFT_OUT_PROPERTY: str(self.left_out)} if self.left_out else {}


def columns_of(urns: Urns, target: Dataset, feeds: Iterable[Input]) -> Columns:
    every: set[FieldEdge] = set()
    whole: set[tuple[str, str]] = set()
    into = urns.spelling(target)
    for feed in feeds:
        source = urns.spelling(feed.source)
        for link in feed.links:
            if link.target == WHOLE_TABLE:
                whole.add((source.urn, source.column(link.source)))
                continue
            how = "INDIRECT" if link.kind == "indirect" else "MASKED" if link.masking else "NONE"
            every.add(FieldEdge(how, into.field(link.target), "NONE", source.field(link.source)))
    edges, room = [], ROOM
    for edge in sorted(every, key=lambda each: (each.operation == "INDIRECT", each)):
        if (room := room - len(ascii(edge))) >= 0:
            edges.append(edge)
    by_source: dict[str, list[str]] = defaultdict(list)
    for urn, name in sorted(whole):
        if (room := room - len(ascii(name))) >= 0:
            by_source[urn].append(name)
    kept = len(edges) + sum(map(len, by_source.values()))
    return Columns(edges, by_source, len(every) + len(whole) - kept)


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
        FieldEdge(entry.get("transformOperation") or "NONE", down, entry.get("query") or "NONE", up)
        for entry in aspect.get("fineGrainedLineages") or ()
        for down in entry.get("downstreams") or ()
        for up in entry.get("upstreams") or ()
    }
