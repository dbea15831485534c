"""The `datahub` sink."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from cachetools import TTLCache

from streamproc.model.datasets import Dataset
from streamproc.sinks.catalog import Catalog, Drift, Rendering, TargetLineage, Write
from streamproc.sinks.datahub import file, jobs, patches
from streamproc.sinks.datahub.gms import Gms
from streamproc.sinks.datahub.proposals import Proposal, proposal, status
from streamproc.sinks.datahub.settings import Settings
from streamproc.sinks.datahub.urns import Urns, flow_urn

_NAMES_KEPT = 100_000


class DataHub(Catalog[Settings]):
    settings_type = Settings
    batch_items = 60  # of three proposals each; its own client stops at 200

    def __init__(self, settings: Settings, deployment: str) -> None:
        super().__init__(settings, deployment)
        self.can_read = not settings.file
        self._gms = Gms(settings)
        self._urns = Urns(settings)
        self._flow = flow_urn(deployment)
        self._flow_is_there = False
        # Half, so that an answer has always run out when its target is looked at again.
        self._known: TTLCache[str, bool] = TTLCache(_NAMES_KEPT, settings.recheck.ms / 2000)

    def name_of(self, dataset: Dataset) -> dict[str, str]:
        return {"urn": self._urns.dataset(dataset)}

    async def probe(self) -> None:
        if self.settings.file:
            return file.check(Path(self.settings.file))
        await self._gms.check()
        await self._gms.aspect(self._flow, "dataFlowInfo")  # for the token's sake
        return None

    async def knows(self, dataset: Dataset) -> bool | None:
        if not self.can_read:
            return None
        if (is_known := self._known.get(urn := self._urns.dataset(dataset))) is None:
            is_known = self._known[urn] = await self._gms.has_dataset(urn)
        return is_known

    async def render(self, lineage: TargetLineage) -> Rendering:
        ends = lineage.datasets() if self.settings.hold_unknown else ()
        unknown = {dataset for dataset in ends if not await self.knows(dataset)}
        lineage = lineage.among(lambda dataset: dataset not in unknown)
        if self.settings.mode == "jobs":
            items = [
                jobs.job_item(self._flow, each, lineage.target, self._urns) for each in lineage.jobs
            ]
        else:
            items = [patches.patch_item(lineage, self._urns)] if lineage.jobs else []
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
                await self._gms.aspect(patches.dataset_of(write.key), patches.ASPECT)
            )
            return Drift(
                sorted({*(write.body or ())} - there), sorted(there.intersection(write.stale))
            )
        wanted = jobs.job_edges(write.body[jobs.ASPECT]) if write.body else set()
        there = jobs.job_edges(await self._gms.aspect(write.key, jobs.ASPECT) or {})
        if wanted and await self._gms.is_removed(write.key):
            there = set()
        return Drift(sorted(wanted - there), sorted(there - wanted))

    async def owned(self) -> AsyncIterator[str]:
        if self.can_read:
            async for urn in self._gms.jobs_of(self._flow):
                if not await self._gms.is_removed(urn):
                    yield urn

    async def retire(self) -> None:
        if self.settings.file or await self._gms.aspect(self._flow, "dataFlowInfo"):
            await self._propose([status(self._flow, removed=True)], 1)
        self._flow_is_there = False

    async def close(self) -> None:
        await self._gms.close()

    async def _propose(self, proposals: list[Proposal], operations: int) -> None:
        if self.settings.file:
            return await asyncio.to_thread(file.append, Path(self.settings.file), proposals)
        return await self._gms.propose(proposals, operations)


def _is_job(write: Write) -> bool:
    """By its key, since the mode may have changed since it was written."""
    return write.key.startswith("urn:li:dataJob:")
