"""OpenLineage's run, job and dataset events.

Start at `reader`. `events` declares the fields that are decoded. `facts` and `links` build the
lineage, and `run_details` and `dataset_details` read the facets that only describe.
`completion` then applies the `sql` facet, and what is particular to dbt and Airflow.
`reruns` stands before the reader, and gives it only the fields that `repeated` declares.
"""

from collections.abc import Set

from streamproc.formats.format import Format
from streamproc.formats.openlineage.reruns import OpenLineageReruns

_BODY_KEYS = ("job", "run", "dataset", "inputs", "outputs")
_HEADER_KEYS = {"eventTime", "eventType", "producer", "schemaURL"}


def _is_event(keys: Set[str]) -> bool:
    """True also for an event that lacks a required key, so that its error can name the key."""
    if "eventTime" in keys:
        return not keys.isdisjoint(_BODY_KEYS) or keys <= _HEADER_KEYS
    if "job" in keys:
        return "run" in keys or "schemaURL" in keys
    return "eventType" in keys and "run" in keys


FORMAT = Format(
    name="OpenLineage",
    markers=("eventTime", "schemaURL"),
    claims=_is_event,
    reader=OpenLineageReruns,
)
