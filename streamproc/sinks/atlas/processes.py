"""One job's making of one target, as process entities with their column mapping."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from streamproc.model.datasets import WHOLE_TABLE, Dataset
from streamproc.sinks.atlas import types
from streamproc.sinks.atlas.api import Json, entity, reference
from streamproc.sinks.atlas.databricks import Surroundings
from streamproc.sinks.catalog import Item, JobLineage

MAPPING_BYTES = 32_000
"""Purview's limit on a property's value."""
MOST_MAPPED_PARTS = 50
_INPUTS = 200


class End(NamedTuple):
    """The entity that stands for a dataset."""

    type: str
    qualified_name: str
    placeholder: Json | None = None
    is_final: bool = True
    """False where a later scan may bring a better one."""


_Part = dict[Dataset, list[tuple[str, str]]]


def process_items(
    key: str, making: JobLineage, target: Dataset, ends: Mapping[Dataset, End], around: Surroundings
) -> Iterator[Item]:
    parts, left_out = _split(making, target, ends)
    for number, part in enumerate(parts, 1):
        own, job = key if number == 1 else f"{key}/{number}", making.job
        used = list({ends[each].qualified_name: ends[each] for each in (*part, target)}.values())
        remarks = [f"Part {number} of {len(parts)}, for the size of its column mapping."] * (
            len(parts) > 1
        )
        remarks += [f"{left_out} column links are left out."] * bool(left_out)
        inputs = sorted({ends[source][:2] for source in part})
        process = entity(
            types.PROCESS,
            own,
            job.name,
            description=" ".join(["Lineage gathered by streamproc.", *remarks]),
            engine=job.engine,
            jobNamespace=job.namespace,
            inputs=[reference(*each) for each in inputs],
            outputs=[reference(*ends[target][:2])],
            columnMapping=_mapping(part, target, ends),
        )
        placeholders = [end.placeholder for end in used if end.placeholder]
        body = {
            "process": process | {"relationshipAttributes": around.of_process},
            "placeholders": placeholders,
            "surroundings": around.entities,
        }
        footprint = tuple(end.qualified_name for end in used if end.placeholder)
        # A one-off Databricks job has a new id for each run, which is no change of lineage.
        fingerprint = process, placeholders, around.of_process.get("notebook")
        yield Item(own, body, tuple(part), footprint, fingerprint)


def _split(
    making: JobLineage, target: Dataset, ends: Mapping[Dataset, End]
) -> tuple[list[_Part], int]:
    """Every source is in some part. Links past the last mapped part are counted instead."""
    parts: list[_Part] = [{}]
    size = left_out = 0
    for feed in making.inputs:
        if len(parts[-1]) >= _INPUTS:
            parts.append({})
            size = 0
        parts[-1][feed.source] = []
        heading = len(_mapping({feed.source: [("", "")]}, target, ends))
        pairs = {(link.source, link.target) for link in feed.links if link.target != WHOLE_TABLE}
        for pair in sorted(pairs):
            own = len(_json(_column(pair))) + 1
            needed = own + heading * (not parts[-1][feed.source])
            if size + needed > MAPPING_BYTES:
                if len(parts) >= MOST_MAPPED_PARTS or own + heading > MAPPING_BYTES:
                    left_out += 1
                    continue
                parts.append({feed.source: []})
                size, needed = 0, own + heading
            parts[-1][feed.source].append(pair)
            size += needed
    return parts, left_out


def _mapping(part: _Part, target: Dataset, ends: Mapping[Dataset, End]) -> str:
    by_name: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for source, pairs in part.items():
        by_name[ends[source].qualified_name] += pairs
    sink = ends[target].qualified_name
    return _json(
        [
            {
                "DatasetMapping": {"Source": name, "Sink": sink},
                "ColumnMapping": [*map(_column, pairs)],
            }
            for name, pairs in by_name.items()
            if pairs
        ]
    )


def _column(pair: tuple[str, str]) -> Json:
    return {"Source": pair[0], "Sink": pair[1]}


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def lineage_lines(inputs: list[str], outputs: list[str], mapping: str | None) -> set[str]:
    """In lower case, as Purview changes the case of some names that it is given."""
    lines = {f"{source} → {target}" for source in inputs for target in outputs}
    try:
        for each in json.loads(mapping or "[]"):
            source, sink = each["DatasetMapping"]["Source"], each["DatasetMapping"]["Sink"]
            lines.update(
                f"{source}#{c['Source']} → {sink}#{c['Sink']}" for c in each["ColumnMapping"]
            )
    except (ValueError, KeyError, TypeError):
        lines.add("a columnMapping that cannot be read")
    return {line.lower() for line in lines}
