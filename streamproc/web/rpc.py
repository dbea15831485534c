"""How queries and their answers travel to a server, from a command or from another worker."""

from functools import cache, reduce
from operator import or_
from typing import Any, TypeVar

from msgspec import msgpack

from streamproc.queries.base import Answers, Query, answers_type
from streamproc.web.discovery import declarations

A = TypeVar("A")

ASK_PATH = "/api/v1/ask"
MSGPACK = "application/msgpack"


def served_queries() -> list[type[Query[Any]]]:
    """Return the queries that a server runs for whoever has the read token."""
    by_name: dict[str, type[Query[Any]]] = {}
    for value in declarations():
        is_query = isinstance(value, type) and issubclass(value, Query)
        query_type: Any = value
        if is_query and not _is_generic_base(query_type) and not query_type.local_only:
            first = by_name.setdefault(query_type.__name__, query_type)
            if first is not query_type:
                modules = f"{first.__module__} and {query_type.__module__}"
                raise TypeError(f"{modules} each have a query named {first.__name__}")
    return list(by_name.values())


def _is_generic_base(query_type: Any) -> bool:
    """Whether a class, such as `GraphQuery`, leaves its answer's type to its subclasses."""
    return bool(query_type.__parameters__)


def encode_query(query: Query[Any]) -> bytes:
    return msgpack.encode(query)


def decode_query(data: bytes) -> Query[Any]:
    """Decode one of `served_queries`. Any other raises `msgspec.DecodeError`."""
    query: Query[Any] = _query_decoder().decode(data)
    return query


def decode_answers(query: Query[A], data: bytes) -> Answers[A]:
    answers: Answers[A] = _answers_decoder(answers_type(type(query))).decode(data)
    return answers


@cache
def _query_decoder() -> msgpack.Decoder[Any]:
    union: Any = reduce(or_, served_queries())
    return msgpack.Decoder(union)


@cache
def _answers_decoder(answers: Any) -> msgpack.Decoder[Any]:
    return msgpack.Decoder(answers)
