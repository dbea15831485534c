"""Marquez, as far as events go. The comments name the parts of its source that they follow."""

import re
import uuid
from datetime import datetime
from urllib.parse import unquote

from msgspec import Struct

from tests.support.catalogs.standins import Reject, StandIn, require

SIDES = ("inputs", "outputs")


class Field(Struct, eq=False):
    name: str
    type: str | None
    description: str | None = None


class StoredDataset(Struct):
    description: str | None = None
    deleted: bool = False
    """By a DROP. The API still returns it."""
    hidden: bool = False
    """By a DELETE request. Only the runs that used it still name it."""
    rows: list[Field] = []
    """Every field that it has had."""
    fields: list[Field] = []
    """Those of its current version."""
    facets: dict = {}
    """Those of its current version."""


def _id(dataset):
    require(re.fullmatch(r"[A-Za-z0-9_.:/@+-]+", dataset["namespace"]), 400, "namespace")
    return dataset["namespace"], dataset["name"]


def _named(key):
    return {"namespace": key[0], "name": key[1]}


def _fields(dataset):
    return dataset.get("facets", {}).get("schema", {}).get("fields", ())


def _upsert_field(stored, field):
    """DatasetFieldDao.upsert: the key is the name and the type, and a null matches nothing."""
    row = Field(field["name"], field.get("type"))
    same = (r for r in stored.rows if r.type and (r.name, r.type) == (row.name, row.type))
    row = next(same, row)
    row.description = field.get("description")
    if row not in stored.rows:
        stored.rows.append(row)
    return row


def _job_of_node(node_id):
    """NodeId.parts"""
    parts = node_id.split(":")
    return tuple((parts if len(parts) == 3 else re.split(r":(?!//|\d)", node_id, maxsplit=2))[1:])


class Marquez(StandIn):
    sink_type = "openlineage"
    retracts_columns = False

    def __init__(self):
        super().__init__()
        self.events = []
        self.jobs = {}
        self.datasets = {}
        self.link_types = {}
        """The `transformationType` of each column link."""
        self._runs = {}

    def answer(self, request):
        if (request.method, request.path) == ("POST", "/api/v1/lineage"):
            return self.take(request.json)
        if (request.method, request.path) == ("GET", "/api/v1/lineage"):
            require(_job_of_node(request.query["nodeId"]) in self._shown(), 404, "no such job")
            return 200, {"graph": []}
        require(request.path.startswith("/api/v1/namespaces"), 404, "no such route")
        offset, limit = int(request.query.get("offset", 0)), int(request.query.get("limit", 100))
        match request.method, [unquote(part) for part in request.path.split("/")[4:]]:
            case "GET", []:
                return 200, {"namespaces": []}
            case method, [namespace, "datasets", name] if self._is_shown((namespace, name)):
                stored = self.datasets[namespace, name]
                stored.hidden = method == "DELETE"
                fields = [
                    {"name": f.name, "type": f.type, "tags": [], "description": f.description}
                    for f in stored.fields
                ]
                return 200, {
                    "name": name,
                    "description": stored.description,
                    "deleted": stored.deleted,
                    "fields": fields,
                    "facets": stored.facets,
                }
            case "GET", [namespace, "jobs"] if any(namespace == job[0] for job in self.jobs):
                jobs = [self._job_as_json(key) for key in self._shown() if key[0] == namespace]
                return 200, {"jobs": jobs[offset:][:limit]}
            case method, [namespace, "jobs", name] if job := self._shown().get((namespace, name)):
                job["hidden"] = method == "DELETE"
                return 200, self._job_as_json((namespace, name))
            case "GET", [namespace, "jobs", name, "runs"] if (namespace, name) in self._shown():
                runs = [
                    {
                        f"{side[:-1]}DatasetVersions": [
                            {"datasetVersionId": _named(key)} for key in run[side]
                        ]
                        for side in SIDES
                    }
                    for run in self._runs.values()
                    if run["job"] == (namespace, name)
                ]
                return 200, {"runs": runs[offset:][:limit]}
        raise Reject(404)

    def _take_dataset(self, event):
        """OpenLineageDao.updateMarquezModel: an output with no run, so no column is linked."""
        require({"eventTime", "dataset", "producer"} <= event.keys(), 422, "not an event")
        self._upsert_dataset(event["dataset"], is_new_version=True)
        return 201, None

    def take(self, event):
        if event.get("schemaURL", "").endswith("/DatasetEvent"):
            return self._take_dataset(event)
        require({"eventTime", "run", "job", "producer"} <= event.keys(), 422, "not an event")
        require(event["schemaURL"].endswith("/RunEvent"), 400, "only a run has column lineage")
        require(datetime.fromisoformat(event["eventTime"]).tzinfo, 400, "no zone")
        job_type = event["job"].get("facets", {}).get("jobType", {})
        require(job_type.get("processingType") != "STREAMING", 400, "it could never go back")
        names = [field["name"] for side in SIDES for each in event[side] for field in _fields(each)]
        require(all(len(name) <= 255 for name in names), 500, "value too long")
        sides = {side: {*map(_id, event[side])} for side in SIDES}
        run = self._runs.setdefault(
            uuid.UUID(event["run"]["runId"]),
            {"job": _id(event["job"]), "inputs": set(), "outputs": set()},
        )
        for side in SIDES:
            run[side] |= sides[side]
        if event["eventType"] in ("COMPLETE", "FAIL", "ABORT"):
            self.jobs[run["job"]] = {"hidden": False} | {side: set(run[side]) for side in SIDES}
        for dataset in event["inputs"]:
            self._upsert_dataset(dataset, is_new_version=False)
        known = {(key, field.name) for key in run["inputs"] for field in self.datasets[key].fields}
        for output in event["outputs"]:
            self._upsert_dataset(output, is_new_version=True)
            self._link_columns(output, known)
        self.events.append(event)
        return 201, None

    def _upsert_dataset(self, dataset, is_new_version):
        """OpenLineageDao.upsertLineageDataset and DatasetDao.upsert"""
        facets = dataset.get("facets", {})
        stored = self.datasets.setdefault(_id(dataset), StoredDataset())
        stored.description = facets.get("documentation", {}).get("description")
        change = facets.get("lifecycleStateChange", {}).get("lifecycleStateChange")
        stored.deleted, stored.hidden = change == "DROP", False
        if is_new_version:
            stored.fields, stored.facets = [], {}
        stored.facets |= facets
        for field in _fields(dataset):
            if (row := _upsert_field(stored, field)) not in stored.fields:
                stored.fields.append(row)

    def _link_columns(self, output, known):
        """OpenLineageDao.upsertColumnLineage, which reads no `transformations` or `dataset`."""
        columns = {field["name"] for field in _fields(output)}
        for column, lineage in output["facets"].get("columnLineage", {}).get("fields", {}).items():
            for source in lineage["inputFields"]:
                if column in columns and (_id(source), source["field"]) in known:
                    link = " ".join(_id(source)), source["field"], " ".join(_id(output)), column
                    self.link_types[link] = lineage.get("transformationType")

    def _is_shown(self, key):
        return key in self.datasets and not self.datasets[key].hidden

    def _shown(self):
        return {key: job for key, job in sorted(self.jobs.items()) if not job["hidden"]}

    def _job_as_json(self, key):
        """JobVersionDao.findCurrentInputOutputDatasetsFor leaves out hidden datasets."""
        return {"name": key[1]} | {
            side: [_named(each) for each in self.jobs[key][side] if self._is_shown(each)]
            for side in SIDES
        }

    def edges(self):
        return {
            (" ".join(source), " ".join(target))
            for (namespace, _), job in self._shown().items()
            if namespace.startswith("streamproc")
            for source in job["inputs"]
            for target in job["outputs"]
        }

    def links(self):
        return set(self.link_types)

    def lose_an_item(self):
        del self.jobs[min(self._shown())]

    def add_a_false_input(self):
        self.datasets["hive://x", "false"] = StoredDataset()
        self.jobs[max(self._shown())]["inputs"].add(("hive://x", "false"))
