"""Rendering one job's lineage of one target as a run event that states all of it."""

import json
import uuid
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

from streamproc.model.datasets import WHOLE_TABLE, Dataset, Job, Link
from streamproc.model.digests import digest_of
from streamproc.model.edges import dataset_as_json
from streamproc.sinks.catalog import Item, JobLineage, TargetLineage, Write
from streamproc.sinks.item_names import item_name

Json = dict[str, Any]

UNKNOWN_TYPE = "UNKNOWN"
"""The graph has no types, but Marquez stores a column without one again with every event."""

_PRODUCER = "urn:streamproc"
_SPEC = "https://openlineage.io/spec"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def item_of(namespace: str, job_lineage: JobLineage, lineage: TargetLineage) -> Item:
    """The item for one job's lineage. Its body is an event without a run or a time."""
    job = job_lineage.job
    target = lineage.target

    def dataset(one: Dataset, **facets: Json) -> Json:
        if columns := lineage.columns.get(one):
            fields = [{"name": column, "type": UNKNOWN_TYPE} for column in columns]
            facets["schema"] = facet("1-2-0", "SchemaDatasetFacet", fields=fields)
        return dataset_as_json(one) | {"facets": facets}

    # Marquez never lets a streaming job go back to datasets that it once had.
    job_type = facet(
        "2-0-4",
        "JobTypeJobFacet",
        processingType="BATCH",
        integration=job.engine.upper() or "STREAMPROC",
        jobType="JOB",
    )
    documentation = facet(
        "1-1-0",
        "DocumentationJobFacet",
        description=f"What the job {job.name} in {job.namespace} makes {target.name} from.",
    )
    body = {
        "job": {"facets": {"jobType": job_type, "documentation": documentation}},
        "inputs": [dataset(each.source) for each in job_lineage.inputs],
        "outputs": [dataset(target, **_column_lineage(job_lineage))],
    }
    return Item(
        item_key(namespace, job, target),
        body,
        sources=tuple(each.source for each in job_lineage.inputs),
        # A removal has no body, and gets its target from here.
        footprint=(json.dumps(dataset_as_json(target)),),
        # The schemas are left out: a newly named column is no reason to send the item again.
        fingerprint=(job, job_lineage.inputs, target),
    )


def item_key(namespace: str, job: Job, target: Dataset) -> str:
    return f"{namespace}/{item_name(job, target)}"


def job_of(key: str) -> tuple[str, str]:
    """The namespace and name of the job that an item's key names."""
    namespace, _, name = key.rpartition("/")
    return namespace, name


def event_of(write: Write) -> Json:
    """The complete event for a write."""
    namespace, name = job_of(write.key)
    body = write.body or _retraction(write)
    return {
        "eventType": "COMPLETE",
        "eventTime": _event_time(write.time_ms),
        "producer": _PRODUCER,
        "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent",
        # A backend unites the datasets of one run, so each change is a new one.
        "run": {"runId": str(uuid.UUID(bytes=digest_of((write.key, write.time_ms)), version=4))},
        **body,
        "job": {"namespace": namespace, "name": name, **body["job"]},
    }


def dataset_event_of(dataset: Dataset, facets: Json, time_ms: int) -> Json:
    """An event that describes a dataset, with no run."""
    return {
        "eventTime": _event_time(time_ms),
        "producer": _PRODUCER,
        "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/DatasetEvent",
        "dataset": dataset_as_json(dataset) | {"facets": facets},
    }


def _event_time(time_ms: int) -> str:
    return (_EPOCH + timedelta(milliseconds=time_ms)).isoformat(timespec="milliseconds")


def _retraction(write: Write) -> Json:
    """The body that removes a job's lineage.

    Marquez goes by the empty lists. Other backends take those as "not said", and need the facet.
    """
    entries = [json.loads(target) | {"type": "DATASET", "inputs": []} for target in write.stale]
    lineage = facet("1-0-0", "LineageJobFacet", "LineageFacet", entries=entries)
    return {"job": {"facets": {"lineage": lineage} if entries else {}}, "inputs": [], "outputs": []}


def _column_lineage(job_lineage: JobLineage) -> dict[str, Json]:
    inputs: dict[str, dict[tuple[Dataset, str], list[Link]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for each in job_lineage.inputs:
        for link in each.links:
            inputs[link.target][each.source, link.source].append(link)
    if not inputs:
        return {}
    input_fields = {
        column: [_input_field(source, field, links) for (source, field), links in sources.items()]
        for column, sources in sorted(inputs.items())
    }
    whole = input_fields.pop(WHOLE_TABLE, [])
    fields = {column: {"inputFields": listed} for column, listed in input_fields.items()}
    return {
        "columnLineage": facet("1-2-0", "ColumnLineageDatasetFacet", fields=fields, dataset=whole)
    }


def _input_field(source: Dataset, field: str, links: list[Link]) -> Json:
    transformations = [{"type": link.kind.upper(), "masking": link.masking} for link in links]
    return dataset_as_json(source) | {"field": field, "transformations": transformations}


def facet(version: str, name: str, file: str = "", /, **fields: Any) -> Json:
    """A facet of the standard, by its schema's version and name."""
    schema = f"{_SPEC}/facets/{version}/{file or name}.json#/$defs/{name}"
    return {"_producer": _PRODUCER, "_schemaURL": schema, **fields}
