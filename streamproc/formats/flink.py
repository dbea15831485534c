"""The events of javaagent-lineage-flink: one per job submission, with no columns."""

from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from streamproc.formats import paimon
from streamproc.formats.building import keyword, short_digest, why_no_lineage
from streamproc.formats.format import Context, Format, invalid
from streamproc.formats.reruns import KnownEvents, RerunReader, key_of
from streamproc.model.reports import Facts, Mention, Parsed, Report

_MAX_MS = 2**63 // 1_000
_DEFAULT_JOB_NAME = "Flink Streaming Job"

_Milliseconds = Annotated[int, Meta(ge=-_MAX_MS, le=_MAX_MS)]


class _Endpoint(Struct):
    connector: str
    name: str
    namespace: str | None = None
    properties: paimon.PaimonProperties | None = None


class _Event(Struct, rename="camel"):
    engine_type: str
    sources: list[_Endpoint]
    sinks: list[_Endpoint]
    job_id: str | None = None
    job_name: str | None = None
    timestamp: _Milliseconds | None = None


class _Repeated(Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    """An event with any other key is read in full, as it may be of another format."""

    engine_type: Raw
    sources: Raw
    sinks: Raw
    job_id: str | None = None
    job_name: str | None = None
    timestamp: _Milliseconds | None = None


_decode = msgspec.json.Decoder(_Event).decode
_decode_repeated = msgspec.json.Decoder(_Repeated).decode
_encode = msgspec.json.Encoder().encode


class _Reader(RerunReader):
    """Reads a submission as a streaming run in which every source is an input of every sink."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __call__(self, value: bytes) -> Parsed:
        event = _decode(value)
        if keyword(event.engine_type) != "FLINK":
            raise invalid('Expected "flink"', "$.engineType")
        self._context.check_links(len(event.sources) * len(event.sinks), "`$.sources` x `$.sinks`")
        sources = {one.dataset: one for one in map(self._mention, event.sources)}
        sinks = {one.dataset: one for one in map(self._mention, event.sinks)}
        mentions = tuple(
            replace(mention, read=dataset in sources, written=dataset in sinks)
            for dataset, mention in sorted((sources | sinks).items())
        )
        name = self._context.job_name(event.job_name or "")
        if name.strip() in ("", _DEFAULT_JOB_NAME):
            name = f"unnamed#{short_digest((sorted(sources), sorted(sinks)))}"
        time_us = None if event.timestamp is None else event.timestamp * 1_000
        facts = Facts("flink", mentions)
        report = Report(
            job_namespace="flink",
            job_name=name,
            run_id=event.job_id or "",
            time_us=time_us,
            phase="whole",
            facts=facts,
            streaming=True,
        )
        return Parsed((report,), why_no_lineage(facts, finished=True))

    def read_rerun(self, value: bytes, known: KnownEvents) -> Parsed:
        event = _decode_repeated(value)
        run_id = event.job_id or ""
        time_us = None if event.timestamp is None else event.timestamp * 1_000
        event.job_id = event.timestamp = None
        key = key_of(event)
        if (parsed := known.get(key)) is None:
            known.add(key, parsed := self(_encode(event)))
        report = replace(parsed.reports[0], run_id=run_id, time_us=time_us)
        return Parsed((report,), parsed.no_lineage)

    def _mention(self, endpoint: _Endpoint) -> Mention:
        if endpoint.connector == "paimon":
            properties = endpoint.properties or paimon.PaimonProperties()
            return paimon.mention(self._context, endpoint.namespace, endpoint.name, properties)
        namespace = self._context.address(endpoint.namespace or "", "a dataset's namespace")
        if namespace and (endpoint.connector == "kafka" or "://" not in namespace):
            namespace = f"{endpoint.connector}://{namespace}"
        return Mention(self._context.dataset(namespace or endpoint.connector, endpoint.name))


FORMAT = Format(
    name="Flink agent",
    markers=("engineType",),
    claims=lambda keys: "engineType" in keys and ("sources" in keys or "sinks" in keys),
    reader=_Reader,
)
