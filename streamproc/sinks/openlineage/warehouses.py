"""Marking the tables whose names a backend would read as paths, such as s3://lake/wh orders."""

from streamproc.model.datasets import Dataset
from streamproc.model.edges import dataset_as_json
from streamproc.naming.canonical import normalize, normalize_table
from streamproc.sinks.openlineage.events import Json

_SCHEMA = "https://openlineage.io/spec/facets/1-0-1/SymlinksDatasetFacet.json"


def with_tables_marked(event: Json) -> Json:
    """The event, with a symlink on each such table among its inputs and outputs."""
    return event | {
        side: [_marked(each, event["producer"]) for each in event[side]]
        for side in ("inputs", "outputs")
    }


def _marked(listed: Json, producer: str) -> Json:
    """A symlink to its own name is how an event says that this is a table."""
    dataset = Dataset(listed["namespace"], listed["name"])
    names = dataset.namespace, dataset.name
    if normalize(*names) == dataset or normalize_table(*names) != dataset:
        return listed
    symlinks = {
        "_producer": producer,
        "_schemaURL": f"{_SCHEMA}#/$defs/SymlinksDatasetFacet",
        "identifiers": [dataset_as_json(dataset) | {"type": "TABLE"}],
    }
    return listed | {"facets": listed["facets"] | {"symlinks": symlinks}}
