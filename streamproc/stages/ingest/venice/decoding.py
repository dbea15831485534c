"""Decodes a Venice message, also in an envelope version that the topic itself has described."""

from streamproc.envelopes.headers import (
    HeaderMap,
)
from streamproc.envelopes.venice import messages as wire
from streamproc.model.records import (
    Incoming,
)
from streamproc.state.keys import number_key
from streamproc.state.tables import State, Table

_SCHEMA_HEADER = "vtp"
_ENVELOPE_SCHEMAS = Table("venice-envelope-schema", bytes, large=True, on_rebuild="clear")
"""The schemas of envelope versions newer than ours. Only a producer's first message brings one."""


def decode(record: Incoming, headers: HeaderMap, state: State) -> wire.VeniceMessage:
    number = wire.envelope_version(record.value)
    if number in wire.KNOWN_VERSIONS:
        return wire.decode_message(record.key, record.value)
    schemas = state[_ENVELOPE_SCHEMAS]
    known = schemas.get(number_key(number))
    offered = headers.get(_SCHEMA_HEADER)
    if offered and offered != known and wire.writer_schema(offered):
        schemas.put(number_key(number), offered)
        known = offered
    schema = wire.writer_schema(known) if known else None
    return wire.decode_message(record.key, record.value, schema)
