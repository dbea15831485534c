"""DataHub, by metadata change proposals."""

from streamproc.sinks.datahub.catalog import DataHub

__all__ = ["DataHub"]
