"""Small events to parse, and short ways to look at the result."""

import gzip
import json

import pytest

from streamproc.config.settings import Limits
from streamproc.formats.parser import Parser
from streamproc.model.records import BadRecord
from tests.support.paths import CAPTURED

HIVE = "hive://metastore:9083"


def encode(event):
    return event if isinstance(event, bytes) else json.dumps(event).encode()


def parse(event, **limits):
    return Parser(HIVE, Limits(**limits)).parse(encode(event))


def report(event):
    (only,) = parse(event).reports
    return only


def refusal(event, **limits):
    with pytest.raises(BadRecord) as raised:
        parse(event, **limits)
    return f"{raised.value.cause}: {raised.value}"


def links_of(feeds):
    return {
        feed.source.name: [(link.source, link.target, link.kind) for link in feed.links]
        for feed in feeds
    }


def declared(*reports):
    return {
        lineage.target.name: links_of(lineage.inputs)
        for one in reports
        for lineage in one.facts.declared or ()
    }


def captured(name):
    content = (CAPTURED / name).read_bytes()
    lines = (gzip.decompress(content) if name.endswith(".gz") else content).split(b"\n")
    if name == "hive.log.gz":
        return [line[line.index(b"{") :] for line in lines if b"LineageLogger: {" in line]
    return [line for line in lines if line]


def hive(query, *edges, **fields):
    """An edge is "a b -> c" for a projection, or "a b ?> c" for a predicate. "*t" is a table."""
    ids = {}

    def numbered(names):
        return [ids.setdefault(name, len(ids)) for name in names.split()]

    listed = []
    for edge in edges:
        arrow, kind = ("?>", "PREDICATE") if "?>" in edge else ("->", "PROJECTION")
        sources, targets = map(numbered, edge.split(arrow))
        listed.append({"sources": sources, "targets": targets, "edgeType": kind})
    vertices = [
        {
            "id": id,
            "vertexType": "TABLE" if name[0] == "*" else "COLUMN",
            "vertexId": name.lstrip("*"),
        }
        for name, id in ids.items()
    ]
    record = {"version": "1.0", "engine": "tez", "database": "db", "timestamp": 100, "duration": 5}
    return record | {"queryText": query, "edges": listed, "vertices": vertices} | fields


def impala(query, *edges, tables, **fields):
    """`tables` gives the vertices that have metadata."""
    record = hive(query, *edges, queryId="a1:b2", endTime=107, **fields)
    for vertex in record["vertices"]:
        if table := tables.get(vertex["vertexId"]):
            vertex["metadata"] = {"tableName": table, "tableCreateTime": -1}
    return {
        k: v for k, v in record.items() if k not in ("version", "engine", "database", "duration")
    }


def dataset(name, namespace="pg://db", **facets):
    return {"namespace": namespace, "name": name, "facets": facets}


def column(name, field, *types, namespace="pg://db"):
    steps = [{"type": kind} for kind in types]
    return {"namespace": namespace, "name": name, "field": field, "transformations": steps}


def run_event(inputs=(), outputs=(), *, job_facets=None, run_facets=None, **fields):
    return {
        "eventType": "COMPLETE",
        "eventTime": "1970-01-01T00:01:40Z",
        "run": {"runId": "run-1", "facets": run_facets},
        "job": {"namespace": "etl", "name": "daily", "facets": job_facets},
        "inputs": list(inputs),
        "outputs": list(outputs),
    } | fields


def endpoint(name, namespace="a:9092", connector="kafka", **properties):
    return {"connector": connector, "namespace": namespace, "name": name, "properties": properties}


def flink(**fields):
    event = {"engineType": "flink", "jobId": "7f", "jobName": "clean", "timestamp": 1500}
    return event | {"sources": [endpoint("raw")], "sinks": [endpoint("tidy")]} | fields
