"""Lineage through data jobs that only we write, one for each job and target.

A data job joins all its inputs to all its outputs, so it has one output.
"""

from collections.abc import Callable
from typing import Any

from streamproc.model.datasets import Dataset
from streamproc.sinks.catalog import Item, Making, Write
from streamproc.sinks.datahub.columns import edges_in, field_edges, fine_grained
from streamproc.sinks.datahub.proposals import Proposal, proposal, status
from streamproc.sinks.item_names import item_name

ASPECT = "dataJobInputOutput"
_NOTHING: dict[str, Any] = {"inputDatasets": [], "outputDatasets": []}


def job_item(flow: str, making: Making, target: Dataset, urn_of: Callable[[Dataset], str]) -> Item:
    job, feeds = making.job, [(urn_of(feed.source), feed) for feed in making.feeds]
    edges, left_out = field_edges(urn_of(target), feeds)
    properties = {"engine": job.engine, "namespace": job.namespace}
    if left_out:
        properties["column_links_left_out"] = str(left_out)
    lineage = {
        "inputDatasetEdges": [{"destinationUrn": urn} for urn in sorted({urn for urn, _ in feeds})],
        "outputDatasetEdges": [{"destinationUrn": urn_of(target)}],
        "fineGrainedLineages": fine_grained(edges),
    }
    info = {
        "name": job.name,
        "type": {"string": "COMMAND"},
        "flowUrn": flow,
        "customProperties": properties,
    }
    return Item(
        f"urn:li:dataJob:({flow},{item_name(job, target)})",
        {"dataJobInfo": info, ASPECT: _NOTHING | lineage},
        tuple(feed.source for feed in making.feeds),
    )


def job_proposals(write: Write) -> list[Proposal]:
    """A removed job is emptied as well as hidden, since a hidden one's edges can still show."""
    aspects = write.body or {ASPECT: _NOTHING}
    changes = [proposal(write.key, name, value) for name, value in aspects.items()]
    return [*changes, status(write.key, removed=write.body is None)]


def job_edges(aspect: dict[str, Any] | None) -> set[str]:
    def ends(side: str) -> list[str]:
        edges = (aspect or {}).get(f"{side}DatasetEdges") or ()
        return [
            *(aspect or {}).get(f"{side}Datasets", ()),
            *(edge["destinationUrn"] for edge in edges),
        ]

    tables = {f"{source} → {target}" for source in ends("input") for target in ends("output")}
    return tables | {f"{edge.upstream} → {edge.downstream}" for edge in edges_in(aspect or {})}
