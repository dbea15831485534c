"""A nightly job whose last run failed. Its events are dated back from now, to be current."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from streamproc.model.datasets import Dataset
from streamproc.model.records import FILE_PARTITION, Record

CUSTOMERS = Dataset("hive://metastore:9083", "crm.customers")

_NIGHTS = 14
_NIGHTS_WITH_EMAIL = 5
_ERROR = "java.net.ConnectException: Connection refused by crm-api"


def customer_syncs(now: datetime) -> Iterator[Record]:
    """The events of two weeks of runs, in which the table gains a column. `now` is in UTC."""
    # A run takes under an hour, so none ends in the future.
    last_night = (now - timedelta(hours=1)).replace(hour=0, minute=0, second=0, microsecond=0)
    events = (
        event
        for nights_ago in reversed(range(_NIGHTS))
        for event in _run(last_night - timedelta(days=nights_ago), nights_ago)
    )
    for line, event in enumerate(events, 1):
        value = json.dumps(event).encode()
        yield Record("customers.jsonl", FILE_PARTITION, line, None, None, value)


def _run(start: datetime, nights_ago: int) -> Iterator[dict[str, Any]]:
    # If the demo is run again tomorrow on the same state, tonight's success is another run.
    run = {"runId": f"sync-{start:%Y%m%d}-{2 if nights_ago else 1}"}
    table = {"namespace": CUSTOMERS.namespace, "name": CUSTOMERS.name}
    event = {
        "producer": "https://example.com/integration/spark",
        "job": {"namespace": "etl", "name": "sync_customers"},
        "run": run,
        "outputs": [table],
    }
    yield event | {"eventType": "START", "eventTime": start.isoformat()}
    if not nights_ago:
        error = {"errorMessage": {"message": _ERROR, "programmingLanguage": "JAVA"}}
        end = start + timedelta(seconds=40)
        yield event | {
            "eventType": "FAIL",
            "eventTime": end.isoformat(),
            "run": run | {"facets": error},
        }
        return
    output = table | {
        "facets": _facets(has_email=nights_ago <= _NIGHTS_WITH_EMAIL),
        "outputFacets": {"outputStatistics": {"rowCount": 48_200 - 130 * nights_ago}},
    }
    end = start + timedelta(seconds=240 + 37 * (nights_ago * 3 % 7))
    yield event | {"eventType": "COMPLETE", "eventTime": end.isoformat(), "outputs": [output]}


def _facets(has_email: bool) -> dict[str, Any]:
    types = {"id": "bigint", "country": "string", "tier": "string"}
    personal = ["id"]
    if has_email:
        types["email"] = "string"
        personal.append("email")
    return {
        "documentation": {"description": "One row for each customer, copied from the CRM nightly."},
        "ownership": {"owners": [{"name": "team:crm"}]},
        "schema": {"fields": [{"name": name, "type": kind} for name, kind in types.items()]},
        "tags": {"tags": [{"key": "pii", "value": "true", "field": name} for name in personal]},
    }
