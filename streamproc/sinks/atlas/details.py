"""A dataset's tags as its entity's labels, and its owners as the entity's `owner`.

Atlas does not record who wrote either. So an item's footprint has only what the entity lacked, and
nothing else is ever removed.
"""

import re
from typing import NamedTuple

from streamproc.model.digests import digest_of
from streamproc.sinks.atlas.api import AtlasApi, Json
from streamproc.sinks.catalog import DatasetDetails, Drift, Item, Rendering, Write

_KEY_START = "details:"
_LABEL, _OWNER = "the label ", "the owner "
_LABEL_CHARACTERS = 50


class _Edits(NamedTuple):
    """The parts to add to an entity, and to remove from it."""

    added: list[str]
    removed: list[str]


def is_details(write: Write) -> bool:
    return write.key.startswith(_KEY_START)


def wanted_parts(details: DatasetDetails, *, with_owner: bool) -> set[str]:
    parts = {_LABEL + _label(tag) for tag in details.tags}
    if with_owner and details.owners:
        parts.add(_OWNER + ", ".join(details.owners))
    return parts


def rendering_of(
    details: DatasetDetails, wanted: set[str], entity: Json, *, is_final: bool
) -> Rendering:
    key = f"{_KEY_START}{digest_of(details.dataset).hex()[:16]}:{entity['guid']}"
    theirs = _parts_of(entity) - set(details.footprints.get(key, ()))
    has_their_owner = bool(_values(theirs, _OWNER))
    ours = sorted(p for p in wanted - theirs if not (has_their_owner and p.startswith(_OWNER)))
    items = [Item(key, ours, sources=(), footprint=tuple(ours))] if ours else []
    # What is another writer's now may go, and ours is then needed.
    return Rendering(items, provisional=not is_final or len(ours) < len(wanted))


async def write_details(api: AtlasApi, write: Write) -> None:
    added, removed = await _edits(api, write)
    path = _path(write)
    for method, parts in (("DELETE", removed), ("PUT", added)):
        if labels := _values(parts, _LABEL):
            await api.call(method, f"{path}/labels", labels)
    if _values([*added, *removed], _OWNER):
        # This call cannot set a null.
        await api.call("PUT", path, "".join(_values(added, _OWNER)), {"name": "owner"})


async def compare_details(api: AtlasApi, write: Write) -> Drift:
    return Drift(*await _edits(api, write))


async def _edits(api: AtlasApi, write: Write) -> _Edits:
    reply = await api.call("GET", _path(write), query={"minExtInfo": "true"}, allow=[404])
    if not reply.json or reply.json["entity"].get("status") == "DELETED":
        return _Edits([], [])
    actual = _parts_of(reply.json["entity"])
    removed = actual & set(write.stale)
    has_owner = bool(_values(actual - removed, _OWNER))
    lacking = set(write.body or ()) - actual
    added = [part for part in lacking if not (has_owner and part.startswith(_OWNER))]
    return _Edits(sorted(added), sorted(removed))


def _path(write: Write) -> str:
    return f"/atlas/v2/entity/guid/{write.key.rpartition(':')[2]}"


def _parts_of(entity: Json) -> set[str]:
    parts = {_LABEL + label for label in entity.get("labels") or ()}
    owner = entity["attributes"].get("owner")
    return parts | {_OWNER + owner} if owner else parts


def _values(parts: set[str] | list[str], kind: str) -> list[str]:
    return [part.removeprefix(kind) for part in parts if part.startswith(kind)]


def _label(tag: str) -> str:
    """Atlas takes only ASCII letters, digits, `_` and `-`. A digest keeps cut tags apart."""
    label = re.sub(r"[^A-Za-z0-9_-]", "_", tag)
    if len(label) <= _LABEL_CHARACTERS and tag.isascii():
        return label
    return f"{label[: _LABEL_CHARACTERS - 9]}-{digest_of(tag).hex()[:8]}"
