"""OpenLineage's run, job and dataset events."""

from collections.abc import Set

from streamproc.formats.format import Format
from streamproc.formats.openlineage.reader import OpenLineageReader

_SUBJECTS = ("job", "run", "dataset", "inputs", "outputs")
_HEADING = {"eventTime", "eventType", "producer", "schemaURL"}


def _claims(keys: Set[str]) -> bool:
    """Also an event that lacks a required key, so that it is told which."""
    if "eventTime" in keys:
        return not keys.isdisjoint(_SUBJECTS) or keys <= _HEADING
    if "job" in keys:
        return "run" in keys or "schemaURL" in keys
    return "eventType" in keys and "run" in keys


FORMAT = Format(
    name="OpenLineage", markers=("eventTime", "schemaURL"), claims=_claims, reader=OpenLineageReader
)
