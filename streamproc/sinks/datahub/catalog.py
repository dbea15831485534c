"""The `datahub` sink."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from copy import copy
from pathlib import Path
from typing import Self

from cachetools import TTLCache
from more_itertools import partition
from msgspec.structs import replace

from streamproc.model.datasets import Dataset, Job
from streamproc.sinks.catalog import (
    Catalog,
    DatasetDetails,
    Drift,
    Namesakes,
    Rendering,
    TargetLineage,
    Write,
)
from streamproc.sinks.datahub import file, jobs, patches
from streamproc.sinks.datahub.details import (
    ASPECTS,
    changed_aspects,
    details_item,
    drift_of,
    is_details,
    tags_in,
)
from streamproc.sinks.datahub.gms import Gms
from streamproc.sinks.datahub.proposals import Proposal, proposal, status
from streamproc.sinks.datahub.settings import DataHubSettings
from streamproc.sinks.datahub.urns import Urns, flow_urn, key_of
from streamproc.sinks.errors import Refused, Unavailable, forbidden_as_refused

log = logging.getLogger(__name__)

_MAX_CACHED_NAMES = 100_000


class DataHub(Catalog[DataHubSettings]):
    """Writes lineage to DataHub, as data jobs in one flow of our own or as dataset patches."""

    settings_type = DataHubSettings
    wants_namesakes = True
    batch_items = 60  # of three proposals each, which then fit in one request

    def __init__(self, settings: DataHubSettings, deployment: str) -> None:
        super().__init__(settings, deployment)
        self.can_read = self.wants_details = not settings.file
        self._gms = Gms(settings)
        self._urns = Urns(settings)
        self._flow = flow_urn(deployment)
        self._has_written_flow = False
        self._reported_clashes: set[str] = set()
        self.wants_jobs = settings.mode == "jobs"
        # Half of `recheck`, so that an answer has expired when its target is revisited.
        self._known: TTLCache[str, bool] = TTLCache(
            _MAX_CACHED_NAMES, settings.recheck.ms / 1000 / 2
        )

    def name_of(self, dataset: Dataset) -> dict[str, str]:
        return {"urn": self._urns.dataset(dataset)}

    def among(self, namesakes: Namesakes) -> Self:
        catalog = copy(self)
        catalog._urns = Urns(self.settings, namesakes)
        return catalog

    async def probe(self) -> None:
        if self.settings.file:
            file.check(Path(self.settings.file))
        else:
            await self._gms.check()
            await self._gms.aspect(self._flow, "dataFlowInfo")  # this one needs the token

    async def knows(self, dataset: Dataset) -> bool | None:
        if not self.can_read:
            return None
        urn = self._urns.dataset(dataset)
        is_known = self._known.get(urn)
        if is_known is None:
            is_known = self._known[urn] = await self._gms.has_dataset(urn)
        return is_known

    async def render(self, lineage: TargetLineage) -> Rendering:
        self._report_clashes(lineage)
        required = lineage.datasets() if self.settings.hold_unknown else ()
        unknown = {dataset for dataset in required if not await self.knows(dataset)}
        lineage = lineage.among(lambda dataset: dataset not in unknown)
        if self.settings.mode == "jobs":
            items = [
                jobs.job_item(self._flow, each, lineage.target, self._urns) for each in lineage.jobs
            ]
        else:
            items = [patches.patch_item(lineage, self._urns)] if lineage.jobs else []
        if not self.settings.hold_unknown:  # an item that was sent without its keys is sent again
            items = [replace(item, fingerprint=(item.body, "datasetKey")) for item in items]
        return Rendering(items, provisional=bool(unknown))

    async def render_details(self, details: DatasetDetails) -> Rendering:
        if self.settings.hold_unknown and not await self.knows(details.dataset):
            return Rendering((), provisional=True)
        return Rendering([details_item(details, self._urns, self.deployment)])

    def key_prefix(self, job: Job, target: Dataset) -> str | None:
        return jobs.job_urn(self._flow, job, target) if self.wants_jobs else None

    async def write(self, writes: Sequence[Write]) -> None:
        others, described = map(list, partition(is_details, writes))
        if others:
            await self._write_lineage(others)
        for write in described if self.can_read else ():
            with forbidden_as_refused():
                await self._write_details(write)

    async def _write_details(self, write: Write) -> None:
        urn = patches.dataset_of(write.key)
        stored = await self._gms.aspects(urn, ASPECTS)
        changed = changed_aspects(write, {name: each.value for name, each in stored.items()})
        proposals = [
            proposal(urn, name, value)
            | {"headers": {"If-Version-Match": stored[name].version if name in stored else "-1"}}
            for name, value in changed.items()
        ]
        if changed.keys() & {"globalTags", "editableSchemaMetadata"}:
            proposals += [
                proposal(tag, "tagKey", {"name": tag.removeprefix("urn:li:tag:")})
                for tag in tags_in(write)
            ]
        try:
            await self._gms.propose(proposals, operations=1)
        except Refused:
            if await self._gms.aspects(urn, ASPECTS) != stored:
                raise Unavailable(f"another writer changed {urn} meanwhile") from None
            raise

    async def _write_lineage(self, writes: Sequence[Write]) -> None:
        proposals: list[Proposal] = []
        needs_flow = not self._has_written_flow and any(
            _is_job(write) and write.body for write in writes
        )
        if needs_flow:
            info = {"name": self.deployment, "description": "Lineage gathered by streamproc."}
            proposals.append(proposal(self._flow, "dataFlowInfo", info))
            proposals.append(status(self._flow, removed=False))
        for write in writes:
            if _is_job(write):
                proposals += jobs.job_proposals(write)
            else:
                stored = await self._stored_paths(write) if self.can_read else None
                proposals += patches.patch_proposals(write, stored)
        urns = dict.fromkeys(urn for write in writes for urn in self._datasets_to_create(write))
        proposals += [proposal(urn, "datasetKey", key_of(urn)) for urn in urns]
        await self._propose(proposals, operations=len(writes))
        if needs_flow:
            self._has_written_flow = True

    async def compare(self, write: Write) -> Drift:
        if is_details(write):
            stored = await self._gms.aspects(patches.dataset_of(write.key), ASPECTS)
            return drift_of(write, {name: each.value for name, each in stored.items()})
        drift = await (self._compare_job(write) if _is_job(write) else self._compare_patch(write))
        if drift.missing:
            return drift
        absent = [
            urn for urn in self._datasets_to_create(write) if not await self._gms.has_key(urn)
        ]
        return Drift([f"{urn}, without which its edges are hidden" for urn in absent], drift.extra)

    async def owned(self) -> AsyncIterator[str]:
        if self.can_read:
            async for urn in self._gms.jobs_of(self._flow):
                if not await self._gms.is_removed(urn):
                    yield urn

    async def retire(self) -> None:
        if self.settings.file or await self._gms.aspect(self._flow, "dataFlowInfo"):
            await self._propose([status(self._flow, removed=True)], operations=1)
        self._has_written_flow = False

    async def close(self) -> None:
        await self._gms.close()

    def _datasets_to_create(self, write: Write) -> list[str]:
        """DataHub hides an edge to a dataset that has no aspect, so each end gets its key.

        That changes nothing in a dataset that exists. A `status` would restore a deleted one.
        """
        if self.settings.hold_unknown:
            return []
        return jobs.datasets_in(write) if _is_job(write) else patches.datasets_in(write)

    def _report_clashes(self, lineage: TargetLineage) -> None:
        """Warn once for each namespace."""
        for dataset in lineage.datasets():
            if dataset.namespace in self._reported_clashes:
                continue
            if other := self._urns.clash_of(dataset):
                self._reported_clashes.add(dataset.namespace)
                log.warning(
                    "%s would have the same URN in DataHub as %s, so it is %s, which no crawler "
                    "writes. Give a server its `env` or `instance` in `sinks.namespaces`. If both "
                    "are one server, join them in `naming.aliases`.",
                    dataset,
                    other,
                    self._urns.dataset(dataset),
                )

    async def _compare_job(self, write: Write) -> Drift:
        wanted = jobs.job_edges(write.body[jobs.ASPECT]) if write.body else set()
        actual = jobs.job_edges(await self._gms.aspect(write.key, jobs.ASPECT) or {})
        if wanted and await self._gms.is_removed(write.key):
            actual = set()
        return Drift(missing=sorted(wanted - actual), extra=sorted(actual - wanted))

    async def _compare_patch(self, write: Write) -> Drift:
        """Another writer's edge serves in place of ours, and is never extra."""
        ours, theirs = await self._stored_paths(write)
        wanted = set(write.body or ())
        return Drift(missing=sorted(wanted - ours - theirs), extra=sorted(ours & set(write.stale)))

    async def _stored_paths(self, write: Write) -> patches.StoredPaths:
        aspect = await self._gms.aspect(patches.dataset_of(write.key), patches.ASPECT)
        return patches.paths_in(aspect or {})

    async def _propose(self, proposals: list[Proposal], operations: int) -> None:
        if self.settings.file:
            await asyncio.to_thread(file.append, Path(self.settings.file), proposals)
        else:
            await self._gms.propose(proposals, operations)


def _is_job(write: Write) -> bool:
    """The key decides, and not `mode`, which may have changed since the item was written."""
    return write.key.startswith("urn:li:dataJob:")
