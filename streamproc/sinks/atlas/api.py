"""The calls of Atlas's v2 API that we use."""

from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import quote

from streamproc.sinks.http import Http, Reply

Json = dict[str, Any]


def reference(type_name: str, qualified_name: str) -> Json:
    """A reference to an entity by its name, as another entity's attribute has it."""
    return {"typeName": type_name, "uniqueAttributes": {"qualifiedName": qualified_name}}


def entity(type_name: str, qualified_name: str, name: str, **attributes: Any) -> Json:
    named = {"qualifiedName": qualified_name, "name": name[:1000]}
    return {"typeName": type_name, "attributes": named | attributes}


def identity(of_entity: Json) -> tuple[str, str]:
    """An entity's type and qualified name, which together are unique."""
    return of_entity["typeName"], of_entity["attributes"]["qualifiedName"]


def with_guids(entities: list[Json]) -> list[Json]:
    """Number the entities of one request, and have them refer to each other by those numbers.

    Atlas resolves a name only if it already has the entity. A new one needs a negative GUID.
    """
    guids = {identity(each): str(-number) for number, each in enumerate(entities, 1)}

    def resolved(end: Json) -> Json:
        guid = guids.get((end["typeName"], end["uniqueAttributes"]["qualifiedName"]))
        return {"typeName": end["typeName"], "guid": guid} if guid else end

    numbered = []
    for each, guid in zip(entities, guids.values(), strict=True):
        attributes = dict(each["attributes"])
        for side in ("inputs", "outputs"):
            if side in attributes:
                attributes[side] = [resolved(end) for end in attributes[side]]
        numbered.append(each | {"guid": guid, "attributes": attributes})
    return numbered


def live(related: list[Json] | None) -> list[Json]:
    """The related entities that are not deleted. Atlas keeps deleted ones in the list."""
    return [
        each
        for each in related or ()
        if "DELETED" not in (each.get("relationshipStatus"), each.get("entityStatus"))
    ]


class AtlasApi:
    """Sends requests under an Atlas server's `base` path, each with the parameters in `query`."""

    def __init__(self, http: Http, base: str, query: Mapping[str, str]) -> None:
        self._http = http
        self._base = base
        self._query = query

    async def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Mapping[str, str] | None = None,
        *,
        operations: int = 1,
        allow: Collection[int] = (),
    ) -> Reply:
        query = {**self._query, **(query or {})}
        return await self._http.request(
            method, self._base + path, body, query=query, operations=operations, allow=allow
        )

    async def get(self, type_name: str, qualified_name: str) -> Json | None:
        """The live entity of that name, if any. A 400 means that the type does not exist."""
        query = {"attr:qualifiedName": qualified_name, "minExtInfo": "true"}
        reply = await self.call("GET", _by_name(type_name), query=query, allow=[400, 404])
        found = reply.json
        return found["entity"] if found and found["entity"].get("status") != "DELETED" else None

    async def delete(self, type_name: str, qualified_name: str) -> None:
        await self.call(
            "DELETE", _by_name(type_name), query={"attr:qualifiedName": qualified_name}, allow=[404]
        )

    async def close(self) -> None:
        await self._http.close()


def _by_name(type_name: str) -> str:
    return f"/atlas/v2/entity/uniqueAttribute/type/{quote(type_name, safe='')}"
