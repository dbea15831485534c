"""Small events and records for tests of the runtime, the queries and the commands."""

import json
from collections import Counter

from streamproc.config.settings import Config
from streamproc.embedded import Runtime
from streamproc.model.datasets import Dataset
from streamproc.model.records import FILE_PARTITION, Record

NAMESPACE = "shop://db"
"""No known store, so that short names stay as they are."""


def table(name):
    return name if isinstance(name, Dataset) else Dataset(NAMESPACE, name)


def named(dataset):
    return {"namespace": table(dataset).namespace, "name": table(dataset).name}


def event(source, target, *links, job=None, symlink=None):
    """A job that feeds one table from another.

    A link is "a>b", or "a~b" where it is indirect, or "a~" where it bears on the whole table.
    """
    lineage = {"fields": {}, "dataset": []}
    for link in links:
        kind = "DIRECT" if ">" in link else "INDIRECT"
        column, fed = link.replace("~", ">").split(">")
        field = {**named(source), "field": column, "transformations": [{"type": kind}]}
        if fed:
            lineage["fields"].setdefault(fed, {"inputFields": []})["inputFields"].append(field)
        else:
            lineage["dataset"].append(field)
    facets = {"columnLineage": lineage} if links else {}
    if symlink:
        facets["symlinks"] = {"identifiers": [{**named(symlink), "type": "TABLE"}]}
    return json.dumps(
        {
            "eventTime": "2025-01-01T00:00:00Z",
            "producer": "tests",
            "job": {
                "namespace": "etl",
                "name": job or f"{table(source).name}-to-{table(target).name}",
            },
            "inputs": [named(source)],
            "outputs": [{**named(target), "facets": facets}],
        }
    ).encode()


def from_file(*values):
    return [
        Record("events.jsonl", FILE_PARTITION, line, None, None, value)
        for line, value in enumerate(values, 1)
    ]


def from_topic(value, offset, *, topic="view", partition=0, part=None):
    """A record with an upstream position. `part` is its chunk's index and count."""
    headers = {"sp-upstream-partition": 0, "sp-upstream-offset": offset}
    if part:
        headers |= {"sp-chunk-id": offset, "sp-chunk-index": part[0], "sp-chunk-count": part[1]}
    encoded = tuple((name, b"%d" % number) for name, number in headers.items())
    return Record(topic, partition, offset, None, b"key", value, encoded)


def load(database, *events, config=None):
    runtime = Runtime(database, config or Config(), deliver=lambda _: None)
    runtime.run(from_file(*events))
    assert runtime.totals.outcomes == Counter(processed=len(events))
