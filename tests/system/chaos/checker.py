"""Compares the output with what the stored input implies. It imports nothing from streamproc.

The model has no watermarks, lanes or batches: it sees all of the input at once.
"""

import json
from collections import defaultdict
from typing import NamedTuple

from tests.support.deployment import joined
from tests.system.chaos.load import position


class Finding(NamedTuple):
    kind: str
    """lost, duplicated, misordered or wrong."""
    what: str


def check_records(stored, forwarded):
    """Each position must come out once, unchanged, and in the order of its key."""
    expected = {}
    for key, value, headers in joined(stored):
        expected.setdefault(position(headers), (key, value))
    ranks = {at: rank for rank, at in enumerate(expected)}

    seen, latest = set(), {}
    for record in forwarded:
        at = position(record.headers)
        if expected.get(at) != (record.key, record.value):
            yield Finding("wrong", f"record {at} is not what was sent")
        elif at in seen:
            yield Finding("duplicated", f"record {at}")
        else:
            partition, rank = latest.get(record.key, (record.partition, -1))
            if partition != record.partition or rank > ranks[at]:
                yield Finding("misordered", f"record {at} of key {record.key}")
            latest[record.key] = (record.partition, ranks[at])
            seen.add(at)
    yield from (Finding("lost", f"record {at}") for at in expected if at not in seen)


def check_edges(stored, changes):
    """Versions must count up from 1, each change must be one, and the last must be the graph."""
    graph, versions = {}, defaultdict(int)
    for change in (json.loads(record.value) for record in changes):
        edge, version = (change["source"]["name"], change["target"]["name"]), change["version"]
        if version <= versions[edge]:
            yield Finding("duplicated", f"version {version} of {edge}")
            continue
        missing = range(versions[edge] + 1, version)
        yield from (Finding("lost", f"version {number} of {edge}") for number in missing)
        versions[edge] = version

        before = graph.pop(edge, None)
        if change["op"] != "remove":
            graph[edge] = (
                sorted((link["source"], link["target"]) for link in change["columns"]),
                sorted(job["name"] for job in change["jobs"]),
            )
        if missing:
            continue
        if graph.get(edge) == before:
            yield Finding("duplicated", f"version {version} of {edge} changes nothing")
        elif (change["op"] == "add") != (before is None):
            yield Finding("wrong", f"version {version} of {edge} cannot be an {change['op']}")

    expected = _expected_graph(json.loads(record.value) for record in stored)
    for edge in sorted(expected.keys() | graph.keys()):
        if edge not in graph:
            yield Finding("lost", f"edge {edge}")
        elif graph[edge] != expected.get(edge):
            yield Finding("wrong", f"edge {edge} ends as {graph[edge]}, not {expected.get(edge)}")


def _expected_graph(events):
    """An edge is the union of what each job's newest run says about its target."""
    newest = {}
    for event in sorted(events, key=lambda event: event["eventTime"]):
        for output in event["outputs"]:
            newest[event["job"]["name"], output["name"]] = output["facets"]["columnLineage"]
    graph = defaultdict(lambda: (set(), set()))
    for (job, target), lineage in newest.items():
        for column, field in lineage["fields"].items():
            for source in field["inputFields"]:
                links, jobs = graph[source["name"], target]
                links.add((source["field"], column))
                jobs.add(job)
    return {edge: (sorted(links), sorted(jobs)) for edge, (links, jobs) in graph.items()}
