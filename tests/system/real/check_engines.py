"""Real Hive and Spark report to streamproc. scripts/producers runs this; plain pytest does not."""

import asyncio
import socket

import pytest

from tests.support.deployment import Deployment
from tests.support.serving import serving
from tests.system.real.engines import running_warehouse
from tests.system.real.settings import WEB, expect_graph, reading_kafka, shipped

HIVE_SQL = [
    "CREATE TABLE orders STORED AS PARQUET AS SELECT 7 AS buyer, 950 AS cents, 'paid' AS status",
    "CREATE TABLE buyers STORED AS PARQUET AS SELECT 7 AS id, 'NZ' AS country",
    # Hive reports this name as it is typed, and Spark in lower case.
    """CREATE TABLE Sales STORED AS PARQUET AS SELECT b.country, o.cents
       FROM orders o JOIN buyers b ON o.buyer = b.id WHERE o.status = 'paid'""",
    "CREATE VIEW large_sales AS SELECT country FROM sales WHERE cents > 500",
    "SELECT * FROM sales",
]
HIVE_EDGES = {
    ("orders", "sales"): {
        ("cents", "cents", "direct"),
        ("buyer", None, "indirect"),
        ("status", None, "indirect"),
    },
    ("buyers", "sales"): {("country", "country", "direct"), ("id", None, "indirect")},
    ("sales", "large_sales"): {("country", "country", "direct"), ("cents", None, "indirect")},
}
KAFKA_WAIT_SECONDS = 60
"""How long Kafka's producer blocks its caller when there is no broker."""


@pytest.fixture(scope="module")
def warehouse(broker, tmp_path_factory):
    """Hive has run in it, and its records are in the topic `lineage`."""
    folder = tmp_path_factory.mktemp("warehouse")
    asyncio.run(Deployment(broker.address, folder).create("lineage"))
    with running_warehouse(folder) as warehouse:
        warehouse.hive(tmp_path_factory.mktemp("hive"), broker.address, HIVE_SQL)
        yield warehouse


@pytest.fixture
def server(broker, warehouse, tmp_path):
    hive = f'[hive]\nnamespace = "{warehouse.namespace}"\n'
    with serving(tmp_path, WEB + hive + reading_kafka(broker.address)) as server:
        yield server


@pytest.fixture(scope="module")
def in_topic():
    """The edges that have been sent to Kafka so far, which each new server reads."""
    return dict(HIVE_EDGES)


def expect_tables(server, warehouse, edges):
    prefix = f"{warehouse.namespace}/default."
    expect_graph(server, {(prefix + a, prefix + b): links for (a, b), links in edges.items()})


def test_hive_reports_through_kafka(server, warehouse, in_topic):
    expect_tables(server, warehouse, in_topic)


@pytest.mark.parametrize("transport", ["http", "kafka"])
def test_spark_continues_from_the_same_node(
    server, warehouse, broker, in_topic, tmp_path, transport
):
    revenue, best = f"revenue_{transport}", f"best_{transport}"
    statements = [
        f"""CREATE TABLE {revenue} USING parquet AS
            SELECT country, sum(cents) AS total FROM sales GROUP BY country""",
        f"""CREATE TABLE {best} USING parquet AS
            SELECT upper(country) AS code FROM {revenue} WHERE total > 100""",
    ]
    edges = {
        ("sales", revenue): {
            ("country", "country", "direct"),
            ("cents", "total", "direct"),
            ("country", None, "indirect"),
        },
        (revenue, best): {("country", "code", "direct"), ("total", None, "indirect")},
    }
    properties = shipped(f"spark-{transport}.conf", server.url, broker.address)
    warehouse.spark(tmp_path, properties, statements)
    if transport == "kafka":
        in_topic.update(edges)
    expect_tables(server, warehouse, in_topic | edges)


def test_hive_does_not_wait_for_a_dead_broker(warehouse, tmp_path):
    query = "SELECT * FROM sales"
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))  # never listens, so connections are refused
        brokers = f"127.0.0.1:{dead.getsockname()[1]}"
        # EXPLAIN warms Hive up, and has no lineage.
        _, *seconds = warehouse.hive(tmp_path, brokers, [f"EXPLAIN {query}", query, query])
    print(f"With no broker, the queries took {seconds} seconds")
    assert max(seconds) < KAFKA_WAIT_SECONDS / 2
    log = (tmp_path / "hive.log").read_text()
    assert log.count(f'"queryText":"{query}"') >= len(seconds)
    assert "could not be established" in log
