"""The `atlas` sink, and all that the `purview` sink shares with it."""

import logging
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator, Sequence
from itertools import count
from typing import ClassVar, TypeVar

from aiohttp import ClientSession
from cachetools import LRUCache

from streamproc.config.oauth import basic_authorization
from streamproc.model.datasets import Dataset
from streamproc.model.digests import digest_of
from streamproc.sinks.atlas import databricks, types
from streamproc.sinks.atlas.api import Api, Json, entity, live, with_guids
from streamproc.sinks.atlas.mappings import Asset, assets_of, built_in
from streamproc.sinks.atlas.processes import End, lineage_lines, process_items
from streamproc.sinks.atlas.settings import AtlasSettings, SharedSettings
from streamproc.sinks.catalog import (
    Catalog,
    Drift,
    Item,
    JobLineage,
    Rendering,
    TargetLineage,
    Write,
)
from streamproc.sinks.errors import Faulted
from streamproc.sinks.http import Http
from streamproc.sinks.item_names import item_name
from streamproc.sinks.lookups import Lookups
from streamproc.sinks.signing import read_secret

log = logging.getLogger(__name__)

S = TypeVar("S", bound=SharedSettings)

_NAME_CHARACTERS = 1_000  # it must fit Purview's 4 KB, and the URL that it is looked up by
_PAGE = 500
_STAGING = "A staging folder of the Synapse connector. It is not the table that the job loads."
_UNSCANNED = "The catalog has no asset of this name. After a scan, its lineage moves there."


class AtlasLike(Catalog[S]):
    rules: ClassVar[str]
    batch_items = 25  # with their placeholders, well under the 200 entities that are known to pass
    batch_bytes = 1024 * 1024

    def __init__(self, settings: S, deployment: str, api: Api) -> None:
        super().__init__(settings, deployment)
        self.api = api
        self.prefix = f"streamproc://{deployment}/"
        self.bulk_query: dict[str, str] = {}
        self._found = Lookups(settings, self.find, lambda end: bool(end and end.is_final))
        self._linked: LRUCache[Dataset, bool] = LRUCache(100_000)
        self._has_types = self._has_databricks_types = False
        self._surroundings = Lookups(settings, self._exists)

    @abstractmethod
    async def find(self, assets: tuple[Asset, ...]) -> End | None:
        """The catalog's own entity for a dataset that may have any of these names."""

    def name_of(self, dataset: Dataset) -> dict[str, str]:
        asset = self._assets(dataset, self.settings.workspace_host)[0]
        names = {"type": asset.type or types.PLACEHOLDER, "qualified_name": asset.qualified_name}
        if asset.staging:
            return names | {"note": _STAGING}
        return names if asset.confirmed else names | {"note": "this name format is unconfirmed"}

    async def probe(self) -> None:
        await self.api.call("GET", "/atlas/v2/types/typedef/name/Process")

    async def knows(self, dataset: Dataset) -> bool:
        if dataset in self._linked:  # by what its job told of its workspace or its path
            return True
        return await self._look_up(self._assets(dataset, self.settings.workspace_host)) is not None

    async def render(self, lineage: TargetLineage) -> Rendering:
        items: list[Item] = []
        provisional = False
        for making in lineage.jobs:
            host = databricks.workspace_host(making) or self.settings.workspace_host
            datasets = {lineage.target, *(feed.source for feed in making.inputs)}
            ends = {each: await self._end(each, making, host) for each in sorted(datasets)}
            self._linked.update((each, True) for each, end in ends.items() if not end.placeholder)
            provisional |= not all(end.is_final for end in ends.values())
            key = self.prefix + item_name(making.job, lineage.target)
            items += process_items(
                key, making, lineage.target, ends, databricks.surroundings(making, host)
            )
        return Rendering(items, provisional)

    async def write(self, writes: Sequence[Write]) -> None:
        if not self._has_types:
            await types.ensure_lineage_types(self.api)
            self._has_types = True
        bodies = [write.body for write in writes if write.body]
        for each in _distinct(e for body in bodies for e in body["surroundings"]):
            await self._create_if_missing(each)
        placeholders = _distinct(e for body in bodies for e in body["placeholders"])
        await self._store([*placeholders, *(body["process"] for body in bodies)])
        for write in writes:
            if write.body is None:
                await self.api.delete(types.PROCESS, write.key)
        for name in sorted({name for write in writes for name in write.stale}):
            await self._delete_if_unused(name)

    async def compare(self, write: Write) -> Drift:
        wanted = there = set[str]()
        if write.body:
            ours = write.body["process"]["attributes"]
            inputs, outputs = ([_name(end) for end in ours[side]] for side in ("inputs", "outputs"))
            wanted = lineage_lines(inputs, outputs, ours["columnMapping"])
        if found := await self.api.get(types.PROCESS, write.key):
            inputs, outputs = [
                await self._live_names(found, side) for side in ("inputs", "outputs")
            ]
            there = lineage_lines(inputs, outputs, found["attributes"].get("columnMapping"))
        return Drift(sorted(wanted - there), sorted(there - wanted))

    async def close(self) -> None:
        await self.api.close()

    def _assets(self, dataset: Dataset, workspace: str | None) -> tuple[Asset, ...]:
        settings = self.settings
        rules = (*settings.mappings, *built_in(self.rules))
        given = {
            "workspace": workspace,
            "cluster": settings.cluster,
            "metastore_id": settings.metastore_id,
        }
        return tuple(
            each._replace(qualified_name=_storable(each.qualified_name))
            for each in assets_of(dataset, rules, **given)
        )

    async def _look_up(self, assets: tuple[Asset, ...]) -> End | None:
        return None if assets[0].staging else await self._found.get(assets)

    async def _end(self, dataset: Dataset, making: JobLineage, host: str | None) -> End:
        assets = self._assets(dataset, host)
        if found := await self._look_up(assets):
            return found
        # A lake is often scanned where its metastore is not.
        if (path := making.paths.get(dataset)) and (
            found := await self._look_up(self._assets(path, host))
        ):
            return found._replace(is_final=False)
        asset = assets[0]
        name = (
            "Synapse staging folder"
            if asset.staging
            else dataset.name.rstrip("/").rpartition("/")[2] or asset.qualified_name
        )
        about = {
            "description": _STAGING if asset.staging else _UNSCANNED,
            "expectedType": asset.type,
        }
        placeholder = entity(types.PLACEHOLDER, asset.qualified_name, name, **about)
        return End(types.PLACEHOLDER, asset.qualified_name, placeholder, is_final=asset.staging)

    async def _store(self, entities: list[Json]) -> None:
        if not entities:
            return
        body = {"entities": with_guids(entities)}
        reply = await self.api.call(
            "POST",
            "/atlas/v2/entity/bulk",
            body,
            self.bulk_query,
            operations=len(entities),
            allow=[404],
        )
        if reply.status == 404:
            self._found.clear()
            self._surroundings.clear()
            self._has_types = self._has_databricks_types = False
            raise Faulted("an asset that the lineage refers to has gone")

    async def _exists(self, named: tuple[str, str]) -> bool:
        return await self.api.get(*named) is not None

    async def _create_if_missing(self, wanted: Json) -> None:
        """A scan or the accelerator may have made it, with more than we know."""
        if not self._has_databricks_types:
            await types.ensure_databricks_types(self.api)
            self._has_databricks_types = True
        named = wanted["typeName"], wanted["attributes"]["qualifiedName"]
        if not await self._surroundings.get(named):
            await self._store([wanted])
            self._surroundings.put(named, True)

    async def _delete_if_unused(self, placeholder: str) -> None:
        if found := await self.api.get(types.PLACEHOLDER, placeholder):
            related = found.get("relationshipAttributes") or {}
            if not any(
                live(related.get(side)) for side in ("inputToProcesses", "outputFromProcesses")
            ):
                await self.api.delete(types.PLACEHOLDER, placeholder)

    async def _live_names(self, process: Json, side: str) -> list[str]:
        known = {end.get("guid"): _name(end) for end in process["attributes"].get(side) or ()}
        names = []
        for end in live(process["relationshipAttributes"].get(side)):
            if not (name := known.get(end["guid"])):
                reply = await self.api.call("GET", f"/atlas/v2/entity/guid/{end['guid']}")
                name = reply.json["entity"]["attributes"]["qualifiedName"]
            names.append(name)
        return names


class Atlas(AtlasLike[AtlasSettings]):
    settings_type = AtlasSettings
    rules = "atlas"

    def __init__(self, settings: AtlasSettings, deployment: str) -> None:
        async def sign(session: ClientSession, was_refused: bool) -> str:
            password = read_secret(settings.password, "password")
            return basic_authorization(settings.username or "", password)

        http = Http(settings, sign if settings.username else None)
        super().__init__(settings, deployment, Api(http, settings.api_path, {}))

    async def find(self, assets: tuple[Asset, ...]) -> End | None:
        """By exact names, so it needs no search index. Atlas's hooks write most in lower case."""
        for asset in (each for each in assets if each.type):
            stem, at, cluster = asset.qualified_name.rpartition("@")
            lowered = f"{stem.lower()}@{cluster}" if at else cluster.lower()
            for name in dict.fromkeys((asset.qualified_name, lowered)):
                if await self.api.get(asset.type, name):
                    return End(asset.type, name)
        return None

    async def owned(self) -> AsyncIterator[str]:
        for offset in count(0, _PAGE):
            query = {
                "typeName": types.PROCESS,
                "excludeDeletedEntities": "true",
                "limit": str(_PAGE),
                "offset": str(offset),
            }
            try:
                reply = await self.api.call(
                    "GET", "/atlas/v2/search/basic", query=query, allow=[400]
                )
            except Faulted as error:  # an Atlas with no search index works in every other way
                log.warning("Atlas cannot list our items, so forgotten ones stay: %s", error)
                return
            for found in (page := (reply.json or {}).get("entities") or []):
                if (name := found["attributes"]["qualifiedName"]).startswith(self.prefix):
                    yield name
            if len(page) < _PAGE:
                return


def _name(end: Json) -> str:
    return str((end.get("uniqueAttributes") or {}).get("qualifiedName", ""))


def _distinct(entities: Iterator[Json]) -> list[Json]:
    return list({(e["typeName"], e["attributes"]["qualifiedName"]): e for e in entities}.values())


def _storable(name: str) -> str:
    name = name.replace("{", "%7B").replace("}", "%7D")  # as Purview would
    return (
        name
        if len(name) <= _NAME_CHARACTERS
        else f"{name[: _NAME_CHARACTERS - 33]}#{digest_of(name).hex()}"
    )
