"""The `datahub` sink."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from streamproc.model.datasets import Dataset
from streamproc.sinks.catalog import Catalog, Drift, Lineage, Rendering, Write
from streamproc.sinks.datahub import file, jobs, patches
from streamproc.sinks.datahub.proposals import Proposal, proposal, status
from streamproc.sinks.datahub.settings import Settings
from streamproc.sinks.datahub.urns import dataset_urn, flow_urn
from streamproc.sinks.errors import Denied
from streamproc.sinks.http import Http
from streamproc.sinks.lookups import Lookups

_PAGE = 500
_MOST_LISTED = 10_000  # its index pages no further


class DataHub(Catalog[Settings]):
    settings_type = Settings
    batch_items = 60  # of three proposals each; its own client stops at 200

    def __init__(self, settings: Settings, deployment: str) -> None:
        super().__init__(settings, deployment)
        self.can_read = not settings.file
        self._http = Http(settings, headers={"X-RestLi-Protocol-Version": "2.0.0"})
        self._urn_of = partial(dataset_urn, settings)
        self._flow = flow_urn(deployment)
        self._flow_is_there = False
        self._known = Lookups(settings, self._exists)

    def name_of(self, dataset: Dataset) -> dict[str, str]:
        return {"urn": self._urn_of(dataset)}

    async def probe(self) -> None:
        if self.settings.file:
            return file.check(Path(self.settings.file))
        config = (await self._http.request("GET", "/config")).json
        if not isinstance(config, dict) or config.get("noCode") != "true":
            raise Denied(
                f"{self.settings.url} is not DataHub's GMS; behind the front end, add /api/gms"
            )
        await self._aspect(self._flow, "dataFlowInfo")  # /config takes any token
        return None

    async def knows(self, dataset: Dataset) -> bool | None:
        return await self._known.get(self._urn_of(dataset)) if self.can_read else None

    async def render(self, lineage: Lineage) -> Rendering:
        ends = lineage.datasets() if self.settings.hold_unknown else ()
        unknown = {dataset for dataset in ends if not await self.knows(dataset)}
        lineage = lineage.among(lambda dataset: dataset not in unknown)
        if self.settings.mode == "jobs":
            items = [
                jobs.job_item(self._flow, each, lineage.target, self._urn_of)
                for each in lineage.jobs
            ]
        else:
            items = [patches.patch_item(lineage, self._urn_of)] if lineage.jobs else []
        return Rendering(items, provisional=bool(unknown))

    async def write(self, writes: Sequence[Write]) -> None:
        proposals = [
            each
            for write in writes
            for each in (jobs.job_proposals if _is_job(write) else patches.patch_proposals)(write)
        ]
        needs_flow = not self._flow_is_there and any(_is_job(w) and w.body for w in writes)
        if needs_flow:
            info = {"name": self.deployment, "description": "Lineage gathered by streamproc."}
            proposals[:0] = (
                proposal(self._flow, "dataFlowInfo", info),
                status(self._flow, removed=False),
            )
        await self._propose(proposals, len(writes))
        self._flow_is_there |= needs_flow

    async def compare(self, write: Write) -> Drift:
        if not _is_job(write):
            there = patches.paths_in(
                await self._aspect(patches.dataset_of(write.key), patches.ASPECT)
            )
            return Drift(
                sorted({*(write.body or ())} - there), sorted(there.intersection(write.stale))
            )
        wanted = jobs.job_edges(write.body and write.body[jobs.ASPECT])
        there = jobs.job_edges(await self._aspect(write.key, jobs.ASPECT))
        if wanted and await self._is_removed(write.key):
            there = set()
        return Drift(sorted(wanted - there), sorted(there - wanted))

    async def owned(self) -> AsyncIterator[str]:
        query = {
            "direction": "INCOMING",
            "urn": self._flow,
            "types": "IsPartOf",
            "count": str(_PAGE),
        }
        for start in range(0, _MOST_LISTED if self.can_read else 0, _PAGE):
            reply = await self._http.request(
                "GET", "/relationships", query=query | {"start": str(start)}
            )
            for found in (page := reply.json["relationships"]):
                if not await self._is_removed(found["entity"]):
                    yield found["entity"]
            if len(page) < _PAGE:
                return

    async def retire(self) -> None:
        if self.settings.file or await self._aspect(self._flow, "dataFlowInfo"):
            await self._propose([status(self._flow, removed=True)], 1)
        self._flow_is_there = False

    async def close(self) -> None:
        await self._http.close()

    async def _propose(self, proposals: list[Proposal], operations: int) -> None:
        if self.settings.file:
            return await asyncio.to_thread(file.append, Path(self.settings.file), proposals)
        # Asynchronous ingestion answers before it has stored, or refused, anything.
        body, query = {"proposals": proposals, "async": "false"}, {"action": "ingestProposalBatch"}
        await self._http.request("POST", "/aspects", body, query=query, operations=operations)
        return None

    async def _aspect(self, urn: str, name: str) -> dict[str, Any] | None:
        path, query = f"/aspects/{quote(urn, safe='')}", {"aspect": name, "version": "0"}
        found = (await self._http.request("GET", path, query=query, allow=[404])).json
        return next(iter(found["aspect"].values())) if found else None

    async def _exists(self, urn: str) -> bool:
        return await self._aspect(urn, "datasetKey") is not None

    async def _is_removed(self, urn: str) -> bool:
        return bool((await self._aspect(urn, "status") or {}).get("removed"))


def _is_job(write: Write) -> bool:
    """By its key, since the mode may have changed since it was written."""
    return write.key.startswith("urn:li:dataJob:")
