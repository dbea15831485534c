"""Statements as Hive and Spark report them. Times are epoch seconds."""

import json

from tests.support.events import METASTORE, START_S, dataset, run_event

DAY_S = 86_400
HIVE_SETTINGS = f'[hive]\nnamespace = "{METASTORE}"\n'


def hive(sql, values=None, filters=(), *, user="etl", time_s=None):
    """`values` maps each column of the result to its sources. A source with one dot is a table."""
    values = values or {}
    names = dict.fromkeys([*values, *(s for each in values.values() for s in each), *filters])
    ids = {name: n for n, name in enumerate(names)}
    flows = [(sources, [result], "PROJECTION") for result, sources in values.items()]
    flows += [(filters, values, "PREDICATE")] if filters else []
    record = {
        "version": "1.0",
        "engine": "tez",
        "database": "default",
        "user": user,
        "queryText": sql,
        "edges": [
            {"sources": [ids[s] for s in sources], "targets": [ids[t] for t in to], "edgeType": how}
            for sources, to, how in flows
        ],
        "vertices": [
            {"id": n, "vertexType": "TABLE" if name.count(".") == 1 else "COLUMN", "vertexId": name}
            for name, n in ids.items()
        ],
    }
    return record if time_s is None else record | {"timestamp": time_s, "duration": 0}


def select(user, *columns, time_s):
    """A Hive query for columns, each given as db.table.column."""
    values = {f"_c{n}": [column] for n, column in enumerate(columns)}
    return hive("SELECT ...", values, user=user, time_s=time_s)


def spark(job, inputs, outputs=(), *, time_s, **options):
    return run_event(inputs, outputs, job=job, run=f"run-{time_s}", at=time_s - START_S, **options)


def table(name, values=None, filters=(), *, schema=(), **options):
    """`values` maps a column to (table, column)s, and `filters` lists more of those."""
    made = dataset(name, columns=values, **options)
    for source, column in filters:
        field = {"namespace": dataset(source)["namespace"], "name": source, "field": column}
        field["transformations"] = [{"type": "INDIRECT", "subtype": "FILTER"}]
        lineage = made["facets"].setdefault("columnLineage", {"fields": {}})
        lineage.setdefault("dataset", []).append(field)
    if schema:
        made["facets"]["schema"] = {"fields": [{"name": c, "type": "string"} for c in schema]}
    return made


def as_lines(events):
    return "".join(f"{json.dumps(event)}\n" for event in events)
