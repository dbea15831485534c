"""One job's making of one target, as a run that says all of it."""

import json
import uuid
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

from streamproc.model.datasets import WHOLE_TABLE, Dataset, Link
from streamproc.model.digests import digest_of
from streamproc.model.edges import dataset_as_json
from streamproc.sinks.catalog import Item, JobLineage, TargetLineage, Write
from streamproc.sinks.item_names import item_name

Json = dict[str, Any]

_PRODUCER = "urn:streamproc"
_SPEC = "https://openlineage.io/spec"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def item_of(namespace: str, making: JobLineage, lineage: TargetLineage) -> Item:
    """A column that is merely named for the first time is no reason to send it again."""
    job, target = making.job, lineage.target

    def dataset(one: Dataset, **facets: Json) -> Json:
        if columns := lineage.columns.get(one):
            fields = [{"name": column} for column in columns]
            facets["schema"] = _facet("1-2-0", "SchemaDatasetFacet", fields=fields)
        return dataset_as_json(one) | {"facets": facets}

    # Marquez never lets a streaming job go back to datasets that it once had.
    kind = _facet(
        "2-0-4",
        "JobTypeJobFacet",
        processingType="BATCH",
        integration=job.engine.upper() or "STREAMPROC",
        jobType="JOB",
    )
    about = _facet(
        "1-1-0",
        "DocumentationJobFacet",
        description=f"What the job {job.name} in {job.namespace} makes {target.name} from.",
    )
    body = {
        "job": {"facets": {"jobType": kind, "documentation": about}},
        "inputs": [dataset(feed.source) for feed in making.inputs],
        "outputs": [dataset(target, **_column_lineage(making))],
    }
    sources, footprint = (
        tuple(feed.source for feed in making.inputs),
        (json.dumps(dataset_as_json(target)),),
    )
    return Item(
        f"{namespace}/{item_name(job, target)}",
        body,
        sources,
        footprint,
        (job, making.inputs, target),
    )


def job_of(key: str) -> tuple[str, str]:
    namespace, _, name = key.rpartition("/")
    return namespace, name


def event_of(write: Write) -> Json:
    namespace, name = job_of(write.key)
    body = write.body or _retraction(write)
    time = _EPOCH + timedelta(milliseconds=write.time_ms)
    return {
        "eventType": "COMPLETE",
        "eventTime": time.isoformat(timespec="milliseconds"),
        "producer": _PRODUCER,
        "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent",
        # A backend unites the datasets of one run, so each change is a new one.
        "run": {"runId": str(uuid.UUID(bytes=digest_of((write.key, write.time_ms)), version=4))},
        **body,
        "job": {"namespace": namespace, "name": name, **body["job"]},
    }


def _retraction(write: Write) -> Json:
    """Marquez goes by the empty lists. Others take those for "not said", and need the facet."""
    entries = [json.loads(target) | {"type": "DATASET", "inputs": []} for target in write.stale]
    facet = _facet("1-0-0", "LineageJobFacet", "LineageFacet", entries=entries)
    return {"job": {"facets": {"lineage": facet} if entries else {}}, "inputs": [], "outputs": []}


def _column_lineage(making: JobLineage) -> dict[str, Json]:
    inputs: dict[str, dict[tuple[Dataset, str], list[Link]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for feed in making.inputs:
        for link in feed.links:
            inputs[link.target][feed.source, link.source].append(link)
    if not inputs:
        return {}
    listed = {
        column: [
            dataset_as_json(source)
            | {
                "field": field,
                "transformations": [
                    {"type": link.kind.upper(), "masking": link.masking} for link in links
                ],
            }
            for (source, field), links in own.items()
        ]
        for column, own in sorted(inputs.items())
    }
    whole = listed.pop(WHOLE_TABLE, [])
    fields = {column: {"inputFields": own} for column, own in listed.items()}
    return {
        "columnLineage": _facet("1-2-0", "ColumnLineageDatasetFacet", fields=fields, dataset=whole)
    }


def _facet(version: str, name: str, file: str = "", /, **fields: Any) -> Json:
    schema = f"{_SPEC}/facets/{version}/{file or name}.json#/$defs/{name}"
    return {"_producer": _PRODUCER, "_schemaURL": schema, **fields}
