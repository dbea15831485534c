"""Lineage through data jobs that only we write, one for each job and target.

A data job joins all its inputs to all its outputs, so it has one output.
"""

from typing import Any

from streamproc.model.datasets import Dataset, Job
from streamproc.sinks.catalog import Item, JobLineage, Write
from streamproc.sinks.datahub.columns import (
    WHOLE_TABLE_PROPERTY,
    columns_of,
    edges_in,
    fine_grained,
)
from streamproc.sinks.datahub.proposals import Proposal, proposal, status
from streamproc.sinks.datahub.urns import Urns
from streamproc.sinks.item_names import item_name

ASPECT = "dataJobInputOutput"
_NO_LINEAGE: dict[str, Any] = {"inputDatasets": [], "outputDatasets": []}


def job_urn(flow: str, job: Job, target: Dataset) -> str:
    return f"urn:li:dataJob:({flow},{item_name(job, target)})"


def job_item(flow: str, job_lineage: JobLineage, target: Dataset, urns: Urns) -> Item:
    """The data job for one job's lineage of one target. Its body has its aspects, by name."""
    job = job_lineage.job
    columns = columns_of(urns, target, job_lineage.inputs)
    sources = sorted({urns.dataset(each.source) for each in job_lineage.inputs})
    properties = {"engine": job.engine, "namespace": job.namespace} | columns.notice()
    lineage = {
        "inputDatasetEdges": [_edge(urn, columns.properties_of(urn)) for urn in sources],
        "outputDatasetEdges": [_edge(urns.dataset(target), {})],
        "fineGrainedLineages": fine_grained(columns.edges),
    }
    info = {
        "name": job.name,
        "type": {"string": "COMMAND"},
        "flowUrn": flow,
        "customProperties": properties,
    }
    return Item(
        job_urn(flow, job, target),
        {"dataJobInfo": info, ASPECT: _NO_LINEAGE | lineage},
        tuple(each.source for each in job_lineage.inputs),
    )


def job_proposals(write: Write) -> list[Proposal]:
    """A removed job is emptied as well as hidden, since a hidden one's edges can still show."""
    aspects = write.body or {ASPECT: _NO_LINEAGE}
    changes = [proposal(write.key, name, value) for name, value in aspects.items()]
    return [*changes, status(write.key, removed=write.body is None)]


def datasets_in(write: Write) -> list[str]:
    """The URNs at the ends of the edges that a write adds."""
    lineage = write.body[ASPECT] if write.body else {}
    edges = (*lineage.get("inputDatasetEdges", ()), *lineage.get("outputDatasetEdges", ()))
    return [edge["destinationUrn"] for edge in edges]


def job_edges(aspect: dict[str, Any]) -> set[str]:
    """A line for each edge and column link of a job's aspect, for comparing two."""

    def ends(side: str) -> list[str]:
        edges = aspect.get(f"{side}DatasetEdges") or ()
        return [*aspect.get(f"{side}Datasets", ()), *(edge["destinationUrn"] for edge in edges)]

    lines = {f"{source} → {target}" for source in ends("input") for target in ends("output")}
    for edge in aspect.get("inputDatasetEdges") or ():
        if names := (edge.get("properties") or {}).get(WHOLE_TABLE_PROPERTY):
            lines.add(f"{edge['destinationUrn']} {names} → the whole table")
    for link in edges_in(aspect):
        operation = "" if link.operation == "NONE" else f" ({link.operation})"
        lines.add(f"{link.upstream} → {link.downstream}{operation}")
    return lines


def _edge(urn: str, properties: dict[str, str]) -> dict[str, Any]:
    return {"destinationUrn": urn} | ({"properties": properties} if properties else {})
