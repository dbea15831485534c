"""What is known of a Venice store. A stage cannot ask the router, so it has its runtime ask."""

from typing import Literal

from msgspec import Struct

from streamproc.config.settings import Source
from streamproc.model.records import BadRecord

_UNKNOWN_FOR_MS = 10_000


class RouterRequest(Struct, frozen=True):
    about: Literal["key_schema", "value_schema", "partitioning"]
    number: int = 0
    """The schema's id, or the store's version."""


class Partitioning(Struct, frozen=True):
    """Of the store itself, and so of its RT topic."""

    count: int
    by_default_partitioner: bool


RouterResponse = str | Partitioning | None
"""None where the router knows of no such thing."""


class MissingAnswer(Exception):
    """Throw the batch's state away, have `router.look_up` answer this, and give the batch again."""

    def __init__(self, info: "StoreInfo", question: RouterRequest) -> None:
        super().__init__(question)
        self.info = info
        self.question = question


class StoreInfo:
    """The configuration's word comes first, and then the router's."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.answers: dict[RouterRequest, RouterResponse] = {}
        self._forgotten_ms = 0

    def key_schema(self) -> str:
        return self.source.key_schema or str(self._answer(RouterRequest("key_schema")))

    def value_schema(self, number: int) -> str:
        if text := self.source.value_schemas.get(number):
            return text
        if number > 0 and (answer := self._answer(RouterRequest("value_schema", number))):
            return str(answer)
        where = "known to the router" if self.source.router_url else "in value_schemas"
        raise BadRecord("unknown schema", f"value schema {number} is not {where}")

    def partitioning(self, version: int) -> Partitioning | None:
        if count := self.source.upstream_partitions:
            return Partitioning(count, by_default_partitioner=True)
        answer = self._answer(RouterRequest("partitioning", version))
        return answer if isinstance(answer, Partitioning) else None

    def forget_unknown_schemas(self, now_ms: int) -> None:
        """So that the router is asked again: a schema may be registered at any time."""
        if now_ms - self._forgotten_ms < _UNKNOWN_FOR_MS:
            return
        self._forgotten_ms = now_ms
        self.answers = {
            question: answer
            for question, answer in self.answers.items()
            if answer is not None or question.about == "partitioning"
        }

    def _answer(self, question: RouterRequest) -> RouterResponse:
        if self.source.router_url and question not in self.answers:
            raise MissingAnswer(self, question)
        return self.answers.get(question)
