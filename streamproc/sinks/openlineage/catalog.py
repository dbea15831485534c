"""The `openlineage` sink. Any backend takes the events; only Marquez can be read back."""

import logging
from collections.abc import AsyncIterator, Sequence
from itertools import count
from typing import Annotated
from urllib.parse import quote

from msgspec import Meta

from streamproc.config.sinks import HttpSinkSettings
from streamproc.model.datasets import Dataset, Job
from streamproc.model.digests import digest_of
from streamproc.model.edges import dataset_as_json
from streamproc.sinks.catalog import Catalog, DatasetDetails, Drift, Rendering, TargetLineage, Write
from streamproc.sinks.errors import Denied, Forbidden, Refused, forbidden_as_refused
from streamproc.sinks.http import Http
from streamproc.sinks.openlineage.details import (
    dataset_in,
    details_event,
    details_item,
    drift_of,
    is_details,
)
from streamproc.sinks.openlineage.events import Json, event_of, item_key, item_of, job_of
from streamproc.sinks.openlineage.marquez import dataset_of, for_marquez, marquez_name
from streamproc.sinks.openlineage.warehouses import with_tables_marked

log = logging.getLogger(__name__)

_PAGE_SIZE = 100
_MAX_RUNS_READ = 1_000
_SIDES = ("inputs", "outputs")
_NAMESPACES = "/api/v1/namespaces"
_JOB_NAMESPACE = "streamproc.{}"
_FORMER_JOB_NAMESPACE = "streamproc:{}"
"""Marquez's lineage view cannot open a job in this one, since it cuts a node's id at the colon."""


class OpenLineageSettings(HttpSinkSettings, frozen=True, kw_only=True):
    """The keys of a `[[sinks]]` entry of type "openlineage"."""

    endpoint: Annotated[str, Meta(pattern=r"^[\w./~-]+\Z")] = "/api/v1/lineage"
    """The path under `url` that events are posted to."""

    @property
    def destination(self) -> str:
        return f"{super().destination}/{self.endpoint.lstrip('/')}"

    def digest(self) -> bytes:
        """Covers the jobs' namespace too, so that those sent under the former one are moved."""
        return digest_of((super().digest(), _JOB_NAMESPACE))


class OpenLineage(Catalog[OpenLineageSettings]):
    """Sends each job's lineage of a target as a completed run of a job in our own namespace."""

    settings_type = OpenLineageSettings
    wants_columns = True
    wants_details = True
    batch_items = 1

    def __init__(self, settings: OpenLineageSettings, deployment: str) -> None:
        super().__init__(settings, deployment)
        self._http = Http(settings)
        self._endpoint = f"/{settings.endpoint.lstrip('/')}"
        # A producer that also writes to this backend keeps its own jobs.
        self._namespace = _JOB_NAMESPACE.format(deployment)
        self._own_namespaces = (self._namespace, _FORMER_JOB_NAMESPACE.format(deployment))
        self._is_probed = False
        self._refuses_empty_event = False

    def name_of(self, dataset: Dataset) -> dict[str, str]:
        return dataset_as_json(dataset)

    async def probe(self) -> None:
        """Also finds out whether the backend is Marquez, and so can be read."""
        try:
            listed = (await self._http.request("GET", _NAMESPACES, query={"limit": "1"})).json
        except (Denied, Forbidden, Refused):
            if self._is_probed and self.can_read:  # writing without reading would erase data
                raise
            listed = None
        is_marquez = isinstance(listed, dict) and "namespaces" in listed
        if not is_marquez:
            await self._post_empty_event()
        self.can_read, self._is_probed = is_marquez, True

    async def render(self, lineage: TargetLineage) -> Rendering:
        return Rendering(
            [item_of(self._namespace, job_lineage, lineage) for job_lineage in lineage.jobs]
        )

    async def render_details(self, details: DatasetDetails) -> Rendering:
        """Only for Marquez: in a backend that cannot be read, ours might replace another's."""
        item = details_item(details)
        if item is None or not await self._is_marquez():
            return Rendering(())
        is_known = await self.knows(details.dataset)  # an event would bring a deleted one back
        return Rendering([item] if is_known else [], provisional=not is_known)

    def key_prefix(self, job: Job, target: Dataset) -> str:
        return item_key(self._namespace, job, target)

    async def write(self, writes: Sequence[Write]) -> None:
        """A removed job is emptied. Deleting hides it, and some releases never show it again."""
        is_marquez = await self._is_marquez()
        for write in writes:
            if is_details(write):
                stored = await self._read_dataset(dataset_in(write)) if is_marquez else None
                if stored and (described := details_event(write, stored, self.deployment)):
                    with forbidden_as_refused():
                        await self._http.request("POST", self._endpoint, described)
                continue
            event = event_of(write)
            if not is_marquez:
                event = with_tables_marked(event)
            elif write.body is not None:
                event = for_marquez(*await self._without_deleted(write.key, event))
            elif await self._read("jobs", *job_of(write.key)) is None:
                continue  # someone may have deleted the job, and an event would bring it back
            await self._http.request("POST", self._endpoint, event)

    async def compare(self, write: Write) -> Drift:
        if is_details(write):
            stored = await self._read_dataset(dataset_in(write))
            return drift_of(write, stored, self.deployment) if stored else Drift()
        actual = _edges(await self._read("jobs", *job_of(write.key)))
        wanted = _edges(write.body)
        if wanted - actual:
            body, _ = await self._without_deleted(write.key, write.body)
            wanted = _edges(body)
        return Drift(missing=sorted(wanted - actual), extra=sorted(actual - wanted))

    async def knows(self, dataset: Dataset) -> bool | None:
        if not await self._is_marquez():
            return None
        return await self._read_dataset(marquez_name(dataset)) is not None

    async def owned(self) -> AsyncIterator[str]:
        if not await self._is_marquez():
            return
        for namespace in self._own_namespaces:
            for offset in count(0, _PAGE_SIZE):
                page = await self._read("jobs", namespace, limit=_PAGE_SIZE, offset=offset)
                jobs = page["jobs"] if page else []
                for job in jobs:
                    if job["inputs"] or job["outputs"]:
                        yield f"{namespace}/{job['name']}"
                if len(jobs) < _PAGE_SIZE:
                    break

    async def close(self) -> None:
        await self._http.close()

    async def _is_marquez(self) -> bool:
        if not self._is_probed:
            await self.probe()
        return self.can_read

    async def _post_empty_event(self) -> None:
        """The standard has no probe, and does not say how a backend answers a bad event.

        So a 500 shows an outage only if the backend has answered this more clearly before.
        """
        allow = [400, 422] if self._refuses_empty_event else [400, 422, 500]
        try:
            status = (await self._http.request("POST", self._endpoint, {}, allow=allow)).status
        except Refused as error:
            doubt = str(error)
        else:
            self._refuses_empty_event = status != 500
            doubt = f"POST {self._endpoint} answered 500" if status == 500 else ""
        if doubt and not self._is_probed:
            log.warning(
                "Sink %s cannot check its backend with an empty event, and sends all the same: %s",
                self.settings.name or self.settings.type,
                doubt,
            )

    async def _without_deleted(self, key: str, event: Json) -> tuple[Json, dict[Dataset, Json]]:
        """Leave out the datasets that someone deleted in Marquez, and read the others.

        Marquez answers for a deleted dataset as for a new one, but the job's runs still name it.
        Nothing is cached, since a stale description would overwrite a newer one.
        """
        datasets = {dataset_of(each) for side in _SIDES for each in event[side]}
        stored = {each: found for each in datasets if (found := await self._read_dataset(each))}
        absent = datasets - stored.keys()
        deleted = absent and absent & await self._datasets_of_runs(key)
        kept = {
            side: [each for each in event[side] if dataset_of(each) not in deleted]
            for side in _SIDES
        }
        return event | kept, stored

    async def _datasets_of_runs(self, key: str) -> set[Dataset]:
        _, name = job_of(key)
        datasets = set()
        for namespace in self._own_namespaces:
            page = await self._read("jobs", namespace, name, "runs", limit=_MAX_RUNS_READ)
            for run in page["runs"] if page else ():
                for side in ("inputDatasetVersions", "outputDatasetVersions"):
                    datasets |= {dataset_of(v["datasetVersionId"]) for v in run.get(side) or ()}
        return datasets

    async def _read_dataset(self, dataset: Dataset) -> Json | None:
        return await self._read("datasets", dataset.namespace, dataset.name)

    async def _read(self, kind: str, namespace: str, *rest: str, **query: int) -> Json | None:
        """What Marquez has of this kind in a namespace, or None for a 404."""
        parts = (quote(part, safe="") for part in (namespace, kind, *rest))
        reply = await self._http.request(
            "GET",
            "/".join([_NAMESPACES, *parts]),
            query={name: str(value) for name, value in query.items()},
            allow=[404],
        )
        found: Json | None = reply.json
        return found


def _edges(job: Json | None) -> set[str]:
    """A line for each edge of an item's body, or of a job that Marquez returned."""
    inputs, outputs = (
        [f"{each.namespace} {each.name}" for each in map(dataset_of, (job or {}).get(side, ()))]
        for side in _SIDES
    )
    return {f"{source} → {target}" for source in inputs for target in outputs}
