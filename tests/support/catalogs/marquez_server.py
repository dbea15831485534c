"""Marquez, as far as run events go."""

import re
import uuid
from datetime import datetime
from urllib.parse import unquote

from tests.support.catalogs.standins import Reject, StandIn, require


def _id(dataset):
    require(re.fullmatch(r"[A-Za-z0-9_.:/@+-]+", dataset["namespace"]), 400, "namespace")
    return dataset["namespace"], dataset["name"]


def _fields(dataset):
    return {
        field["name"] for field in dataset.get("facets", {}).get("schema", {}).get("fields", ())
    }


def _as_json(name, job):
    sides = {
        side: [{"namespace": a, "name": b} for a, b in job[side]] for side in ("inputs", "outputs")
    }
    return {"name": name, **sides}


class Marquez(StandIn):
    sink_type = "openlineage"
    retracts_columns = False

    def __init__(self):
        super().__init__()
        self.events = []
        self.jobs = {}
        self._runs = {}
        self._datasets = set()
        self._links = set()

    def answer(self, request):
        if (request.method, request.path) == ("POST", "/api/v1/lineage"):
            return self.take(request.json)
        require(request.path.startswith("/api/v1/namespaces"), 404, "no such route")
        match request.method, [unquote(part) for part in request.path.split("/")[4:]]:
            case "GET", []:
                return 200, {"namespaces": []}
            case "GET", [namespace, "datasets", name] if (namespace, name) in self._datasets:
                return 200, {"name": name}
            case "GET", [namespace, "jobs"] if any(namespace == job[0] for job in self.jobs):
                jobs = [
                    _as_json(name, job)
                    for (each, name), job in self._shown().items()
                    if each == namespace
                ]
                return 200, {
                    "jobs": jobs[int(request.query["offset"]) :][: int(request.query["limit"])]
                }
            case method, [namespace, "jobs", name] if job := self._shown().get((namespace, name)):
                job["hidden"] = method == "DELETE"
                return 200, _as_json(name, job)
        raise Reject(404)

    def take(self, event):
        require({"eventTime", "run", "job", "producer"} <= event.keys(), 422, "not an event")
        require(event["schemaURL"].endswith("/RunEvent"), 400, "only a run has column lineage")
        require(datetime.fromisoformat(event["eventTime"]).tzinfo, 400, "no zone")
        job_type = event["job"].get("facets", {}).get("jobType", {})
        require(job_type.get("processingType") != "STREAMING", 400, "it could never go back")
        sides = {side: {*map(_id, event[side])} for side in ("inputs", "outputs")}
        run = self._runs.setdefault(
            uuid.UUID(event["run"]["runId"]), {"inputs": set(), "outputs": set()}
        )
        for side, datasets in sides.items():
            run[side] |= datasets
            self._datasets |= datasets
        if event["eventType"] in ("COMPLETE", "FAIL", "ABORT"):
            job = self.jobs.setdefault(_id(event["job"]), {"hidden": False})
            job.update({side: set(run[side]) for side in run})
        known = {(_id(dataset), field) for dataset in event["inputs"] for field in _fields(dataset)}
        for output in event["outputs"]:
            for column, lineage in (
                output["facets"].get("columnLineage", {}).get("fields", {}).items()
            ):
                for source in lineage["inputFields"]:
                    if column in _fields(output) and (_id(source), source["field"]) in known:
                        self._links.add(
                            (" ".join(_id(source)), source["field"], " ".join(_id(output)), column)
                        )
        self.events.append(event)
        return 201, None

    def _shown(self):
        return {key: job for key, job in sorted(self.jobs.items()) if not job["hidden"]}

    def edges(self):
        return {
            (" ".join(source), " ".join(target))
            for (namespace, _), job in self._shown().items()
            if namespace.startswith("streamproc")
            for source in job["inputs"]
            for target in job["outputs"]
        }

    def links(self):
        return self._links

    def lose_an_item(self):
        del self.jobs[min(self._shown())]

    def add_a_false_input(self):
        self.jobs[max(self._shown())]["inputs"].add(("hive://x", "false"))
