"""The calls of Atlas's v2 API that we use."""

from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import quote

from streamproc.sinks.http import Http, Reply

Json = dict[str, Any]


def reference(type_name: str, qualified_name: str) -> Json:
    return {"typeName": type_name, "uniqueAttributes": {"qualifiedName": qualified_name}}


def entity(type_name: str, qualified_name: str, name: str, **attributes: Any) -> Json:
    named = {"qualifiedName": qualified_name, "name": name[:1000]}
    return {"typeName": type_name, "attributes": named | attributes}


def with_guids(entities: list[Json]) -> list[Json]:
    """Atlas finds by name only what it already has. Within a request, a negative GUID is needed."""
    names = ((each["typeName"], each["attributes"]["qualifiedName"]) for each in entities)
    guids = {name: str(-number) for number, name in enumerate(names, 1)}

    def end(given: Json) -> Json:
        guid = guids.get((given["typeName"], given["uniqueAttributes"]["qualifiedName"]))
        return {"typeName": given["typeName"], "guid": guid} if guid else given

    def numbered(each: Json, guid: str) -> Json:
        own = each["attributes"]
        ends = {side: [*map(end, own[side])] for side in ("inputs", "outputs") if side in own}
        return each | {"guid": guid, "attributes": own | ends}

    return [numbered(*pair) for pair in zip(entities, guids.values(), strict=True)]


def live(related: list[Json] | None) -> list[Json]:
    """Deletes are soft: what was dropped stays in the list, and only its status tells."""
    return [
        each
        for each in related or ()
        if "DELETED" not in (each.get("relationshipStatus"), each.get("entityStatus"))
    ]


class Api:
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
        """The live entity. A type that does not exist answers 400."""
        query = {"attr:qualifiedName": qualified_name, "minExtInfo": "true"}
        found = (await self.call("GET", _by_name(type_name), query=query, allow=[400, 404])).json
        return found["entity"] if found and found["entity"].get("status") != "DELETED" else None

    async def delete(self, type_name: str, qualified_name: str) -> None:
        await self.call(
            "DELETE", _by_name(type_name), query={"attr:qualifiedName": qualified_name}, allow=[404]
        )

    async def close(self) -> None:
        await self._http.close()


def _by_name(type_name: str) -> str:
    return f"/atlas/v2/entity/uniqueAttribute/type/{quote(type_name, safe='')}"
