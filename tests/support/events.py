"""Small events in the producers' real shapes.

`run_event`, `dataset` and `hive_record` describe lineage in a few words, for tests of what comes
after parsing. The others give facets, vertices and edges, for tests of the formats.
"""

from datetime import UTC, datetime

METASTORE = "hive://metastore:9083"

LAKE = "s3://lake"

START_S = 1_789_900_000


def dataset(name, *, symlink=None, columns=None, lifecycle=None, namespace=None):
    """A table, or a path if the name has a slash. `columns` maps a column to (name, column)s."""
    facets = {}
    if symlink:
        tables = [symlink] if isinstance(symlink, str | dict) else symlink
        facets["symlinks"] = {"identifiers": [{**_named(t), "type": "TABLE"} for t in tables]}
    if columns:
        fields = {
            column: {"inputFields": [{**_named(source), "field": f} for source, f in inputs]}
            for column, inputs in columns.items()
        }
        facets["columnLineage"] = {"fields": fields}
    if lifecycle:
        facets["lifecycleStateChange"] = {"lifecycleStateChange": lifecycle}
    return {"namespace": namespace or _named(name)["namespace"], "name": name, "facets": facets}


def _named(name):
    if isinstance(name, dict):
        return {"namespace": name["namespace"], "name": name["name"]}
    if name.startswith("/"):
        return {"namespace": "dbfs", "name": name}
    return {"namespace": LAKE if "/" in name else METASTORE, "name": name}


def run_event(
    inputs=(),
    outputs=(),
    *,
    job="etl",
    run="r1",
    at=0,
    state="COMPLETE",
    streaming=False,
    mounts=None,
):
    """`at` counts seconds from a fixed moment. With `run=None` it is a JobEvent."""
    job_type = {"processingType": "STREAMING" if streaming else "BATCH", "integration": "SPARK"}
    event = {
        "eventTime": datetime.fromtimestamp(START_S + at, UTC).isoformat(),
        "producer": "https://example.com/spark",
        "job": {"namespace": "jobs", "name": job, "facets": {"jobType": job_type}},
        "inputs": [dataset(d) if isinstance(d, str) else d for d in inputs],
        "outputs": [dataset(d) if isinstance(d, str) else d for d in outputs],
    }
    if run is not None:
        event |= {"eventType": state, "run": {"runId": run}}
    if mounts:
        points = [{"mountPoint": point, "source": source} for point, source in mounts.items()]
        properties = {"environment-properties": {"mountPoints": points}}
        event["run"]["facets"] = {"environment-properties": properties}
    return event


def hive_record(query, links, *, at=0):
    """`links` is pairs of (db.table.column, db.table.column)."""
    ids = {name: n for n, name in enumerate(dict.fromkeys(c for pair in links for c in pair))}
    return {
        "version": "1.0",
        "engine": "tez",
        "database": "default",
        "user": "etl",
        "timestamp": START_S + at,
        "duration": 0,
        "queryText": query,
        "edges": [
            {"sources": [ids[source]], "targets": [ids[target]], "edgeType": "PROJECTION"}
            for source, target in links
        ],
        "vertices": [{"id": n, "vertexType": "COLUMN", "vertexId": c} for c, n in ids.items()],
    }


def hive_graph(query, *edges, **fields):
    """An edge is "a b -> c" for a projection, or "a b ?> c" for a predicate. "*t" is a table."""
    ids = {}

    def numbered(names):
        return [ids.setdefault(name, len(ids)) for name in names.split()]

    listed = []
    for edge in edges:
        arrow, kind = ("?>", "PREDICATE") if "?>" in edge else ("->", "PROJECTION")
        sources, targets = map(numbered, edge.split(arrow))
        listed.append({"sources": sources, "targets": targets, "edgeType": kind})
    vertices = [
        {
            "id": id,
            "vertexType": "TABLE" if name[0] == "*" else "COLUMN",
            "vertexId": name.lstrip("*"),
        }
        for name, id in ids.items()
    ]
    record = {"version": "1.0", "engine": "tez", "database": "db", "timestamp": 100, "duration": 5}
    return record | {"queryText": query, "edges": listed, "vertices": vertices} | fields


def impala_graph(query, *edges, tables, **fields):
    """`tables` gives the vertices that have metadata."""
    record = hive_graph(query, *edges, queryId="a1:b2", endTime=107, **fields)
    for vertex in record["vertices"]:
        if table := tables.get(vertex["vertexId"]):
            vertex["metadata"] = {"tableName": table, "tableCreateTime": -1}
    return {
        k: v for k, v in record.items() if k not in ("version", "engine", "database", "duration")
    }


def raw_dataset(name, namespace="pg://db", **facets):
    """An OpenLineage dataset with exactly these facets."""
    return {"namespace": namespace, "name": name, "facets": facets}


def input_field(name, field, *types, namespace="pg://db"):
    """A source column in a lineage facet, with a transformation of each of these types."""
    steps = [{"type": kind} for kind in types]
    return {"namespace": namespace, "name": name, "field": field, "transformations": steps}


def raw_run_event(inputs=(), outputs=(), *, job_facets=None, run_facets=None, **fields):
    """A COMPLETE event with exactly these facets. `fields` replace its top-level keys."""
    return {
        "eventType": "COMPLETE",
        "eventTime": "1970-01-01T00:01:40Z",
        "run": {"runId": "run-1", "facets": run_facets},
        "job": {"namespace": "etl", "name": "daily", "facets": job_facets},
        "inputs": list(inputs),
        "outputs": list(outputs),
    } | fields


def endpoint(name, namespace="a:9092", connector="kafka", **properties):
    return {"connector": connector, "namespace": namespace, "name": name, "properties": properties}


def flink(**fields):
    event = {"engineType": "flink", "jobId": "7f", "jobName": "clean", "timestamp": 1500}
    return event | {"sources": [endpoint("raw")], "sinks": [endpoint("tidy")]} | fields
