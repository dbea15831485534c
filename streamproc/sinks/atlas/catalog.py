"""The `atlas` sink, and all that the `purview` sink shares with it."""

import logging
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterable, Sequence
from itertools import count
from typing import ClassVar, TypeVar

from aiohttp import ClientSession
from cachetools import LRUCache
from more_itertools import partition

from streamproc.config.oauth import basic_authorization
from streamproc.model.datasets import Dataset, Job
from streamproc.model.digests import digest_of
from streamproc.sinks.atlas import databricks, types
from streamproc.sinks.atlas.api import AtlasApi, Json, entity, identity, live, with_guids
from streamproc.sinks.atlas.details import (
    compare_details,
    is_details,
    rendering_of,
    wanted_parts,
    write_details,
)
from streamproc.sinks.atlas.mappings import Asset, assets_of, built_in
from streamproc.sinks.atlas.processes import DatasetEntity, lineage_lines, process_items
from streamproc.sinks.atlas.settings import AtlasLikeSettings, AtlasSettings
from streamproc.sinks.catalog import (
    Catalog,
    DatasetDetails,
    Drift,
    Item,
    JobLineage,
    Rendering,
    TargetLineage,
    Write,
)
from streamproc.sinks.errors import Faulted, forbidden_as_refused
from streamproc.sinks.http import Http
from streamproc.sinks.item_names import item_name
from streamproc.sinks.lookups import LookupCache
from streamproc.sinks.signing import read_secret

log = logging.getLogger(__name__)

S = TypeVar("S", bound=AtlasLikeSettings)

_NAME_CHARACTERS = 1_000  # it must fit Purview's 4 KB, and the URL that it is looked up by
_PAGE_SIZE = 500
_STAGING = "A staging folder of the Synapse connector. It is not the table that the job loads."
_UNSCANNED = "The catalog has no asset of this name. After a scan, its lineage moves there."


class AtlasLike(Catalog[S]):
    """Writes each job's lineage of a target as a process entity, through Atlas's API.

    To an asset that a scan or a hook made, it adds only labels and a missing owner. A dataset that
    the catalog lacks gets a placeholder, which is deleted once no process uses it. A subclass says
    how to find an asset.
    """

    rules: ClassVar[str]
    """The name of the TOML file, beside this module, that has the built-in mappings."""
    takes_owner: ClassVar[bool] = False
    wants_details = True
    batch_items = 25  # with their placeholders, well under the 200 entities that are known to pass
    batch_bytes = 1024 * 1024

    def __init__(self, settings: S, deployment: str, api: AtlasApi) -> None:
        super().__init__(settings, deployment)
        self.api = api
        self.prefix = f"streamproc://{deployment}/"
        self.bulk_query: dict[str, str] = {}
        self._found = LookupCache(settings, self.find, lambda found: bool(found and found.is_final))
        self._linked: LRUCache[Dataset, bool] = LRUCache(100_000)
        """Datasets that `render` found, perhaps only through a job's workspace or path."""
        self._has_types = self._has_databricks_types = False
        self._databricks_exists = LookupCache(settings, self._exists)

    @abstractmethod
    async def find(self, assets: tuple[Asset, ...]) -> DatasetEntity | None:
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
        if dataset in self._linked:
            return True
        return await self._look_up(self._assets(dataset, self.settings.workspace_host)) is not None

    async def render(self, lineage: TargetLineage) -> Rendering:
        items: list[Item] = []
        provisional = False
        for job_lineage in lineage.jobs:
            host = databricks.workspace_host(job_lineage) or self.settings.workspace_host
            datasets = {lineage.target, *(each.source for each in job_lineage.inputs)}
            entities = {
                dataset: await self._entity_for(dataset, job_lineage, host)
                for dataset in sorted(datasets)
            }
            for dataset, found in entities.items():
                if not found.placeholder:
                    self._linked[dataset] = True
                if not found.is_final:
                    provisional = True
            key = self.key_prefix(job_lineage.job, lineage.target)
            related = databricks.entities_of(job_lineage, host)
            items += process_items(key, job_lineage, lineage.target, entities, related)
        return Rendering(items, provisional)

    async def render_details(self, details: DatasetDetails) -> Rendering:
        wanted = wanted_parts(details, with_owner=self.takes_owner)
        assets = self._assets(details.dataset, self.settings.workspace_host)
        if not wanted or assets[0].staging:
            return Rendering(())
        found = await self._look_up(assets) or _placeholder_for(details.dataset, assets[0])
        # A file's folder stands in for it in lineage, but has other owners and tags.
        stored = (
            await self.api.get(*found.identity) if found.is_final or found.placeholder else None
        )
        if stored is None:
            return Rendering((), provisional=True)
        return rendering_of(details, wanted, stored, is_final=found.is_final)

    def key_prefix(self, job: Job, target: Dataset) -> str:
        return self.prefix + item_name(job, target)

    async def write(self, writes: Sequence[Write]) -> None:
        others, described = map(list, partition(is_details, writes))
        if others:
            await self._write_lineage(others)
        for write in described:
            with forbidden_as_refused():
                await write_details(self.api, write)

    async def _write_lineage(self, writes: Sequence[Write]) -> None:
        if not self._has_types:
            await types.ensure_lineage_types(self.api)
            self._has_types = True
        bodies = [write.body for write in writes if write.body]
        for each in _distinct(body["surroundings"] for body in bodies):
            await self._create_if_missing(each)
        placeholders = _distinct(body["placeholders"] for body in bodies)
        await self._store([*placeholders, *(body["process"] for body in bodies)])
        for write in writes:
            if write.body is None:
                await self.api.delete(types.PROCESS, write.key)
        for name in sorted({name for write in writes for name in write.stale}):
            await self._delete_if_unused(name)

    async def compare(self, write: Write) -> Drift:
        if is_details(write):
            return await compare_details(self.api, write)
        wanted: set[str] = set()
        actual: set[str] = set()
        if write.body:
            attributes = write.body["process"]["attributes"]
            wanted = lineage_lines(
                [_name(end) for end in attributes["inputs"]],
                [_name(end) for end in attributes["outputs"]],
                attributes["columnMapping"],
            )
        if process := await self.api.get(types.PROCESS, write.key):
            actual = lineage_lines(
                await self._live_names(process, "inputs"),
                await self._live_names(process, "outputs"),
                process["attributes"].get("columnMapping"),
            )
        return Drift(missing=sorted(wanted - actual), extra=sorted(actual - wanted))

    async def close(self) -> None:
        await self.api.close()

    def _assets(self, dataset: Dataset, workspace: str | None) -> tuple[Asset, ...]:
        """The names that the dataset may have in the catalog, the likeliest first."""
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

    async def _look_up(self, assets: tuple[Asset, ...]) -> DatasetEntity | None:
        return None if assets[0].staging else await self._found.get(assets)

    async def _entity_for(
        self, dataset: Dataset, job_lineage: JobLineage, host: str | None
    ) -> DatasetEntity:
        assets = self._assets(dataset, host)
        if found := await self._look_up(assets):
            return found
        # A lake is often scanned where its metastore is not.
        path = job_lineage.paths.get(dataset)
        found = await self._look_up(self._assets(path, host)) if path else None
        if found:
            return found._replace(is_final=False)
        return _placeholder_for(dataset, assets[0])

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
        if reply.status == 404:  # something that the caches say exists has been deleted
            self._found.clear()
            self._databricks_exists.clear()
            self._has_types = self._has_databricks_types = False
            raise Faulted("an asset that the lineage refers to has gone")

    async def _exists(self, named: tuple[str, str]) -> bool:
        return await self.api.get(*named) is not None

    async def _create_if_missing(self, wanted: Json) -> None:
        """Never overwrite it: a scan or the accelerator may have given it more attributes."""
        if not self._has_databricks_types:
            await types.ensure_databricks_types(self.api)
            self._has_databricks_types = True
        named = identity(wanted)
        if not await self._databricks_exists.get(named):
            await self._store([wanted])
            self._databricks_exists.put(named, True)

    async def _delete_if_unused(self, placeholder: str) -> None:
        if found := await self.api.get(types.PLACEHOLDER, placeholder):
            related = found.get("relationshipAttributes") or {}
            sides = ("inputToProcesses", "outputFromProcesses")
            if not any(live(related.get(side)) for side in sides):
                await self.api.delete(types.PLACEHOLDER, placeholder)

    async def _live_names(self, process: Json, side: str) -> list[str]:
        """The qualified names of a stored process's "inputs" or "outputs"."""
        known = {end.get("guid"): _name(end) for end in process["attributes"].get(side) or ()}
        names = []
        for end in live(process["relationshipAttributes"].get(side)):
            name = known.get(end["guid"])
            if not name:
                reply = await self.api.call("GET", f"/atlas/v2/entity/guid/{end['guid']}")
                name = reply.json["entity"]["attributes"]["qualifiedName"]
            names.append(name)
        return names


class Atlas(AtlasLike[AtlasSettings]):
    """The `atlas` sink."""

    settings_type = AtlasSettings
    rules = "atlas"
    takes_owner = True

    def __init__(self, settings: AtlasSettings, deployment: str) -> None:
        async def sign(session: ClientSession, was_refused: bool) -> str:
            password = read_secret(settings.password, "password")
            return basic_authorization(settings.username or "", password)

        http = Http(settings, sign if settings.username else None)
        super().__init__(settings, deployment, AtlasApi(http, settings.api_path, {}))

    async def find(self, assets: tuple[Asset, ...]) -> DatasetEntity | None:
        """Look up exact names, which needs no search index. Hooks write most in lower case."""
        for asset in (each for each in assets if each.type):
            stem, at, cluster = asset.qualified_name.rpartition("@")
            lowered = f"{stem.lower()}@{cluster}" if at else cluster.lower()
            for name in dict.fromkeys((asset.qualified_name, lowered)):
                if await self.api.get(asset.type, name):
                    return DatasetEntity(asset.type, name)
        return None

    async def owned(self) -> AsyncIterator[str]:
        for offset in count(0, _PAGE_SIZE):
            query = {
                "typeName": types.PROCESS,
                "excludeDeletedEntities": "true",
                "limit": str(_PAGE_SIZE),
                "offset": str(offset),
            }
            try:
                reply = await self.api.call(
                    "GET", "/atlas/v2/search/basic", query=query, allow=[400]
                )
            except Faulted as error:  # an Atlas with no search index works in every other way
                log.warning("Atlas cannot list our items, so forgotten ones stay: %s", error)
                return
            page = (reply.json or {}).get("entities") or []
            for process in page:
                name = process["attributes"]["qualifiedName"]
                if name.startswith(self.prefix):
                    yield name
            if len(page) < _PAGE_SIZE:
                return


def _name(end: Json) -> str:
    return str((end.get("uniqueAttributes") or {}).get("qualifiedName", ""))


def _distinct(groups: Iterable[list[Json]]) -> list[Json]:
    return list({identity(each): each for group in groups for each in group}.values())


def _placeholder_for(dataset: Dataset, asset: Asset) -> DatasetEntity:
    """An entity of our own, for a dataset that the catalog lacks. A scan may yet replace it."""
    if asset.staging:
        name, description = "Synapse staging folder", _STAGING
    else:
        name = dataset.name.rstrip("/").rpartition("/")[2] or asset.qualified_name
        description = _UNSCANNED
    placeholder = entity(
        types.PLACEHOLDER,
        asset.qualified_name,
        name,
        description=description,
        expectedType=asset.type,
    )
    return DatasetEntity(
        types.PLACEHOLDER, asset.qualified_name, placeholder, is_final=asset.staging
    )


def _storable(name: str) -> str:
    """The name with its braces escaped as Purview would, and cut to a length that it accepts."""
    name = name.replace("{", "%7B").replace("}", "%7D")
    if len(name) <= _NAME_CHARACTERS:
        return name
    suffix = f"#{digest_of(name).hex()}"
    return name[: _NAME_CHARACTERS - len(suffix)] + suffix
