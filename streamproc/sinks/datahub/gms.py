"""DataHub's metadata service, over REST."""

import logging
from collections.abc import AsyncIterator, Sequence
from typing import Any
from urllib.parse import quote

from streamproc.sinks.datahub.proposals import Proposal
from streamproc.sinks.datahub.settings import Settings
from streamproc.sinks.errors import Denied
from streamproc.sinks.http import Http

log = logging.getLogger(__name__)

PAGE = 500
MOST_LISTED = 10_000  # its index pages no further


class Gms:
    def __init__(self, settings: Settings) -> None:
        self._url = settings.url
        self._http = Http(settings, headers={"X-RestLi-Protocol-Version": "2.0.0"})

    async def check(self) -> None:
        """It does not try the token: /config is open to all."""
        config = (await self._http.request("GET", "/config", allow=[404])).json
        if not isinstance(config, dict) or config.get("noCode") != "true":
            raise self._not_gms()

    async def propose(self, proposals: Sequence[Proposal], operations: int) -> None:
        # Asynchronous ingestion answers before it has stored, or refused, anything.
        body, query = {"proposals": proposals, "async": "false"}, {"action": "ingestProposalBatch"}
        await self._http.request("POST", "/aspects", body, query=query, operations=operations)

    async def aspect(self, urn: str, name: str) -> dict[str, Any] | None:
        path, query = f"/aspects/{quote(urn, safe='')}", {"aspect": name, "version": "0"}
        match await self._http.request("GET", path, query=query, allow=[404]):
            case (404, _):
                return None
            case (_, {"aspect": dict(by_class)}) if by_class:
                return dict(next(iter(by_class.values())))
        raise self._not_gms()

    async def is_removed(self, urn: str) -> bool:
        return bool((await self.aspect(urn, "status") or {}).get("removed"))

    async def has_dataset(self, urn: str) -> bool:
        return await self.aspect(urn, "datasetKey") is not None and not await self.is_removed(urn)

    async def jobs_of(self, flow: str) -> AsyncIterator[str]:
        """Removed ones may be among them. This is the route that DataHub's own client takes."""
        query = {"urn": flow, "direction": "INCOMING", "relationshipTypes": "IsPartOf"}
        for start in range(0, MOST_LISTED, PAGE):
            paging = {"start": str(start), "count": str(PAGE)}
            reply = await self._http.request(
                "GET", "/openapi/relationships/v1/", query=query | paging
            )
            if not isinstance(reply.json, dict):
                raise self._not_gms()
            for found in (page := reply.json.get("entities") or ()):
                yield found["urn"]
            if len(page) < PAGE:
                return
        log.warning("DataHub lists only the first %d jobs of %s.", MOST_LISTED, flow)

    async def close(self) -> None:
        await self._http.close()

    def _not_gms(self) -> Denied:
        return Denied(f"{self._url} is not DataHub's GMS; behind the front end, add /api/gms")
