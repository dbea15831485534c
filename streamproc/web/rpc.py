"""Every question that can be asked over HTTP, and how it travels."""

from functools import cache
from typing import Any, TypeVar

from msgspec import msgpack

from streamproc.checks.drop import CheckQuery
from streamproc.goals.evidence.watermarks import ProgressQuery
from streamproc.goals.evidence.writes import GoalMarksQuery, UpstreamQuery, WritesQuery
from streamproc.queries.base import Answers, Query
from streamproc.queries.datasets.unused import UnusedQuery
from streamproc.queries.graph.changes import DiffQuery, LatestChangesQuery
from streamproc.queries.graph.explain_edge import ExplainEdgeQuery
from streamproc.queries.graph.neighbours import NeighboursQuery
from streamproc.queries.graph.queries import DatasetsQuery, EdgesQuery, ResolveQuery, TraceQuery
from streamproc.queries.ingest.explain_record import RecordQuery
from streamproc.queries.ingest.lanes import LanesQuery, SourceWatermarksQuery
from streamproc.queries.ingest.listings import ChunksQuery, WatermarksQuery
from streamproc.queries.status.sinks import OrphansQuery, SinksQuery, TargetStatesQuery
from streamproc.queries.status.summary import StatusQuery

A = TypeVar("A")

ASK_PATH = "/api/v1/ask"
MSGPACK = "application/msgpack"

_decoder = msgpack.Decoder(
    EdgesQuery
    | TraceQuery
    | RecordQuery
    | DatasetsQuery
    | ResolveQuery
    | WatermarksQuery
    | ChunksQuery
    | StatusQuery
    | CheckQuery
    | UnusedQuery
    | ExplainEdgeQuery
    | UpstreamQuery
    | WritesQuery
    | GoalMarksQuery
    | ProgressQuery
    | SinksQuery
    | TargetStatesQuery
    | OrphansQuery
    | NeighboursQuery
    | DiffQuery
    | LanesQuery
    | SourceWatermarksQuery
    | LatestChangesQuery
)


def encode_query(query: Query[Any]) -> bytes:
    return msgpack.encode(query)


def decode_query(data: bytes) -> Query[Any]:
    query: Query[Any] = _decoder.decode(data)
    return query


def decode_answers(query: Query[A], data: bytes) -> Answers[A]:
    answers: Answers[A] = _answers_decoder(query.answer_type).decode(data)
    return answers


@cache
def _answers_decoder(answer_type: Any) -> msgpack.Decoder[Any]:
    return msgpack.Decoder(Answers[answer_type])
