"""The `purview` sink: Atlas's API, with Azure's sign-in and Purview's own search."""

from collections.abc import AsyncIterator

from streamproc.sinks.atlas import matching, types
from streamproc.sinks.atlas.api import Api, Json
from streamproc.sinks.atlas.azure import AzureSigner
from streamproc.sinks.atlas.catalog import AtlasLike
from streamproc.sinks.atlas.mappings import Asset
from streamproc.sinks.atlas.matching import Hit
from streamproc.sinks.atlas.processes import End
from streamproc.sinks.atlas.settings import PurviewSettings
from streamproc.sinks.http import Http

_PAGE = 100
_MOST_HITS = 1_000


class Purview(AtlasLike[PurviewSettings]):
    settings_type = PurviewSettings
    rules = "purview"

    def __init__(self, settings: PurviewSettings, deployment: str) -> None:
        self._signer = AzureSigner(settings)
        api = Api(Http(settings, self._signer), settings.api_path, {"api-version": "2023-09-01"})
        super().__init__(settings, deployment, api)
        # Only our own entities are ever written, so no scanned asset is moved.
        self.bulk_query = {"collectionId": settings.collection} if settings.collection else {}

    async def find(self, assets: tuple[Asset, ...]) -> End | None:
        asset = assets[0]
        name, hits = asset.qualified_name, await self._hits(asset.qualified_name)
        if hit := matching.best_match(name, hits):
            return End(*hit)
        # A large folder's children can crowd the folder itself out of the results.
        if len(hits) >= _MOST_HITS and asset.type and await self.api.get(asset.type, name):
            return End(asset.type, name)
        if folder := matching.folder_of_file(name):
            hits = await self._hits(folder)
            if hit := matching.set_holding(name, hits):
                return End(*hit)
            if hit := matching.folder_among(folder, hits):
                return End(*hit, is_final=False)
        return None

    async def owned(self) -> AsyncIterator[str]:
        async for hit in self._search([{"entityType": types.PROCESS}, _containing(self.prefix)]):
            if hit.qualified_name.startswith(self.prefix):
                yield hit.qualified_name

    async def close(self) -> None:
        await super().close()
        await self._signer.close()

    async def _hits(self, qualified_name: str) -> list[Hit]:
        ours = [{"not": {"entityType": each}} for each in (types.PROCESS, types.PLACEHOLDER)]
        hits = []
        async for hit in self._search(
            [*map(_containing, matching.search_terms(qualified_name)), *ours]
        ):
            hits.append(hit)
            if len(hits) >= _MOST_HITS:
                break
        return hits

    async def _search(self, conditions: list[Json]) -> AsyncIterator[Hit]:
        body: Json = {"limit": _PAGE, "filter": {"and": conditions}}
        while True:
            page = (await self.api.call("POST", "/search/query", body)).json
            for found in page["value"]:
                yield Hit(found.get("entityType", ""), found.get("qualifiedName", ""))
            if not (page["value"] and page.get("continuationToken")):
                return
            body["continuationToken"] = page["continuationToken"]


def _containing(text: str) -> Json:
    return {"attributeName": "qualifiedName", "operator": "contains", "attributeValue": text}
