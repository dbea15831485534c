"""Sinks, which keep data catalogs equal to the graph.

Start at `catalog`, the contract that each kind of catalog fulfils. `atlas`, `datahub` and
`openlineage` implement it, with the client in `http`. `delivery` has the loop that drives them,
and `survey` compares a catalog with the graph.

The names exported here are those that docs/adding-a-catalog.md shows.
"""

from streamproc.config.sinks import HttpSinkSettings, SinkSettings
from streamproc.sinks.catalog import (
    Catalog,
    DatasetDetails,
    Drift,
    Item,
    JobLineage,
    Rendering,
    TargetLineage,
    Write,
)
from streamproc.sinks.errors import Denied, Faulted, Forbidden, Refused, SinkError, Unavailable

__all__ = [
    "Catalog",
    "DatasetDetails",
    "Denied",
    "Drift",
    "Faulted",
    "Forbidden",
    "HttpSinkSettings",
    "Item",
    "JobLineage",
    "Refused",
    "Rendering",
    "SinkError",
    "SinkSettings",
    "TargetLineage",
    "Unavailable",
    "Write",
]
