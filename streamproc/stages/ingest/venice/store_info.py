"""What is known of a Venice store. A stage cannot ask the router, so it has its runtime ask."""

from typing import Literal

from msgspec import Struct

from streamproc.config.kafka import Kafka
from streamproc.config.settings import Source
from streamproc.model.records import BadRecord

_UNKNOWN_FOR_MS = 10_000
_KEPT_DICTIONARIES = 64  # one batch of redriven records can need those of many versions


class RouterRequest(Struct, frozen=True):
    """One thing to look up at the Venice router or, for a dictionary, in a version topic."""

    about: Literal["key_schema", "value_schema", "partitioning", "dictionary"]
    number: int = 0
    """The schema's id, or the store's version."""


class Partitioning(Struct, frozen=True):
    """How the store itself is partitioned, and so its RT topic. A view may differ."""

    count: int
    by_default_partitioner: bool


RouterResponse = str | bytes | Partitioning | None
"""None where the router knows of no such thing."""


class MissingAnswer(Exception):
    """Asks the runtime to look something up at the router, since a stage does no I/O.

    The runtime must discard the batch's state, put the answer in `info.answers`, and process the
    same batch again.
    """

    def __init__(self, info: "StoreInfo", request: RouterRequest) -> None:
        super().__init__(request)
        self.info = info
        self.request = request


class StoreInfo:
    """A store's schemas and partitioning, from the configuration or else from the router.

    It caches the router's answers in memory, and raises `MissingAnswer` for one that it lacks.
    """

    def __init__(self, source: Source, kafka: Kafka | None = None) -> None:
        self.source = source
        self.kafka = kafka
        """Where the store's version topics are. None if there is no Kafka to ask."""
        self.answers: dict[RouterRequest, RouterResponse] = {}
        self._forgotten_ms = 0

    def key_schema(self) -> str:
        return self.source.key_schema or str(self._answer(RouterRequest("key_schema")))

    def value_schema(self, number: int) -> str:
        if text := self.source.value_schemas.get(number):
            return text
        answer = self._answer(RouterRequest("value_schema", number)) if number > 0 else None
        if answer:
            return str(answer)
        where = "known to the router" if self.source.router_url else "in value_schemas"
        raise BadRecord("unknown schema", f"value schema {number} is not {where}")

    def partitioning(self, version: int) -> Partitioning | None:
        if count := self.source.upstream_partitions:
            return Partitioning(count, by_default_partitioner=True)
        answer = self._answer(RouterRequest("partitioning", version))
        return answer if isinstance(answer, Partitioning) else None

    def dictionary(self, version: int) -> bytes | None:
        """Return the zstd dictionary in the StartOfPush of a version topic."""
        request = RouterRequest("dictionary", version)
        if self.kafka and request not in self.answers:
            older = [each for each in self.answers if each.about == "dictionary"]
            for each in older[:-_KEPT_DICTIONARIES]:
                del self.answers[each]
            raise MissingAnswer(self, request)
        answer = self.answers.get(request)
        return answer if isinstance(answer, bytes) else None

    def forget_unknown_schemas(self, now_ms: int) -> None:
        """Now and then, forget which schemas the router lacked: they may be registered later."""
        if now_ms - self._forgotten_ms < _UNKNOWN_FOR_MS:
            return
        self._forgotten_ms = now_ms
        self.answers = {
            request: answer
            for request, answer in self.answers.items()
            if answer is not None or request.about == "partitioning"
        }

    def _answer(self, request: RouterRequest) -> RouterResponse:
        if self.source.router_url and request not in self.answers:
            raise MissingAnswer(self, request)
        return self.answers.get(request)
