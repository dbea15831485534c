"""Hive, Spark, Airflow and Flink events, of about the sizes that real ones have."""

import random
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgspec.json import encode

Json = dict[str, Any]

START_S = 1_767_225_600
COLUMNS = [f"column_{number}" for number in range(13)]
_METASTORE = "hive://metastore:9083"
_FACET = {
    "_producer": "https://github.com/OpenLineage/OpenLineage/tree/1.53.0/integration/spark",
    "_schemaURL": "https://openlineage.io/spec/facets/1-2-0/SchemaDatasetFacet.json",
}


class Job(NamedTuple):
    name: str
    sources: list[str]
    target: str
    columns: list[str]


class Workload:
    """A repeatable stream of runs, of which about `rerun_share` repeat an earlier job.

    Each job makes one edge. A rerun has a new run id, time, row count and literal.
    """

    def __init__(self, rerun_share: float) -> None:
        self.jobs = 0
        self._rerun_share = rerun_share
        self._rng = random.Random(1)
        self.time_s = START_S

    def run(self, *, new: bool = False) -> tuple[Job, list[bytes]]:
        """The next run, and its events."""
        if new or not self.jobs or self._rng.random() >= self._rerun_share:
            number = self.jobs
            self.jobs += 1
        else:
            number = self._rng.randrange(self.jobs)
        self.time_s += 2
        tables = [f"db.table_{number // 3}"], f"db.table_{number + 1}"
        job = Job(f"job_{number}", *tables, COLUMNS[: 3 + number % 11])
        engine = (hive, _spark, hive, _airflow, hive, _spark, hive, _flink)[number % 8]
        return job, [encode(event) for event in engine(self._rng, job, self.time_s)]

    def events(self, count: int) -> Iterator[tuple[Job, bytes]]:
        """The next events, with their jobs: at least `count`, since no run is cut short."""
        while count > 0:
            job, events = self.run()
            count -= len(events)
            yield from ((job, event) for event in events)


def hive(rng: random.Random, job: Job, time_s: int) -> list[Json]:
    tables, width = (job.target, *job.sources), len(job.columns)
    names = [f"{table}.{column}" for table in tables for column in job.columns]
    selects = (f"SELECT {', '.join(job.columns)} FROM {source}" for source in job.sources)
    query = f"INSERT OVERWRITE TABLE {job.target} {' UNION ALL '.join(selects)}"
    edges = [
        {
            "sources": [*range(n + width, len(names), width)],
            "targets": [n],
            "edgeType": "PROJECTION",
        }
        for n in range(width)
    ]
    vertices = [{"id": n, "vertexType": "COLUMN", "vertexId": v} for n, v in enumerate(names)]
    record = {"version": "1.0", "user": "etl", "timestamp": time_s, "duration": rng.randrange(1000)}
    record |= {"engine": "tez", "database": "db", "hash": rng.randbytes(16).hex()}
    query += f" WHERE batch = '{rng.random()}'"
    return [record | {"queryText": query, "edges": edges, "vertices": vertices}]


def _spark(rng: random.Random, job: Job, time_s: int) -> list[Json]:
    def stored(table: str, **facets: Json) -> Json:
        fields = [{"name": column, "type": "string"} for column in job.columns]
        link = {"namespace": _METASTORE, "name": table, "type": "TABLE"}
        facets |= {
            "schema": _FACET | {"fields": fields},
            "symlinks": _FACET | {"identifiers": [link]},
        }
        return {"namespace": "s3://lake", "name": f"warehouse/{table}/data", "facets": facets}

    (source,), target = job.sources, job.target
    how = [{"type": "DIRECT", "subtype": "IDENTITY", "description": "", "masking": False}]
    read = {"namespace": "s3://lake", "name": f"warehouse/{source}/data", "transformations": how}
    lineage = {column: {"inputFields": [read | {"field": column}]} for column in job.columns}
    output = stored(target, columnLineage=_FACET | {"fields": lineage})
    output["outputFacets"] = {"outputStatistics": _FACET | {"rowCount": rng.randrange(10**9)}}
    return _run(rng, "SPARK", job, stored(source), output, time_s, {})


def _airflow(rng: random.Random, job: Job, time_s: int) -> list[Json]:
    task = {f"setting_{number}": f"value {rng.random()}" for number in range(80)}
    ends = ({"namespace": _METASTORE, "name": table} for table in (*job.sources, job.target))
    return _run(
        rng, "AIRFLOW", job, next(ends), next(ends), time_s, {"airflow": _FACET | {"task": task}}
    )


def _run(
    rng: random.Random, engine: str, job: Job, source: Json, target: Json, time_s: int, facets: Json
) -> list[Json]:
    kind = _FACET | {"processingType": "BATCH", "integration": engine}
    shared = {
        "producer": _FACET["_producer"],
        "run": {"runId": str(uuid.UUID(int=rng.getrandbits(128))), "facets": facets},
        "job": {"namespace": "etl", "name": job.name, "facets": {"jobType": kind}},
        "inputs": [source],
        "outputs": [target],
    }
    times = (datetime.fromtimestamp(time_s + step, UTC).isoformat() for step in range(2))
    return [
        {"eventType": state, "eventTime": next(times), **shared} for state in ("START", "COMPLETE")
    ]


def _flink(rng: random.Random, job: Job, time_s: int) -> list[Json]:
    ends = [
        [{"connector": "kafka", "namespace": "kafka:9092", "name": t}]
        for t in (*job.sources, job.target)
    ]
    run = {"jobId": rng.randbytes(16).hex(), "jobName": job.name, "timestamp": time_s * 1000}
    return [{"engineType": "flink", **run, "sources": ends[0], "sinks": ends[1]}]
