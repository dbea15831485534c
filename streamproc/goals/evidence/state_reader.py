"""How evidence is read from streamproc's own state."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from streamproc.model.lanes import GRAPH_LANE
from streamproc.queries.base import Answers, Query

A = TypeVar("A")

Ask = Callable[[Query[Any]], Awaitable[Answers[Any]]]


class EvidenceError(Exception):
    """The evidence cannot be read just now, so the answer is unknown."""


class StateReader:
    """Runs queries for evidence. A partial answer could be wrong, so it raises EvidenceError."""

    def __init__(self, ask: Ask | None) -> None:
        """Without `ask` there is no state, and only paths can be evidence."""
        self._ask = ask

    @property
    def has_state(self) -> bool:
        return self._ask is not None

    async def ask_lanes(self, query: Query[A]) -> dict[str, A]:
        if not self._ask:
            raise LookupError("this track needs what the stream has seen; give --state or --url")
        answers = await self._ask(query)
        if answers.unavailable:
            lane, reason = next(iter(answers.unavailable.items()))
            raise EvidenceError(f"the lane {lane} is unavailable: {reason}")
        return answers.by_lane

    async def ask_graph(self, query: Query[A]) -> A:
        by_lane = await self.ask_lanes(query)
        if GRAPH_LANE not in by_lane:
            raise EvidenceError("the graph is not in this state")
        return by_lane[GRAPH_LANE]
