"""The values of a change-capture topic."""

from msgspec import Struct

from streamproc.envelopes.venice.schemas import CHANGE_EVENT


class ChangeEvent(Struct, frozen=True):
    value: bytes | None
    """The after-image as stored, so compressed if its version is. None is a delete."""
    schema_id: int
    """-1 for a delete."""
    vector: list[int]


def read_change_event(data: bytes) -> ChangeEvent:
    event = CHANGE_EVENT.decode(data, "the change event")
    after = event["currentValue"] or {"value": None, "schemaId": -1}
    return ChangeEvent(after["value"], after["schemaId"], event["replicationCheckpointVector"])
