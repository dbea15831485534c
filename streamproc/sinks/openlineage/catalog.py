"""The `openlineage` sink. Any backend takes the events; only Marquez can be read back."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Annotated, Any
from urllib.parse import quote

from msgspec import Meta

from streamproc.config.sinks import HttpSinkSettings
from streamproc.model.datasets import Dataset, Job
from streamproc.model.edges import dataset_as_json
from streamproc.sinks.catalog import Catalog, Drift, Rendering, TargetLineage, Write
from streamproc.sinks.errors import Denied, Forbidden, Refused
from streamproc.sinks.http import Http
from streamproc.sinks.openlineage.events import Json, event_of, item_key, item_of, job_of
from streamproc.sinks.openlineage.warehouses import with_tables_marked

_PAGE_SIZE = 100
_NAMESPACES = "/api/v1/namespaces"


class OpenLineageSettings(HttpSinkSettings, frozen=True, kw_only=True):
    """The keys of a `[[sinks]]` entry of type "openlineage"."""

    endpoint: Annotated[str, Meta(pattern=r"^[\w./~-]+\Z")] = "/api/v1/lineage"
    """The path under `url` that events are posted to."""

    @property
    def destination(self) -> str:
        return f"{super().destination}/{self.endpoint.lstrip('/')}"


class OpenLineage(Catalog[OpenLineageSettings]):
    """Sends each job's lineage of a target as a completed run of a job in our own namespace."""

    settings_type = OpenLineageSettings
    wants_columns = True
    batch_items = 1

    def __init__(self, settings: OpenLineageSettings, deployment: str) -> None:
        super().__init__(settings, deployment)
        self._http = Http(settings)
        self._endpoint = f"/{settings.endpoint.lstrip('/')}"
        # A producer that also writes to this backend keeps its own jobs.
        self._namespace = f"streamproc:{deployment}"
        self._is_probed = False

    def name_of(self, dataset: Dataset) -> dict[str, str]:
        return dataset_as_json(dataset)

    async def probe(self) -> None:
        """Also finds out whether the backend is Marquez, and so can be read."""
        listed = None
        with suppress(Denied, Forbidden, Refused):
            listed = (await self._http.request("GET", _NAMESPACES, query={"limit": "1"})).json
        self.can_read = isinstance(listed, dict) and "namespaces" in listed
        if not self.can_read:  # the standard has no probe, but a backend must refuse this
            await self._http.request("POST", self._endpoint, {}, allow=[400, 422])
        self._is_probed = True

    async def render(self, lineage: TargetLineage) -> Rendering:
        return Rendering(
            [item_of(self._namespace, job_lineage, lineage) for job_lineage in lineage.jobs]
        )

    def key_prefix(self, job: Job, target: Dataset) -> str:
        return item_key(self._namespace, job, target)

    async def write(self, writes: Sequence[Write]) -> None:
        """A removed job is emptied. Deleting hides it, and some releases never show it again."""
        adapt = _for_marquez if await self._is_marquez() else with_tables_marked
        for write in writes:
            await self._http.request("POST", self._endpoint, adapt(event_of(write)))

    async def compare(self, write: Write) -> Drift:
        reply = await self._http.request("GET", _path("jobs", *job_of(write.key)), allow=[404])
        wanted = _edges(_for_marquez(write.body))
        actual = _edges(reply.json)
        return Drift(missing=sorted(wanted - actual), extra=sorted(actual - wanted))

    async def knows(self, dataset: Dataset) -> bool | None:
        if not await self._is_marquez():
            return None
        path = _path("datasets", _marquez_namespace(dataset.namespace), dataset.name)
        return (await self._http.request("GET", path, allow=[404])).status != 404

    async def owned(self) -> AsyncIterator[str]:
        if not await self._is_marquez():
            return
        for offset in count(0, _PAGE_SIZE):
            query = {"limit": str(_PAGE_SIZE), "offset": str(offset)}
            reply = await self._http.request(
                "GET", _path("jobs", self._namespace), query=query, allow=[404]
            )
            jobs = reply.json["jobs"] if reply.json else []
            for job in jobs:
                if job["inputs"] or job["outputs"]:
                    yield f"{self._namespace}/{job['name']}"
            if len(jobs) < _PAGE_SIZE:
                return

    async def close(self) -> None:
        await self._http.close()

    async def _is_marquez(self) -> bool:
        if not self._is_probed:
            await self.probe()
        return self.can_read


def _path(kind: str, namespace: str, *name: str) -> str:
    return "/".join([_NAMESPACES, *(quote(part, safe="") for part in (namespace, kind, *name))])


def _edges(job: Json | None) -> set[str]:
    """A line for each edge of an item's body, or of a job that Marquez returned."""
    inputs, outputs = (
        [f"{each['namespace']} {each['name']}" for each in (job or {}).get(side, ())]
        for side in ("inputs", "outputs")
    )
    return {f"{source} → {target}" for source in inputs for target in outputs}


def _marquez_namespace(namespace: str) -> str:
    """Replace the characters that Marquez would rewrite in only some of its tables."""
    return re.sub(r"[^A-Za-z0-9_.:/@+-]", "_", namespace)


def _for_marquez(value: Any) -> Any:
    """A copy of a JSON value in which every namespace is one that Marquez keeps as it is."""
    if isinstance(value, list):
        return [_for_marquez(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _marquez_namespace(each)
        if key == "namespace" and isinstance(each, str)
        else _for_marquez(each)
        for key, each in value.items()
    }
