"""Which queries a server runs for a caller, and how their answers are typed."""

import msgspec
import pytest

from streamproc.queries.base import Answers, Query, answers_type
from streamproc.queries.datasets.unused import UnusedPage, UnusedQuery
from streamproc.queries.ingest.listings import WatermarksQuery
from streamproc.stages.ingest.stored_watermark import StoredWatermark
from streamproc.web import rpc


def test_a_query_is_served_without_being_listed():
    query = UnusedQuery(since_ms=5)
    assert rpc.decode_query(rpc.encode_query(query)) == query


def test_no_dead_letter_query_is_served():
    assert not [each for each in rpc.served_queries() if "dead_letter" in each.__module__]


def test_a_local_query_and_a_generic_base_are_not_served(monkeypatch):
    class Local(Query[int], frozen=True):
        local_only = True

    monkeypatch.setattr(rpc, "declarations", lambda: [Query, Local, UnusedQuery])
    assert rpc.served_queries() == [UnusedQuery]


def test_the_answers_type_comes_from_the_type_parameter():
    assert answers_type(UnusedQuery) == Answers[UnusedPage]
    assert answers_type(WatermarksQuery) == Answers[list[tuple[bytes, StoredWatermark]]]


@pytest.mark.parametrize("query_type", rpc.served_queries())
def test_every_served_querys_answers_can_be_decoded(query_type):
    msgspec.msgpack.Decoder(answers_type(query_type))
