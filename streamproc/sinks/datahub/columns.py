"""Converting column links to and from DataHub's fine-grained lineage."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from streamproc.model.datasets import WHOLE_TABLE, Dataset, Link
from streamproc.model.reports import Input
from streamproc.sinks.datahub.urns import Urns

MAX_URN_CHARACTERS = 4_000_000
"""Characters of URNs in one aspect. With its escapes, that stays within a request's 16 MB."""

WHOLE_TABLE_PROPERTY = "whole_table_columns"
_LEFT_OUT_PROPERTY = "column_links_left_out"


# The length of its repr, class name included, decides how many links fit in an aspect.
class FieldEdge(NamedTuple):
    """One column link, as the four segments of its path in a patch. "NONE" is an unset one."""

    operation: str
    downstream: str
    query: str
    upstream: str


class AspectColumns(NamedTuple):
    """The column links of one aspect, as far as they fit."""

    edges: list[FieldEdge]
    whole_table: dict[str, list[str]]
    """By source URN. A field edge needs a column at both ends, so these go on the table's edge."""
    left_out: int
    """How many links did not fit."""

    def properties_of(self, source: str) -> dict[str, str]:
        """The properties of the table's edge from this source URN."""
        names = self.whole_table.get(source)
        return {WHOLE_TABLE_PROPERTY: json.dumps(names, ensure_ascii=False)} if names else {}

    def notice(self) -> dict[str, str]:
        """The property that says how many links were left out, if any were."""
        return {_LEFT_OUT_PROPERTY: str(self.left_out)} if self.left_out else {}


def columns_of(urns: Urns, target: Dataset, inputs: Iterable[Input]) -> AspectColumns:
    """The links that fit in one aspect: direct ones first, then indirect, then whole-table."""
    field_edges: set[FieldEdge] = set()
    whole_table: set[tuple[str, str]] = set()
    target_urns = urns.for_dataset(target)
    for each in inputs:
        source_urns = urns.for_dataset(each.source)
        for link in each.links:
            if link.target == WHOLE_TABLE:
                whole_table.add((source_urns.urn, source_urns.column(link.source)))
            else:
                edge = FieldEdge(
                    operation=_operation(link),
                    downstream=target_urns.field(link.target),
                    query="NONE",
                    upstream=source_urns.field(link.source),
                )
                field_edges.add(edge)
    room = MAX_URN_CHARACTERS
    kept_edges = []
    for edge in sorted(field_edges, key=lambda each: (each.operation == "INDIRECT", each)):
        room -= len(ascii(edge))
        if room >= 0:
            kept_edges.append(edge)
    by_source: dict[str, list[str]] = defaultdict(list)
    for urn, name in sorted(whole_table):
        room -= len(ascii(name))
        if room >= 0:
            by_source[urn].append(name)
    kept = len(kept_edges) + sum(len(names) for names in by_source.values())
    return AspectColumns(kept_edges, by_source, len(field_edges) + len(whole_table) - kept)


def _operation(link: Link) -> str:
    if link.kind == "indirect":
        return "INDIRECT"
    return "MASKED" if link.masking else "NONE"


def fine_grained(edges: Iterable[FieldEdge]) -> list[dict[str, Any]]:
    """The value of `fineGrainedLineages`, with an entry for each operation and target column."""
    upstreams: dict[tuple[str, str], list[str]] = defaultdict(list)
    for edge in edges:
        upstreams[edge.operation, edge.downstream].append(edge.upstream)
    return [
        {
            "upstreamType": "FIELD_SET",
            "upstreams": fields,
            "downstreamType": "FIELD",
            "downstreams": [downstream],
            "confidenceScore": 1.0,
        }
        | ({} if operation == "NONE" else {"transformOperation": operation})
        for (operation, downstream), fields in upstreams.items()
    ]


def edges_in(aspect: dict[str, Any]) -> set[FieldEdge]:
    """The column links of an aspect that was read back."""
    return {
        FieldEdge(entry.get("transformOperation") or "NONE", down, entry.get("query") or "NONE", up)
        for entry in aspect.get("fineGrainedLineages") or ()
        for down in entry.get("downstreams") or ()
        for up in entry.get("upstreams") or ()
    }
