"""Decodes an event, and rejects one that has its lineage under a wrong top-level key.

Other unknown keys are skipped, since producers and log shippers add their own.
"""

from difflib import get_close_matches

import msgspec
from msgspec import Raw, field

from streamproc.formats.format import invalid
from streamproc.formats.openlineage.decoding import ABSENT, lenient
from streamproc.formats.openlineage.events import DatasetId, LineageEvent


class _SpecifiedEvent(LineageEvent, forbid_unknown_fields=True):
    """An event with no keys but the specification's, as nearly all are. It is decoded only once."""

    schema_url: Raw = field(default=ABSENT, name="schemaURL")


_SPECIFIED_KEYS = {each.encode_name for each in msgspec.structs.fields(_SpecifiedEvent)}
_MIN_LIKENESS = 0.8

_decode_specified = msgspec.json.Decoder(_SpecifiedEvent).decode
_decode = msgspec.json.Decoder(LineageEvent).decode
_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_as_datasets = lenient(list[DatasetId])
_as_dataset = lenient(DatasetId)
_as_anything = lenient(object)


def decode_event(value: bytes) -> LineageEvent:
    try:
        return _decode_specified(value)
    except msgspec.ValidationError:
        event = _decode(value)
    for key, raw in _decode_fields(value).items():
        if key not in _SPECIFIED_KEYS and (meant := _meant_field(event, key, raw)):
            raise invalid(f"It has an unknown field that seems to be meant as {meant}", "$")
    return event


def _meant_field(event: LineageEvent, key: str, raw: Raw) -> str | None:
    """The field that the event lacks, if this unknown one has its content."""
    if not event.inputs or not event.outputs:
        sides = {"inputs": event.inputs, "outputs": event.outputs}
        lacking = [name for name, datasets in sides.items() if not datasets]
        content = _as_anything(raw)
        is_named_so = any(_is_like(key, name) for name in lacking)
        has_datasets = _as_dataset(raw) or (isinstance(content, list) and content)
        if _as_datasets(raw) or (is_named_so and has_datasets):
            return " or ".join(f"`{name}`" for name in lacking)
    for name, given in ("eventType", event.event_type), ("run", event.run):
        if not given and _is_like(key, name) and _as_anything(raw):
            return f"`{name}`"
    return None


def _is_like(key: str, name: str) -> bool:
    return bool(get_close_matches(key.strip().lower(), [name.lower()], cutoff=_MIN_LIKENESS))
