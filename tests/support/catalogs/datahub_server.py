"""DataHub's GMS, as far as lineage, owners, tags and schemas go.

Batches follow its `AspectsBatchImpl`, `PatchItemImpl` and `CreateIfNotExistsValidator`, keys its
`DefaultAspectsUtil`, patches its `UpstreamLineageTemplate` and `FineGrainedLineageTemplateHelper`,
and what a reader sees its `ValidationUtils`. Versions follow its `ConditionalWriteValidator`.
"""

import json
import re
from urllib.parse import unquote

from more_itertools import map_reduce

from tests.support.catalogs.standins import Reject, StandIn, require

_PART = r"[^,()\u241f]+"
_ENV = "PROD|DEV|TEST|QA|UAT|EI|PRE|STG|NON_PROD|CORP|RVW|PRD|TST|SIT|SBX|SANDBOX|CERT"
_DATASET = rf"urn:li:dataset:\(urn:li:dataPlatform:{_PART},{_PART},(?:{_ENV})\)"
_FLOW = rf"urn:li:dataFlow:\({_PART},{_PART},{_PART}\)"
_URNS = {"dataset": _DATASET, "dataFlow": _FLOW, "dataJob": rf"urn:li:dataJob:\({_FLOW},{_PART}\)"}
_TAG = rf"urn:li:tag:{_PART}"
_FIELD = re.compile(rf"urn:li:schemaField:\(({_DATASET}),({_PART})\)")
_REQUIRED = {
    ("dataFlow", "dataFlowInfo"): {"name"},
    ("dataJob", "dataJobInfo"): {"name", "type"},
    ("dataJob", "dataJobInputOutput"): {"inputDatasets", "outputDatasets"},
    ("dataset", "upstreamLineage"): {"upstreams"},
    ("dataset", "datasetKey"): {"platform", "name", "origin"},
    ("dataset", "ownership"): {"owners"},
    ("dataset", "globalTags"): {"tags"},
    ("dataset", "editableSchemaMetadata"): {"editableSchemaFieldInfo"},
    ("dataset", "schemaMetadata"): {
        *("schemaName", "platform", "version", "hash", "platformSchema", "fields")
    },
    ("tag", "tagKey"): {"name"},
    **{(kind, "status"): {"removed"} for kind in _URNS},
}
_OURS = "urn:li:dataJob:(urn:li:dataFlow:(streamproc,"


def encoded_bytes(urn):
    """Java's URLEncoder keeps only these characters at one byte."""
    return sum(1 if re.fullmatch(rb"[\w.* -]", bytes([byte])) else 3 for byte in urn.encode())


def _check_urn(urn, kind):
    is_valid = re.fullmatch(_URNS.get(kind, _TAG), urn) and encoded_bytes(urn) <= 512
    require(is_valid, 422, f"invalid urn: {urn}")


def _check_edge(edge, end):
    require(end in edge, 422, f"an edge lacks {end}")
    _check_urn(edge[end], "dataset")
    values = edge.get("properties", {}).values()
    require(all(isinstance(value, str) for value in values), 422, "a property is no string")


def _field_edges(aspect):
    for entry in aspect.get("fineGrainedLineages", ()):
        require({"upstreamType", "downstreamType"} <= entry.keys(), 422, "a type is missing")
        for downstream in entry["downstreams"]:
            for upstream in entry["upstreams"]:
                require(_FIELD.fullmatch(upstream) and _FIELD.fullmatch(downstream), 422, "field")
                yield (
                    entry.get("transformOperation", "NONE"),
                    downstream,
                    entry.get("query", "NONE"),
                    upstream,
                )


def _patched(aspect, operations):
    entries = aspect.get("fineGrainedLineages", ())
    require(all(len(each["downstreams"]) == 1 for each in entries), 500, "not one downstream")
    tables = {each["dataset"]: each for each in aspect["upstreams"]}
    columns = {
        key: entry for entry in entries for key in _field_edges({"fineGrainedLineages": [entry]})
    }
    for operation in operations:
        root, *key = (
            s.replace("~1", "/").replace("~0", "~") for s in operation["path"].split("/")[1:]
        )
        require((root, len(key)) in (("upstreams", 1), ("fineGrainedLineages", 4)), 400, "path")
        rows, key = (tables, key[0]) if root == "upstreams" else (columns, tuple(key))
        require(operation["op"] in ("add", "remove"), 400, "op")
        if operation["op"] == "add":
            rows[key] = operation["value"]
        else:
            rows.pop(key, None)
    groups = map_reduce(columns, lambda key: key[:3])
    entries = [
        {
            "upstreamType": columns[keys[-1]].get("upstreamType", "FIELD_SET"),
            "downstreamType": columns[keys[-1]].get("downstreamType", "FIELD"),
            "upstreams": [key[3] for key in keys],
            "downstreams": [down],
            "transformOperation": how,
            "confidenceScore": min(columns[key].get("confidenceScore", 1.0) for key in keys),
        }
        | ({} if query == "NONE" else {"query": query})
        for (how, down, query), keys in groups.items()
    ]
    return {"upstreams": list(tables.values()), "fineGrainedLineages": entries}


class Gms(StandIn):
    sink_type = "datahub"

    def __init__(self):
        super().__init__()
        self.aspects = {}
        self.versions = {}

    def edit(self, urn, name, value):
        """As a person or a crawler would."""
        self.aspects[urn, name] = value
        self.versions[urn, name] = self.versions.get((urn, name), 0) + 1

    def is_signed(self, request):
        return request.path == "/config" or super().is_signed(request)

    def answer(self, request):
        if request.path == "/config":
            return 200, {"noCode": "true"}
        require(request.headers["X-RestLi-Protocol-Version"] == "2.0.0", 400, "protocol version")
        if request.path == "/aspects" and request.method == "POST":
            return self._ingest(request)
        if request.path.startswith("/aspects/"):
            urn, name = unquote(request.path.removeprefix("/aspects/")), request.query["aspect"]
            if name == "datasetKey" and any(urn == each for each, _ in self.aspects):
                return 200, {"version": 0, "aspect": {"com.linkedin.metadata.key.DatasetKey": {}}}
            require((urn, name) in self.aspects, 404, "no such aspect")
            return 200, {"version": 0, "aspect": {f"com.linkedin.{name}": self.aspects[urn, name]}}
        if request.path.startswith("/entitiesV2/"):
            return 200, self._entity(unquote(request.path.split("/")[2]), request.query["aspects"])
        if request.path == "/openapi/relationships/v1/":
            return 200, self._related(request.query)
        raise Reject(404)

    def _entity(self, urn, listed):
        """It answers for an entity that it does not have too."""
        require(names := re.fullmatch(r"List\((.+)\)", listed), 400, "not a list")
        aspects = {
            name: {
                "name": name,
                "version": 0,
                "value": self.aspects[urn, name],
                "systemMetadata": {"version": self._version((urn, name))},
            }
            for name in names[1].split(",")
            if (urn, name) in self.aspects
        }
        return {"urn": urn, "entityName": urn.split(":")[2], "aspects": aspects}

    def _version(self, key):
        return str(self.versions.get(key, 1)) if key in self.aspects else "-1"

    def _related(self, query):
        start, count = int(query.get("start", 0)), int(query.get("count", 200))
        require(start + count <= 10_000, 500, "beyond the index's window")
        is_part = (query["direction"], query["relationshipTypes"]) == ("INCOMING", "IsPartOf")
        prefix = f"urn:li:dataJob:({query['urn']},"
        jobs = sorted({urn for urn, _ in self.aspects if is_part and urn.startswith(prefix)})
        page = [{"relationshipType": "IsPartOf", "urn": urn} for urn in jobs[start : start + count]]
        return {"start": start, "count": len(page), "total": len(jobs), "entities": page}

    def _ingest(self, request):
        body, staged = request.json, dict(self.aspects)
        proposals = (
            body["proposals"] if request.query["action"].endswith("Batch") else [body["proposal"]]
        )
        require(len(request.text) <= 16_000_000, 413, "too large")
        require(len(proposals) <= 200, 500, "timed out")
        require(body.get("async") == "false", 400, "this stand-in does not queue")
        latest = dict(staged)
        for proposal in proposals:
            key = proposal["entityUrn"], proposal["aspectName"]
            # Each is applied on top of those before it. Only then is a needless CREATE dropped.
            is_dropped = proposal["changeType"] == "CREATE" and key in latest
            is_conditional = proposal.get("headers") == {"If-None-Match": "*"}
            require(is_conditional or not is_dropped, 422, "it exists")
            expected = proposal.get("headers", {}).get("If-Version-Match")
            require(expected in (None, self._version(key)), 422, f"Expected version {expected}")
            self.apply(proposal, latest)
            if not is_dropped:
                staged[key] = latest[key]
        for key, value in staged.items():
            if value != self.aspects.get(key):
                self.edit(*key, value)
        return 200, {"value": "success"}

    def apply(self, proposal, aspects):
        urn, kind, name = proposal["entityUrn"], proposal["entityType"], proposal["aspectName"]
        require((kind, name) in _REQUIRED, 422, f"{kind} has no {name}")
        _check_urn(urn, kind)
        require(proposal["aspect"]["value"].isascii(), 400, "the value is not bytes")
        value, change = json.loads(proposal["aspect"]["value"]), proposal["changeType"]
        require((change == "PATCH") == ("patch" in proposal["aspect"]["contentType"]), 400, "type")
        require(change in ("UPSERT", "CREATE", "PATCH"), 400, "change type")
        if change == "PATCH":
            value = _patched(aspects.get((urn, name), {"upstreams": []}), value)
        require(_REQUIRED[kind, name] <= value.keys(), 422, f"{name} lacks a field")
        for edge in (*value.get("inputDatasetEdges", ()), *value.get("outputDatasetEdges", ())):
            _check_edge(edge, "destinationUrn")
        for upstream in value.get("upstreams", ()):
            _check_edge(upstream, "dataset")
            require(upstream.get("type") in ("TRANSFORMED", "VIEW", "COPY"), 422, "upstream type")
        list(_field_edges(value))
        aspects[urn, name] = value

    def _lineage(self):
        """Also of hidden jobs, whose edges a query can ask for."""
        return {
            urn: value
            for (urn, name), value in self.aspects.items()
            if name == "dataJobInputOutput" and urn.startswith(_OURS)
        }

    def edges(self):
        """A reader sees no edge to a dataset that has no aspect."""
        stored = {urn for urn, _ in self.aspects}
        return {edge for edge in self.stored_edges() if stored.issuperset(edge)}

    def stored_edges(self):
        return {
            (source["destinationUrn"], target["destinationUrn"])
            for urn, value in self._lineage().items()
            if not self.aspects[urn, "status"]["removed"]
            for source in value.get("inputDatasetEdges", ())
            for target in value.get("outputDatasetEdges", ())
        }

    def links(self):
        return {
            tuple(
                unquote(part) if at % 2 else part
                for at, part in enumerate(
                    (*_FIELD.fullmatch(up).groups(), *_FIELD.fullmatch(down).groups())
                )
            )
            for value in self._lineage().values()
            for _, down, _, up in _field_edges(value)
        }

    def lose_an_item(self):
        self.aspects[min(self._lineage()), "status"] = {"removed": True}

    def add_a_false_input(self):
        false = {"destinationUrn": "urn:li:dataset:(urn:li:dataPlatform:hive,false,PROD)"}
        self._lineage()[max(self._lineage())]["inputDatasetEdges"].append(false)


class PatchedGms(Gms):
    owns_its_items = False

    def settings(self, token):
        return super().settings(token) | {"mode": "datasets"}

    def _lineage(self):
        return {
            urn: value for (urn, name), value in self.aspects.items() if name == "upstreamLineage"
        }

    def stored_edges(self):
        return {
            (each["dataset"], urn)
            for urn, value in self._lineage().items()
            for each in value["upstreams"]
        }

    def lose_an_item(self):
        self.aspects[min(self._lineage()), "upstreamLineage"] = {"upstreams": []}
