"""OpenLineage events for the fleet to work on."""

import json
import random
import uuid
from datetime import UTC, datetime, timedelta

NAMESPACE = "hive://metastore:9083"


def event(job, sources, target, columns=("id",), second=0):
    fields = {
        column: {"inputFields": [{"namespace": NAMESPACE, "name": sources[0], "field": column}]}
        for column in columns
    }
    facets = {"columnLineage": {"fields": fields}}
    return json.dumps(
        {
            "eventType": "COMPLETE",
            "eventTime": (datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=second)).isoformat(),
            "producer": "https://example.com/tests",
            "run": {"runId": str(uuid.uuid5(uuid.NAMESPACE_URL, f"{job}/{second}"))},
            "job": {"namespace": "etl", "name": job},
            "inputs": [{"namespace": NAMESPACE, "name": name} for name in sources],
            "outputs": [{"namespace": NAMESPACE, "name": target, "facets": facets}],
        }
    ).encode()


def edge_event(word):
    return event(word, [f"raw.{word}"], f"mart.{word}")


def reruns(count):
    """Jobs that keep changing their sources and columns, so that edges come, change and go.

    There are enough jobs for the loss of any stretch of events to show in the final graph.
    """
    rng = random.Random(count)
    events = []
    for second in range(count):
        job = rng.randrange(count // 4)
        sources = [f"raw.t{n}" for n in rng.sample(range(4), 2)]
        columns = rng.sample(["a", "b", "c"], 2)
        events.append(event(f"job{job}", sources, f"mart.t{job // 2}", columns, second))
    return events


def position(partition, offset):
    return [("sp-upstream-partition", b"%d" % partition), ("sp-upstream-offset", b"%d" % offset)]
