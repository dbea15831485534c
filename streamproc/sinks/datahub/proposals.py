"""Metadata change proposals, each of which changes one aspect of one entity in DataHub."""

import json
from typing import Any

Proposal = dict[str, Any]

ACTOR = "urn:li:corpuser:streamproc"


def proposal(urn: str, aspect: str, value: Any, change: str = "UPSERT") -> Proposal:
    kind = "application/json-patch+json" if change == "PATCH" else "application/json"
    return {
        "entityType": urn.split(":")[2],
        "entityUrn": urn,
        "changeType": change,
        "aspectName": aspect,
        # The server reads this string as bytes, so it must be ASCII.
        "aspect": {"value": json.dumps(value, separators=(",", ":")), "contentType": kind},
    }


def status(urn: str, *, removed: bool) -> Proposal:
    """The proposal that soft-deletes an entity, or restores it."""
    return proposal(urn, "status", {"removed": removed})
