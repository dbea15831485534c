"""Apache Atlas, and Microsoft Purview, which speaks its API."""

from streamproc.sinks.atlas.catalog import Atlas
from streamproc.sinks.atlas.purview import Purview

__all__ = ["Atlas", "Purview"]
