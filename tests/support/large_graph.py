"""A warehouse of 5,000 tables, with the shapes that do not fit on a page.

To look at it, run `python -m tests.support.large_graph FOLDER`, and then
`streamproc serve --state FOLDER/state`.
"""

import sys
from itertools import pairwise
from pathlib import Path

from tests.support.events import dataset, run_event
from tests.support.lineage_page import load_events

TABLES = 5000
HUB = "wh.core.customers"
CONSUMERS = [f"wh.mart.consumer_{n:03}" for n in range(500)]
CONSUMER_COLUMNS = ["customer_id", "customer_key", "customer_ref"]
LAYERS = [f"wh.wide.layer_{n}" for n in range(6)]
LAYER_COLUMNS = [f"c{n:03}" for n in range(300)]
HASHED = "wh.wide.hashed"
CHAIN = [f"wh.chain.step_{n:02}" for n in range(31)]
ORDERS = "wh.core.orders"
REPORTS = [f"wh.bi.orders_report_{n:03}" for n in range(486)]
REGIONAL = [
    f"wh.{region}.finance_reporting.daily_revenue_by_product" for region in ("emea", "apac")
]
WORLDWIDE = "wh.world.revenue"


def written(target, sources, columns=None):
    return run_event(sources, [dataset(target, columns=columns)], job=target, run=target)


def hub():
    """`id` feeds three columns of every consumer, `email` one of the first, and `note` nothing."""
    raw = "wh.raw.customers"
    yield written(HUB, [raw], {name: [(raw, name)] for name in ("id", "email", "note")})
    for name in CONSUMERS:
        columns = {column: [(HUB, "id")] for column in CONSUMER_COLUMNS}
        if name == CONSUMERS[0]:
            columns["contact"] = [(HUB, "email")]
        yield written(name, [HUB], columns)


def layers():
    """Each layer copies the one before, and `row_hash` is made of all columns of the last."""
    for source, target in pairwise(LAYERS):
        yield written(target, [source], {name: [(source, name)] for name in LAYER_COLUMNS})
    last = LAYERS[-1]
    yield written(HASHED, [last], {"row_hash": [(last, name) for name in LAYER_COLUMNS]})


def chain():
    """Thirty edges, along which `value` is copied."""
    for source, target in pairwise(CHAIN):
        yield written(target, [source], {"value": [(source, "value")]})


def similar_names():
    yield written(ORDERS, ["wh.raw.sales"], {"amount": [("wh.raw.sales", "cents")]})
    yield from (written(name, [ORDERS]) for name in REPORTS)
    yield written(WORLDWIDE, REGIONAL)


def events():
    shapes = [*hub(), *layers(), *chain(), *similar_names()]
    named = {each["name"] for event in shapes for each in event["inputs"] + event["outputs"]}
    others = [f"wh.misc.table_{n:04}" for n in range(TABLES - len(named))]
    groups = [others[start : start + 10] for start in range(0, len(others), 10)]
    return shapes + [written(target, sources) for target, *sources in groups]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    load_events(folder, events())
