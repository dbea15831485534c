"""Every question that can be asked over HTTP, and how it travels."""

from functools import cache
from typing import Any, TypeVar

from msgspec import msgpack

from streamproc.goals.questions import GoalMarksQuestion, UpstreamQuestion, WritesQuestion
from streamproc.goals.watermarks import ProgressQuestion
from streamproc.queries.asking import Answers, Question
from streamproc.queries.changes import DiffQuestion
from streamproc.queries.check import CheckQuestion
from streamproc.queries.graph_questions import (
    DatasetsQuestion,
    EdgesQuestion,
    ResolveQuestion,
    TraceQuestion,
)
from streamproc.queries.lanes import LanesQuestion, SourceMarksQuestion
from streamproc.queries.latest_changes import LatestChangesQuestion
from streamproc.queries.listings import ChunksQuestion, MarksQuestion
from streamproc.queries.records import RecordQuestion
from streamproc.queries.sinks import OrphansQuestion, SinksQuestion, StandingsQuestion
from streamproc.queries.status import StatusQuestion
from streamproc.queries.surroundings import SurroundingsQuestion
from streamproc.queries.unused import UnusedQuestion
from streamproc.queries.why import WhyQuestion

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
