"""Every question that can be asked over HTTP, and how it travels."""

from functools import cache
from typing import Any, TypeVar

from msgspec import msgpack

from streamproc.checks.drop import CheckQuestion
from streamproc.goals.evidence.watermarks import ProgressQuestion
from streamproc.goals.evidence.writes import GoalMarksQuestion, UpstreamQuestion, WritesQuestion
from streamproc.queries.base import Answers, Question
from streamproc.queries.datasets.unused import UnusedQuestion
from streamproc.queries.graph.changes import DiffQuestion, LatestChangesQuestion
from streamproc.queries.graph.explain_edge import WhyQuestion
from streamproc.queries.graph.neighbours import SurroundingsQuestion
from streamproc.queries.graph.questions import (
    DatasetsQuestion,
    EdgesQuestion,
    ResolveQuestion,
    TraceQuestion,
)
from streamproc.queries.ingest.explain_record import RecordQuestion
from streamproc.queries.ingest.lanes import LanesQuestion, SourceMarksQuestion
from streamproc.queries.ingest.listings import ChunksQuestion, MarksQuestion
from streamproc.queries.status.sinks import OrphansQuestion, SinksQuestion, StandingsQuestion
from streamproc.queries.status.summary import StatusQuestion

A = TypeVar("A")

ASK_PATH = "/api/v1/ask"
MSGPACK = "application/msgpack"

_decoder = msgpack.Decoder(
    EdgesQuestion
    | TraceQuestion
    | RecordQuestion
    | DatasetsQuestion
    | ResolveQuestion
    | MarksQuestion
    | ChunksQuestion
    | StatusQuestion
    | CheckQuestion
    | UnusedQuestion
    | WhyQuestion
    | UpstreamQuestion
    | WritesQuestion
    | GoalMarksQuestion
    | ProgressQuestion
    | SinksQuestion
    | StandingsQuestion
    | OrphansQuestion
    | SurroundingsQuestion
    | DiffQuestion
    | LanesQuestion
    | SourceMarksQuestion
    | LatestChangesQuestion
)


def encode_question(question: Question[Any]) -> bytes:
    return msgpack.encode(question)


def decode_question(data: bytes) -> Question[Any]:
    question: Question[Any] = _decoder.decode(data)
    return question


def decode_answers(question: Question[A], data: bytes) -> Answers[A]:
    answers: Answers[A] = _answers_decoder(question.answer_type).decode(data)
    return answers


@cache
def _answers_decoder(answer_type: Any) -> msgpack.Decoder[Any]:
    return msgpack.Decoder(Answers[answer_type])
