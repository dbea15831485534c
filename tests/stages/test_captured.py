"""What real Hive, Spark and Flink emitted gives the graph that their scripts imply."""

import random

import pytest
from msgspec.structs import replace

from streamproc.config.rules import Naming
from streamproc.config.settings import Config, Hive, Limits
from streamproc.files import read_paths
from streamproc.model.datasets import Dataset
from streamproc.model.records import Record
from streamproc.stages.graph.claim_reader import is_dropped
from tests.support.driver import shuffled_pipeline
from tests.support.events import METASTORE
from tests.support.paths import CAPTURED

# Hive names no cluster, and Spark names only the first broker that it was given.
CONFIG = Config(
    hive=Hive(namespace=METASTORE),
    naming=Naming(aliases={"kafka://kafka-2:9092": "kafka://kafka-1:9092"}),
)

# Hive names no temporary table as a source, so mart.tmp_spend does not lead to mart.top_customers.
# It expands views, and reports no rename, drop or exported directory.
HIVE = """
    shop.raw_orders shop.orders
    shop.orders mart.revenue
    shop.customers mart.revenue
    shop.orders mart.paid_orders
    shop.orders mart.big_orders
    shop.orders mart.paid_ids
    shop.orders mart.void_ids
    shop.orders mart.tmp_spend
    shop.customers mart.top_customers
    shop.raw_orders mart.order_tags
    shop.orders mart.order_count
    shop.raw_orders mart.paid_ids
"""
# The folder has Hive's script too, whose text gives what Hive leaves out.
SCRIPT = """
    mart.paid_orders mart.big_orders
    shop.orders mart.top_customers
    shop.orders mart.cancelled_ids
    mart.revenue /data/export/revenue.v1
"""
# The write from shop.customers to mart.paid_ids failed, and the file stream names no output.
SPARK = """
    shop.orders mart.customer_spend
    shop.customers mart.customer_spend
    shop.orders mart.paid_copy
    shop.raw_orders shop.orders
    mart.revenue /data/export/revenue
    shop.orders mart.first_day
    /data/export/revenue /data/export/first_day_csv
    mart.first_day mart.opening_day
    shop.clicks_clean shop.clicks_rejected
"""
FLINK = """
    shop.clicks shop.clicks_clean
    shop.clicks shop.clicks_rejected
"""


@pytest.fixture(scope="module")
def events():
    return [item for item in read_paths([str(CAPTURED)], Limits()) if isinstance(item, Record)]


@pytest.mark.parametrize("seed", range(8))
def test_in_any_order_each_table_is_one_node(events, seed):
    rng, pipeline = (
        random.Random(seed),
        shuffled_pipeline(seed, CONFIG),
    )
    pipeline.now_ms = 1_800_000_000_000
    for event in rng.sample(events, len(events)):
        pipeline.enqueue(replace(event, topic="lineage", partition=rng.randrange(3)))
    pipeline.drain()

    assert not pipeline.dead_letters
    lines = (HIVE + SCRIPT + SPARK + FLINK).splitlines()
    assert pipeline.pairs() == {tuple(line.split()) for line in lines if line.strip()}
    nodes = {Dataset(**edge[end]) for edge in pipeline.edges() for end in ("source", "target")}
    assert len(nodes) == len({node.name for node in nodes})
    assert [n.name for n in nodes if is_dropped(pipeline.graph.state, n)] == ["mart.paid_copy"]
