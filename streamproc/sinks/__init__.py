"""Delivery to catalogs. A new catalog subclasses `Catalog`, and needs only these names."""

from streamproc.config.sinks import HttpSinkSettings, SinkSettings
from streamproc.sinks.catalog import (
    Catalog,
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
