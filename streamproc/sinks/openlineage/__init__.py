"""Marquez, and any other OpenLineage backend."""

from streamproc.sinks.openlineage.catalog import OpenLineage

__all__ = ["OpenLineage"]
