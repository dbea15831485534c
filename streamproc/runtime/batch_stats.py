"""The figures that a runtime collects while it processes a batch."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, field

from streamproc.model.messages import Claimed, GraphMessage, Touched


class BatchStats(Struct):
    """What one batch adds to the metrics, if it is committed."""

    outcomes: dict[str, Counter[str]] = field(default_factory=dict)
    """By source."""
    oldest_event_us: int | None = None
    """Of the events that reached the graph."""

    def count_outcomes(self, source: str, outcomes: Counter[str]) -> None:
        if outcomes:
            self.outcomes.setdefault(source, Counter()).update(outcomes)

    def record_graph_input(self, messages: Iterable[GraphMessage]) -> None:
        """Find the oldest event time among the graph stage's input, for the end-to-end delay."""
        times = (m.run_info.time_us for m in messages if isinstance(m, Claimed | Touched))
        self.oldest_event_us = min(filter(None, times), default=None)
