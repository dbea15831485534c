"""Edges, and their changes in the public JSON shape."""

from functools import reduce
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.datasets import Dataset, Job, Link
from streamproc.model.digests import digest_of
from streamproc.model.records import MAX_MESSAGE_BYTES

MAX_JOBS_IN_CHANGE = 100

NO_JOBS_DIGEST = bytes(16)

Op = Literal["add", "update", "remove"]

_encode = msgspec.json.Encoder().encode


class Edge(Struct, frozen=True, array_like=True, omit_defaults=True):
    """The union of the live claims between two datasets."""

    source: Dataset
    target: Dataset
    version: int
    """It goes up by one with each change, also across a removal."""
    columns: tuple[Link, ...] = ()
    jobs: tuple[Job, ...] = ()
    more_jobs: int = 0
    """How many `jobs` leaves out. An edge change lists only the first 100, and a query all."""
    jobs_digest: bytes = b""
    """Of all the jobs, if some are left out."""

    def cut(self) -> "Edge":
        """The edge with only its first `MAX_JOBS_IN_CHANGE` jobs."""
        if len(self.jobs) <= MAX_JOBS_IN_CHANGE:
            return self
        return replace(
            self,
            jobs=self.jobs[:MAX_JOBS_IN_CHANGE],
            more_jobs=len(self.jobs) - MAX_JOBS_IN_CHANGE,
            jobs_digest=reduce(toggle_job, self.jobs, NO_JOBS_DIGEST),
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "version": self.version,
            "source": dataset_as_json(self.source),
            "target": dataset_as_json(self.target),
            "columns": [link_as_json(link) for link in self.columns],
            "jobs": [job_as_json(job) for job in self.jobs],
        }


class EdgeChange(Struct, frozen=True):
    """What the graph stage emits: an edge that was added, updated or removed, as it now is."""

    op: Op
    edge: Edge

    def key(self) -> bytes:
        """The Kafka key, which is the same for every change of one edge."""
        source = self.edge.source
        target = self.edge.target
        return _encode([target.namespace, target.name, source.namespace, source.name])

    def value(self) -> bytes:
        """The change as JSON, cut so that it fits in one Kafka message beside its key."""
        edge = self.edge.cut()
        change = {"op": self.op, **edge.as_json()}
        room = MAX_MESSAGE_BYTES - len(self.key())
        if not edge.more_jobs:
            whole = _encode(change)
            if len(whole) <= room:
                return whole

        # Empty both lists, then refill them as far as they fit, the jobs first. The digest covers
        # what is cut off, so that two different changes never look the same.
        lists = {"jobs": change["jobs"], "columns": change["columns"]}
        digest = digest_of((edge.columns, edge.jobs_digest or edge.jobs)).hex()
        change.update(columns=[], jobs=[], truncated=["columns", "jobs"], digest=digest)
        for name, items in lists.items():
            change[name] = _fitting(items, room - len(_encode(change)))
        lengths = {"columns": len(edge.columns), "jobs": len(edge.jobs) + edge.more_jobs}
        change["truncated"] = [name for name in lengths if len(change[name]) < lengths[name]]
        return _encode(change)


def toggle_job(jobs_digest: bytes, job: Job) -> bytes:
    """The digest of a set of jobs, after one is added or removed."""
    return (int.from_bytes(jobs_digest) ^ int.from_bytes(digest_of(job))).to_bytes(16)


def _fitting(items: list[Any], room: int) -> list[Any]:
    """As many of the first items as fit in that many bytes of a JSON array."""
    for count, item in enumerate(items):
        room -= len(_encode(item)) + len(",")
        if room < 0:
            return items[:count]
    return items


def dataset_as_json(dataset: Dataset) -> dict[str, Any]:
    return {"namespace": dataset.namespace, "name": dataset.name}


def job_as_json(job: Job) -> dict[str, Any]:
    return {"namespace": job.namespace, "name": job.name, "engine": job.engine}


def link_as_json(link: Link) -> dict[str, Any]:
    shape: dict[str, Any] = {
        "source": link.source,
        "target": link.target or None,
        "kind": link.kind,
    }
    if link.masking:
        shape["masking"] = True
    return shape
