"""The events of javaagent-lineage-flink: one per job submission, with no columns."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from streamproc.formats.building import short_digest, why_no_lineage
from streamproc.formats.format import Context, Format, invalid
from streamproc.model.datasets import Dataset
from streamproc.model.reports import Facts, Mention, Parsed, Report

_MAX_MS = 2**63 // 1_000
_DEFAULT_JOB_NAME = "Flink Streaming Job"
_PAIMON_TABLE_FOLDER = re.compile(r"/[^/]+\.db/[^/]+\Z")


class _Properties(Struct, rename="camel"):
    warehouse: str | None = None
    table_path: str | None = None


class _Endpoint(Struct):
    connector: str
    name: str
    namespace: str | None = None
    properties: _Properties | None = None


class _Event(Struct, rename="camel"):
    engine_type: str
    sources: list[_Endpoint]
    sinks: list[_Endpoint]
    job_id: str | None = None
    job_name: str | None = None
    timestamp: Annotated[int, Meta(ge=-_MAX_MS, le=_MAX_MS)] | None = None


_decode = msgspec.json.Decoder(_Event).decode


class _Reader:
    def __init__(self, context: Context) -> None:
        self._context = context

    def __call__(self, value: bytes) -> Parsed:
        event = _decode(value)
        if event.engine_type != "flink":
            raise invalid('Expected "flink"', "$.engineType")
        self._context.check_links(len(event.sources) * len(event.sinks), "`$.sources` x `$.sinks`")
        sources = {self._dataset(endpoint) for endpoint in event.sources}
        sinks = {self._dataset(endpoint) for endpoint in event.sinks}
        mentions = tuple(
            Mention(dataset, read=dataset in sources, written=dataset in sinks)
            for dataset in sorted(sources | sinks)
        )
        name = self._context.job_name(event.job_name or "")
        if name.strip() in ("", _DEFAULT_JOB_NAME):
            name = f"unnamed#{short_digest((sorted(sources), sorted(sinks)))}"
        time_us = None if event.timestamp is None else event.timestamp * 1_000
        facts = Facts("flink", mentions)
        report = Report("flink", name, event.job_id or "", time_us, "whole", facts, streaming=True)
        return Parsed((report,), why_no_lineage(facts, finished=True))

    def _dataset(self, endpoint: _Endpoint) -> Dataset:
        namespace = endpoint.namespace
        if endpoint.connector == "paimon":
            namespace = _paimon_warehouse(endpoint)
        elif namespace and (endpoint.connector == "kafka" or "://" not in namespace):
            namespace = f"{endpoint.connector}://{namespace}"
        return self._context.dataset(namespace or endpoint.connector, endpoint.name)


def _paimon_warehouse(endpoint: _Endpoint) -> str:
    """A table outside the default layout has only its own folder to set it apart."""
    properties = endpoint.properties or _Properties()
    if warehouse := endpoint.namespace or properties.warehouse:
        return warehouse.rstrip("/")
    return _PAIMON_TABLE_FOLDER.sub("", (properties.table_path or "").rstrip("/"))


FORMAT = Format(
    name="Flink agent",
    markers=("engineType",),
    claims=lambda keys: "engineType" in keys and ("sources" in keys or "sinks" in keys),
    reader=_Reader,
)
