"""Rendering one job's lineage of one target as process entities, with their column mapping."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from streamproc.model.datasets import WHOLE_TABLE, Dataset
from streamproc.sinks.atlas import types
from streamproc.sinks.atlas.api import Json, entity, reference
from streamproc.sinks.atlas.databricks import DatabricksEntities
from streamproc.sinks.catalog import Item, JobLineage

MAX_MAPPING_BYTES = 32_000
"""Purview's limit on a property's value."""
MAX_MAPPED_PARTS = 50
_MAX_INPUTS_PER_PART = 200


class DatasetEntity(NamedTuple):
    """The entity that represents a dataset: the catalog's own asset, or our placeholder."""

    type: str
    qualified_name: str
    placeholder: Json | None = None
    """The entity to create, if the catalog has none."""
    is_final: bool = True
    """False where a later scan may bring a better one."""

    @property
    def identity(self) -> tuple[str, str]:
        return self.type, self.qualified_name


_Part = dict[Dataset, list[tuple[str, str]]]
"""The sources of one process, each with its pairs of a source column and a target column."""


def process_items(
    key: str,
    job_lineage: JobLineage,
    target: Dataset,
    entities: Mapping[Dataset, DatasetEntity],
    related: DatabricksEntities,
) -> Iterator[Item]:
    """Yield the job's process, or several where one would be too large for the catalog."""
    parts, left_out = _split(job_lineage, target, entities)
    job = job_lineage.job
    for number, part in enumerate(parts, 1):
        part_key = key if number == 1 else f"{key}/{number}"
        description = "Lineage gathered by streamproc."
        if len(parts) > 1:
            description += f" Part {number} of {len(parts)}, for the size of its column mapping."
        if left_out:
            description += f" {left_out} column links are left out."
        inputs = sorted({entities[source].identity for source in part})
        process = entity(
            types.PROCESS,
            part_key,
            job.name,
            description=description,
            engine=job.engine,
            jobNamespace=job.namespace,
            inputs=[reference(*each) for each in inputs],
            outputs=[reference(*entities[target].identity)],
            columnMapping=_mapping(part, target, entities),
        )
        used = {entities[each].qualified_name: entities[each] for each in (*part, target)}.values()
        placeholders = [each.placeholder for each in used if each.placeholder]
        body = {
            "process": process | {"relationshipAttributes": related.of_process},
            "placeholders": placeholders,
            "surroundings": related.entities,
        }
        footprint = tuple(each.qualified_name for each in used if each.placeholder)
        # A one-off Databricks job has a new id for each run, which is no change of lineage.
        fingerprint = process, placeholders, related.of_process.get("notebook")
        yield Item(
            part_key, body, sources=tuple(part), footprint=footprint, fingerprint=fingerprint
        )


def _split(
    job_lineage: JobLineage, target: Dataset, entities: Mapping[Dataset, DatasetEntity]
) -> tuple[list[_Part], int]:
    """Divide the inputs among processes, and count the column links for which there is no room.

    Every source is in some part.
    """
    parts: list[_Part] = [{}]
    size = left_out = 0
    for job_input in job_lineage.inputs:
        source = job_input.source
        if len(parts[-1]) >= _MAX_INPUTS_PER_PART:
            parts.append({})
            size = 0
        parts[-1][source] = []
        heading_bytes = len(_mapping({source: [("", "")]}, target, entities))
        pairs = {
            (link.source, link.target) for link in job_input.links if link.target != WHOLE_TABLE
        }
        for pair in sorted(pairs):
            pair_bytes = len(_json(_column(pair))) + 1
            needed = pair_bytes if parts[-1][source] else pair_bytes + heading_bytes
            if size + needed > MAX_MAPPING_BYTES:
                if len(parts) >= MAX_MAPPED_PARTS or pair_bytes + heading_bytes > MAX_MAPPING_BYTES:
                    left_out += 1
                    continue
                parts.append({source: []})
                size = 0
                needed = pair_bytes + heading_bytes
            parts[-1][source].append(pair)
            size += needed
    return parts, left_out


def _mapping(part: _Part, target: Dataset, entities: Mapping[Dataset, DatasetEntity]) -> str:
    by_name: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for source, pairs in part.items():
        by_name[entities[source].qualified_name] += pairs
    sink = entities[target].qualified_name
    return _json(
        [
            {
                "DatasetMapping": {"Source": name, "Sink": sink},
                "ColumnMapping": [_column(pair) for pair in pairs],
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
    """A line for each edge and column link of a process, for comparing two.

    They are in lower case, since Purview changes the case of some names that it is given.
    """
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
