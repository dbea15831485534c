"""Delivery to catalogs. A new catalog subclasses `Catalog`, and needs only these names."""

from streamproc.config.sinks import HttpSinkSettings, SinkSettings
from streamproc.sinks.catalog import Catalog, Drift, Item, Lineage, Making, Rendering, Write
from streamproc.sinks.errors import Denied, Faulted, Forbidden, Refused, SinkError, Unavailable

__all__ = [
    "Catalog",
    "Denied",
    "Drift",
    "Faulted",
    "Forbidden",
    "HttpSinkSettings",
    "Item",
    "Lineage",
    "Making",
    "Refused",
    "Rendering",
    "SinkError",
    "SinkSettings",
    "Unavailable",
    "Write",
]
