import tomllib

import pytest

from streamproc.config.scopes import Scope
from streamproc.model.datasets import Dataset
from streamproc.queries.status.similar_namespaces import find_similar_namespaces
from tests.support.runtime_events import event

METASTORE = "hive://metastore:9083"


def used(namespace, database="db"):
    return event(*(Dataset(namespace, f"{database}.s.{name}") for name in "ab"), job=namespace)


@pytest.mark.parametrize(
    ("namespace", "same_as", "guess"),
    [
        (METASTORE, "hive://metastore.corp.example:9083", False),
        ("hive://metastore:10000", METASTORE, False),
        ("spark://metastore:10000", METASTORE, False),
        ("spark://thrift:10000", METASTORE, True),
        ("postgres://db:6432", "postgres://db:5432", True),
        ("kafka://broker-2:9092", "kafka://broker-1:9092", True),
        ("hive://west:9083", "hive://east:9083", True),
    ],
)
def test_two_names_are_found_and_their_alias_joins_them(graph_of, namespace, same_as, guess):
    (similar,) = find_similar_namespaces(graph_of(used(namespace), used(same_as)), {})
    assert (similar.namespace, similar.same_as, similar.guess) == (namespace, same_as, guess)
    assert similar.shared.examples == ["db.s.a", "db.s.b"]
    joined = graph_of(**tomllib.loads(similar.fix))
    assert [len(edge.jobs) for edge in joined.edges()] == [2]
    assert find_similar_namespaces(joined, {}) == []


@pytest.mark.parametrize(
    "events",
    [
        (used("s3://prod"), used("s3://staging")),
        (used(METASTORE), used("postgres://metastore:5432")),
        (used("kafka://broker-1:9092"), used("kafka://broker-2:9092", "other")),
        (used("postgres://db:5432"), used("postgres://db:5433", "other")),
        (used("hive://east:9083"), used("hive://west:9083", "other")),
        (used("hive://prod:9083"), used("hive://staging:9083")),
        (used("postgres://db:5432"), used("postgres://db.qa.corp:5432")),
        (used("postgres://devdb:5432"), used("postgres://warehouse:5432")),
        (used("postgres://pg-test1:5432"), used("postgres://pg-uat1:5432")),
    ],
)
def test_separate_stores_are_left_alone(graph_of, events):
    assert find_similar_namespaces(graph_of(*events), {}) == []


def test_without_shared_names_it_is_a_guess(graph_of):
    graph = graph_of(used("hive://metastore:10000"), used(METASTORE, "other"))
    (similar,) = find_similar_namespaces(graph, {})
    assert similar.guess


def test_a_name_that_fits_two_stores_is_a_guess(graph_of):
    graph = graph_of(*map(used, ("hive://default", "hive://east:9083", "hive://west:9083")))
    assert [similar.guess for similar in find_similar_namespaces(graph, {})] == [True, True]


def test_several_lines_can_be_pasted_together(graph_of):
    names = "hive://default", METASTORE, "hive://metastore.corp:9083", "spark://metastore:10000"
    suggestions = find_similar_namespaces(graph_of(*map(used, names)), {})
    assert [similar.guess for similar in suggestions] == [False] * 3
    joined = graph_of(**tomllib.loads("\n".join(similar.fix for similar in suggestions)))
    assert list(joined.namespaces()) == ["hive://metastore.corp:9083"]


def test_namespaces_in_different_scopes_are_left_alone(graph_of):
    graph = graph_of(used("hive://east:9083"), used("hive://west:9083"))
    assert find_similar_namespaces(graph, {"east": Scope(datasets=("hive://east*",))}) == []
    assert len(find_similar_namespaces(graph, {"both": Scope(datasets=("hive://*",))})) == 1
