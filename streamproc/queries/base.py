"""A question to some of a deployment's lanes. The same one is put to a folder or over HTTP."""

from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct, field

from streamproc.config.settings import Config
from streamproc.state.rocks import Database, Snapshot
from streamproc.state.store import Store

A = TypeVar("A")


class Query(Struct, Generic[A], frozen=True, tag=True):
    """Subclasses are listed in `questions.py`. They and their answers must fit MessagePack."""

    answer_type: ClassVar[Any]

    def wants(self, lane: str) -> bool:
        raise NotImplementedError

    def answer(self, lane: str, store: Store, config: Config) -> A:
        """From one lane's committed rows."""
        raise NotImplementedError


class Answers(Struct, Generic[A]):
    by_lane: dict[str, A] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    """The lanes that could not be asked, and why. While there is one, the rest is incomplete."""


def ask_lanes(
    query: Query[A], lanes: Iterable[str], database: Database | Snapshot, config: Config
) -> Answers[A]:
    wanted = filter(query.wants, lanes)
    return Answers({lane: query.answer(lane, database.lane(lane), config) for lane in wanted})


MOST_PER_PAGE = 1_000
