"""Checks of what the OpenLineage sink sends, against the specification's schemas."""

import json

from jsonschema import Draft202012Validator, FormatChecker
from referencing import Registry, Resource

from tests.support.commands import json_lines, streamproc


def shape(edges):
    return [(edge["source"], edge["target"], edge["columns"]) for edge in edges]


def own_graph(rig):
    return shape(json_lines(rig.command("edges").stdout))


def run_corpus(rig, corpus):
    folders = [corpus / name for name in ("captured", "flink", "hive", "openlineage/events")]
    streamproc("run", *map(str, folders), *rig.options)
    assert rig.status()["state"] == "up to date"


def validate(events, corpus):
    """Gives the names of the schemas that some part was held to."""
    documents = [
        json.loads(path.read_text()) for path in (corpus / "openlineage/schemas").rglob("*.json")
    ]
    registry = Registry().with_resources(
        (each["$id"], Resource.from_contents(each)) for each in documents
    )
    judged = set()
    for event in events:
        owners = (event["job"], *event["inputs"], *event["outputs"])
        for part in (event, *(facet for owner in owners for facet in owner["facets"].values())):
            url = part.get("schemaURL") or part["_schemaURL"]
            judged.add(url.rpartition("/")[2])
            Draft202012Validator(
                {"$ref": url}, registry=registry, format_checker=FormatChecker()
            ).validate(part)
    return judged
