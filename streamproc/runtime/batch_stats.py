"""What a runtime tells the metrics of a batch, once that is committed."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, field

from streamproc.model.messages import Claimed, GraphMessage, Touched


class BatchStats(Struct):
    outcomes: dict[str, Counter[str]] = field(default_factory=dict)
    """By source."""
    oldest_event_us: int | None = None
    """Of the events that reached the graph."""

    def count(self, source: str, outcomes: Counter[str]) -> None:
        if outcomes:
            self.outcomes.setdefault(source, Counter()).update(outcomes)

    def reach_graph(self, messages: Iterable[GraphMessage]) -> None:
        times = (m.run_info.time_us for m in messages if isinstance(m, Claimed | Touched))
        self.oldest_event_us = min(filter(None, times), default=None)
