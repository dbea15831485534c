"""Owners, tags and schemas, merged into aspects that other writers share. It does no I/O.

Each entry of ours is signed with its writers, since several datasets or deployments can have one
URN. It goes with the last of them. An entry without our signature is never changed.

Whole aspects are written, on the condition that they are still as they were read. A patch would
not do: its paths differ between releases, and older ones merge an owner's custom roles into one.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from streamproc.model.digests import digest_of
from streamproc.sinks.catalog import DatasetDetails, Drift, Item, Write
from streamproc.sinks.datahub.proposals import ACTOR
from streamproc.sinks.datahub.urns import Urns, entity_urn, key_of

Json = dict[str, Any]

ASPECTS = ("ownership", "globalTags", "editableSchemaMetadata", "schemaMetadata")

_KEY_MARK = "#details-"
_SIGNATURE = "urn:streamproc:"
_TYPES = {
    "Boolean": "bool(ean)?",
    "Number": r"(tiny|small|medium|big|huge|u)?int(eger|\d+)?|long|short|byte|(big)?serial"
    r"|float\d*|double|real|decimal|number|(big)?numeric",
    "String": "string|n?(var)?char(acter|2)?|text|uuid",
    "Date": "date",
    "Time": r"(date)?time\w*",
    "Bytes": "(var)?binary|bytes|bytea|blob",
    "Array": "array|list",
    "Map": "map",
    "Record": "struct|row|record",
}


def details_item(details: DatasetDetails, urns: Urns, deployment: str) -> Item:
    dataset = urns.for_dataset(details.dataset)
    column_tags: dict[str, set[str]] = {}
    for column, tags in details.column_tags.items():
        column_tags.setdefault(dataset.column(column), set()).update(map(_tag_urn, tags))
    body = {
        "owners": sorted(set(map(_owner_urn, details.owners))),
        "tags": sorted(set(map(_tag_urn, details.tags))),
        "column_tags": {column: sorted(column_tags[column]) for column in sorted(column_tags)},
        "columns": list({dataset.column(c.name): c.type for c in details.columns}.items()),
    }
    writer = digest_of((deployment, details.dataset)).hex()[:12]
    footprint = details.labels() + (("schema",) if details.columns else ())
    return Item(dataset.urn + _KEY_MARK + writer, body, sources=(), footprint=footprint)


def is_details(write: Write) -> bool:
    return write.key.rpartition(")")[2].startswith(_KEY_MARK)


def tags_in(write: Write) -> list[str]:
    body = write.body or {"tags": (), "column_tags": {}}
    return sorted({*body["tags"]}.union(*body["column_tags"].values()))


def changed_aspects(write: Write, stored: dict[str, Json]) -> dict[str, Json]:
    """The new value of each aspect that the write changes, by name."""
    urn, _, writer = write.key.rpartition(_KEY_MARK)
    body, stamp = write.body or {}, {"time": write.time_ms, "actor": ACTOR}
    ownership, tags, editable, schema = (stored.get(name, {}) for name in ASPECTS)
    merged = (
        _with_owners(ownership, body.get("owners", []), writer),
        _with_tags(tags, body.get("tags", []), writer),
        _with_column_tags(editable, body.get("column_tags", {}), writer),
        _with_columns(schema, body.get("columns", []), writer, urn, stamp),
    )
    return {
        name: value
        for name, value in zip(ASPECTS, merged, strict=True)
        if value != stored.get(name, {})
    }


def drift_of(write: Write, stored: dict[str, Json]) -> Drift:
    actual = set(_lines(stored))
    wanted = set(_lines(stored | changed_aspects(write, stored)))
    return Drift(missing=sorted(wanted - actual), extra=sorted(actual - wanted))


def _lines(aspects: dict[str, Json]) -> Iterator[str]:
    ownership, tags, editable, schema = (aspects.get(name, {}) for name in ASPECTS)
    yield from (f"the owner {each['owner']}" for each in ownership.get("owners", ()))
    yield from (f"the tag {each['tag']}" for each in tags.get("tags", ()))
    for column in editable.get("editableSchemaFieldInfo", ()):
        for each in column.get("globalTags", {}).get("tags", ()):
            yield f"the tag {each['tag']} of {column['fieldPath']}"
    if len(_writers(schema.get("hash"))) == 1:  # several writers may disagree for ever
        for column in schema["fields"]:
            yield f"the column {column['fieldPath']} {column['nativeDataType']}".rstrip()


def _with_owners(aspect: Json, owners: list[str], writer: str) -> Json:
    entries = _merged(
        aspect.get("owners", []),
        owners,
        writer,
        read=lambda entry: (entry["owner"], entry.get("source", {}).get("url")),
        sign=lambda entry, urn, signature: (
            {"owner": urn, "type": "TECHNICAL_OWNER"}
            | entry
            | {"source": {"type": "SERVICE", "url": signature}}
        ),
    )
    return _with_list(aspect, "owners", entries)


def _with_tags(aspect: Json, tags: list[str], writer: str) -> Json:
    entries = _merged(
        aspect.get("tags", []),
        tags,
        writer,
        read=lambda entry: (entry["tag"], entry.get("context")),
        sign=lambda entry, urn, signature: entry | {"tag": urn, "context": signature},
    )
    return _with_list(aspect, "tags", entries)


def _with_column_tags(aspect: Json, tags: dict[str, list[str]], writer: str) -> Json:
    """They go where people's edits do, which DataHub shows with any writer's schema."""
    stored = aspect.get("editableSchemaFieldInfo", [])
    paths = {column["fieldPath"] for column in stored}
    new: list[Json] = [{"fieldPath": path} for path in tags if path not in paths]
    columns = []
    for column in (*stored, *new):
        before = column.get("globalTags", {})
        after = _with_tags(before, tags.get(column["fieldPath"], []), writer)
        columns.append(column if after == before else column | {"globalTags": after})
    return _with_list(aspect, "editableSchemaFieldInfo", columns)


def _with_columns(
    aspect: Json, columns: list[tuple[str, str]], writer: str, urn: str, stamp: Json
) -> Json:
    """A schema is written only where there is none, or ours as we left it."""
    writers = _writers(aspect.get("hash"))
    fields = aspect.get("fields", [])
    if aspect and aspect.get("created", {}).get("actor") != ACTOR:
        return aspect
    if any(each.get(key) for each in fields for key in ("description", "globalTags")):
        return aspect
    if columns:
        fields, writers = [_field(*column) for column in columns], writers | {writer}
    elif writer in writers:
        fields, writers = fields if len(writers) > 1 else [], writers - {writer}
    else:
        return aspect
    key = key_of(urn)
    new = {
        "schemaName": key["name"],
        "platform": key["platform"],
        "version": 0,
        "created": stamp,
        "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
    }
    return new | aspect | {"fields": fields, "hash": _signature(writers)}


def _field(name: str, native: str) -> Json:
    word = re.split(r"\W", native.strip().lower())[0]
    kinds = (kind for kind, pattern in _TYPES.items() if re.fullmatch(pattern, word))
    kind = "Array" if native.endswith("]") else next(kinds, "Null")
    return {
        "fieldPath": name,
        "nativeDataType": native,
        "type": {"type": {f"com.linkedin.schema.{kind}Type": {}}},
        "nullable": True,
    }


def _merged(
    entries: list[Json],
    wanted: list[str],
    writer: str,
    read: Callable[[Json], tuple[str, str | None]],
    sign: Callable[[Json, str, str], Json],
) -> list[Json]:
    """The entries, with this writer's signature on those that it wants and nobody else gave."""
    merged = []
    for entry in entries:
        urn, signature = read(entry)
        if not (writers := _writers(signature)):
            merged.append(entry)
        elif writers := (writers | {writer} if urn in wanted else writers - {writer}):
            merged.append(sign(entry, urn, _signature(writers)))
    present = {read(entry)[0] for entry in merged}
    return merged + [sign({}, urn, _signature({writer})) for urn in wanted if urn not in present]


def _with_list(aspect: Json, name: str, entries: list[Json]) -> Json:
    return aspect if entries == aspect.get(name, []) else aspect | {name: entries}


def _writers(signature: str | None) -> set[str]:
    if not signature or not signature.startswith(_SIGNATURE):
        return set()
    return set(signature.removeprefix(_SIGNATURE).split("+")) - {""}


def _signature(writers: set[str]) -> str:
    return _SIGNATURE + "+".join(sorted(writers))


def _tag_urn(tag: str) -> str:
    return entity_urn("tag", tag.removeprefix("urn:li:tag:"))


def _owner_urn(owner: str) -> str:
    kind, _, name = owner.removeprefix("urn:li:").partition(":")
    if name and kind in ("team", "group", "corpGroup"):
        return entity_urn("corpGroup", name)
    return entity_urn("corpuser", name if name and kind in ("user", "corpuser") else owner)
