"""DataHub's metadata service, over REST."""

import logging
from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from more_itertools import chunked

from streamproc.sinks.datahub.proposals import Proposal
from streamproc.sinks.datahub.settings import DataHubSettings
from streamproc.sinks.errors import Denied
from streamproc.sinks.http import Http

log = logging.getLogger(__name__)

PAGE_SIZE = 500
MAX_LISTED = 10_000  # its index pages no further
_MAX_PROPOSALS = 200  # in one request, as in its own client


class VersionedAspect(NamedTuple):
    value: dict[str, Any]
    version: str
    """What the header If-Version-Match of a proposal is compared with."""


class Gms:
    """The client of DataHub's metadata service (GMS)."""

    def __init__(self, settings: DataHubSettings) -> None:
        self._url = settings.url
        self._http = Http(settings, headers={"X-RestLi-Protocol-Version": "2.0.0"})

    async def check(self) -> None:
        """Raise unless the URL is a GMS. This does not test the token: /config is open to all."""
        config = (await self._http.request("GET", "/config", allow=[404])).json
        if not isinstance(config, dict) or config.get("noCode") != "true":
            raise self._not_gms()

    async def propose(self, proposals: Sequence[Proposal], operations: int) -> None:
        # Asynchronous ingestion answers before it has stored, or refused, anything.
        query = {"action": "ingestProposalBatch"}
        for batch in chunked(proposals, _MAX_PROPOSALS):
            body = {"proposals": batch, "async": "false"}
            await self._http.request("POST", "/aspects", body, query=query, operations=operations)
            operations = 1  # the first request has counted the items

    async def aspect(self, urn: str, name: str) -> dict[str, Any] | None:
        """The latest value of an entity's aspect, or None if it has none."""
        path = f"/aspects/{quote(urn, safe='')}"
        query = {"aspect": name, "version": "0"}
        match await self._http.request("GET", path, query=query, allow=[404]):
            case (404, _):
                return None
            case (_, {"aspect": dict(by_class)}) if by_class:
                return dict(next(iter(by_class.values())))
        raise self._not_gms()

    async def aspects(self, urn: str, names: Sequence[str]) -> dict[str, VersionedAspect]:
        """Those of these aspects that the entity has."""
        path = f"/entitiesV2/{quote(urn, safe='')}?aspects=List({','.join(names)})"
        match await self._http.request("GET", path, allow=[404]):
            case (404, _):
                return {}
            case (_, {"aspects": dict(found)}):
                return {
                    name: VersionedAspect(
                        each["value"], each.get("systemMetadata", {}).get("version") or "1"
                    )
                    for name, each in found.items()
                }
        raise self._not_gms()

    async def is_removed(self, urn: str) -> bool:
        return bool((await self.aspect(urn, "status") or {}).get("removed"))

    async def has_key(self, urn: str) -> bool:
        return await self.aspect(urn, "datasetKey") is not None

    async def has_dataset(self, urn: str) -> bool:
        return await self.has_key(urn) and not await self.is_removed(urn)

    async def jobs_of(self, flow: str) -> AsyncIterator[str]:
        """Yield the URNs of a flow's jobs, perhaps removed ones too, as DataHub's client does."""
        query = {"urn": flow, "direction": "INCOMING", "relationshipTypes": "IsPartOf"}
        for start in range(0, MAX_LISTED, PAGE_SIZE):
            paging = {"start": str(start), "count": str(PAGE_SIZE)}
            reply = await self._http.request(
                "GET", "/openapi/relationships/v1/", query=query | paging
            )
            if not isinstance(reply.json, dict):
                raise self._not_gms()
            page = reply.json.get("entities") or ()
            for found in page:
                yield found["urn"]
            if len(page) < PAGE_SIZE:
                return
        log.warning("DataHub lists only the first %d jobs of %s.", MAX_LISTED, flow)

    async def close(self) -> None:
        await self._http.close()

    def _not_gms(self) -> Denied:
        return Denied(f"{self._url} is not DataHub's GMS; behind the front end, add /api/gms")
