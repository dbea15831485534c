"""The `purview` sink: Atlas's API, with Azure's sign-in and Purview's own search."""

from collections.abc import AsyncIterator

from streamproc.sinks.atlas import matching, types
from streamproc.sinks.atlas.api import AtlasApi, Json
from streamproc.sinks.atlas.azure import AzureSigner
from streamproc.sinks.atlas.catalog import AtlasLike
from streamproc.sinks.atlas.mappings import Asset
from streamproc.sinks.atlas.matching import SearchHit
from streamproc.sinks.atlas.processes import DatasetEntity
from streamproc.sinks.atlas.settings import PurviewSettings
from streamproc.sinks.http import Http

_PAGE_SIZE = 100
_MAX_HITS = 1_000


class Purview(AtlasLike[PurviewSettings]):
    """The `purview` sink. It finds assets by search, since a scan may name them differently."""

    settings_type = PurviewSettings
    rules = "purview"

    def __init__(self, settings: PurviewSettings, deployment: str) -> None:
        self._signer = AzureSigner(settings)
        api = AtlasApi(
            Http(settings, self._signer), settings.api_path, {"api-version": "2023-09-01"}
        )
        super().__init__(settings, deployment, api)
        # Only our own entities are ever written, so no scanned asset is moved.
        self.bulk_query = {"collectionId": settings.collection} if settings.collection else {}

    async def find(self, assets: tuple[Asset, ...]) -> DatasetEntity | None:
        """Search for the likeliest name. For a file, try its resource set and folder too."""
        asset = assets[0]
        name = asset.qualified_name
        hits = await self._hits(name)
        if hit := matching.best_match(name, hits):
            return DatasetEntity(*hit)
        # A large folder's children can crowd the folder itself out of the results.
        if len(hits) >= _MAX_HITS and asset.type and await self.api.get(asset.type, name):
            return DatasetEntity(asset.type, name)
        if folder := matching.folder_of_file(name):
            hits = await self._hits(folder)
            if hit := matching.resource_set_of(name, hits):
                return DatasetEntity(*hit)
            if hit := matching.folder_among(folder, hits):
                return DatasetEntity(*hit, is_final=False)
        return None

    async def owned(self) -> AsyncIterator[str]:
        async for hit in self._search([{"entityType": types.PROCESS}, _containing(self.prefix)]):
            if hit.qualified_name.startswith(self.prefix):
                yield hit.qualified_name

    async def close(self) -> None:
        await super().close()
        await self._signer.close()

    async def _hits(self, qualified_name: str) -> list[SearchHit]:
        conditions = [_containing(term) for term in matching.search_terms(qualified_name)]
        conditions += [{"not": {"entityType": ours}} for ours in (types.PROCESS, types.PLACEHOLDER)]
        hits = []
        async for hit in self._search(conditions):
            hits.append(hit)
            if len(hits) >= _MAX_HITS:
                break
        return hits

    async def _search(self, conditions: list[Json]) -> AsyncIterator[SearchHit]:
        body: Json = {"limit": _PAGE_SIZE, "filter": {"and": conditions}}
        while True:
            page = (await self.api.call("POST", "/search/query", body)).json
            for found in page["value"]:
                yield SearchHit(found.get("entityType", ""), found.get("qualifiedName", ""))
            if not (page["value"] and page.get("continuationToken")):
                return
            body["continuationToken"] = page["continuationToken"]


def _containing(text: str) -> Json:
    return {"attributeName": "qualifiedName", "operator": "contains", "attributeValue": text}
