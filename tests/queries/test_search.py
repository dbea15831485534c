import pytest

from streamproc.model.datasets import Dataset
from streamproc.naming import spell
from streamproc.queries.search import (
    AmbiguousDataset,
    UnknownColumn,
    UnknownDataset,
    find_column,
    find_dataset,
)
from tests.embedded.events import event, table

EAST = Dataset("hive://east:9083", "sales.orders")
WEST = Dataset("hive://west:9083", "sales.orders")
BUCKET = spell("s3://lake", "raw/clicks")
FOLDER = spell("hdfs://nn:8020", "/raw/clicks")
LOCAL = spell("file", "/data/out")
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
        ("revenue", None, [table("mart.revenue")]),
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
