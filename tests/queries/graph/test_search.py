import pytest

from streamproc.config.rules import Rewrite
from streamproc.model.datasets import Dataset
from streamproc.naming.canonical import normalize
from streamproc.queries.graph.search import (
    AmbiguousDataset,
    UnknownColumn,
    UnknownDataset,
    find_column,
    find_dataset,
)
from tests.support.runtime_events import event, table

EAST = Dataset("hive://east:9083", "sales.orders")
WEST = Dataset("hive://west:9083", "sales.orders")
BUCKET = normalize("s3://lake", "raw/clicks")
FOLDER = normalize("hdfs://nn:8020", "/raw/clicks")
LOCAL = normalize("file", "/data/out")
UPPER, LOWER = (Dataset("kafka://k:9092", name) for name in ("Events", "events"))


@pytest.fixture
def graph(graph_of):
    return graph_of(
        event(EAST, WEST, "amount>total"),
        event(BUCKET, FOLDER),
        event(UPPER, LOWER),
        event(LOCAL, "mart.revenue"),
        event(LOCAL, Dataset("s3://lake", "warehouse/orders"), symlink=EAST),
    )


@pytest.mark.parametrize(
    ("text", "namespace", "expected"),
    [
        ("mart.revenue", None, table("mart.revenue")),
        ("MART.Revenue", None, table("mart.revenue")),
        ("Events", None, UPPER),
        ("events", None, LOWER),
        ("sales.orders", "hive://west:9083", WEST),
        ("hive://east:9083/sales.orders", None, EAST),
        (str(WEST), None, WEST),
        ("s3://lake/raw/clicks", None, BUCKET),
        ("s3://lake/raw/clicks/", None, BUCKET),
        ("kafka://z:9092,k:9092/Events", None, UPPER),
        ("hdfs://nn:8020/raw/clicks", None, FOLDER),
        ("file:/data/out", None, LOCAL),
        ("file:///data/out", None, LOCAL),
        ("s3://lake/warehouse/orders", None, EAST),
    ],
)
def test_a_dataset_is_found_as_people_type_it(graph, text, namespace, expected):
    assert find_dataset(graph, text, namespace) == expected


@pytest.mark.parametrize(
    ("text", "choices"), [("sales.orders", [EAST, WEST]), ("EVENTS", [UPPER, LOWER])]
)
def test_an_ambiguous_name_lists_the_choices(graph, text, choices):
    with pytest.raises(AmbiguousDataset) as caught:
        find_dataset(graph, text)
    assert caught.value.choices == choices


@pytest.mark.parametrize(
    ("text", "namespace", "near"),
    [
        ("mart.revnue", None, [table("mart.revenue")]),
        ("evenue", None, [table("mart.revenue")]),
        ("odrers", None, [EAST, WEST]),
        ("sales.orders", "hive://north:9083", [EAST, WEST]),
        ("s3://lake/raw/clikcs", None, [BUCKET]),
        ("zzzzzz", None, []),
        ("://[/ :", None, []),
    ],
)
def test_a_mistyped_name_gets_near_matches(graph, text, namespace, near):
    with pytest.raises(UnknownDataset) as caught:
        find_dataset(graph, text, namespace)
    assert caught.value.near == near


def test_a_column_is_found_in_any_case_and_a_mistyped_one_gets_near_matches(graph):
    assert find_column(graph, EAST, "AMOUNT") == "amount"
    with pytest.raises(UnknownColumn) as caught:
        find_column(graph, WEST, "totl")
    assert caught.value.near == ["total"]


@pytest.mark.parametrize(
    ("text", "namespace", "expected"),
    [
        ("s3a://lake/raw/clicks/dt=2026-01-01", None, BUCKET),
        ("raw/clicks/dt=2026-01-01", None, BUCKET),
        ("/mnt/raw/clicks", None, BUCKET),
        ("dbfs:/mnt/raw/clicks", None, BUCKET),
        ("SALES.Orders", "hive://default", EAST),
        ("hive://default/sales.orders", None, EAST),
        ("s3a://lake/warehouse/orders/", None, EAST),
        ("stage.tmp_20261224", None, Dataset(EAST.namespace, "stage.tmp_{date}")),
    ],
)
def test_a_dataset_is_found_under_any_of_its_spellings(graph_of, text, namespace, expected):
    graph = graph_of(
        event(BUCKET, Dataset("s3://lake", "warehouse/orders"), symlink=EAST),
        event(EAST, Dataset(EAST.namespace, "stage.tmp_20260101")),
        aliases={"hive://default": EAST.namespace},
        mounts={"/mnt/raw": "s3://lake/raw"},
        rewrites=(Rewrite(match=r"\d{8}", to="{date}"),),
    )
    assert find_dataset(graph, text, namespace) == expected


def test_an_unknown_name_is_quoted_without_its_password(graph):
    with pytest.raises(UnknownDataset) as caught:
        find_dataset(graph, "postgres://ada:hunter2@db/nothing")
    assert "postgres://db/nothing" in str(caught.value)
