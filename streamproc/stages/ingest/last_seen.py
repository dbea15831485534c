"""When an ingest lane last heard from each producer, and how long that one is usually quiet."""

from collections.abc import Iterable
from heapq import nsmallest

from msgspec import Struct

from streamproc.model.messages import Admitted, JobsMessage, Replaced
from streamproc.state.keys import text_key
from streamproc.state.tables import State, Table

MOST_PRODUCERS = 200
"""For each lane. Beyond it, those that were quiet longest are forgotten."""

_NAME_CHARACTERS = 200
_GRAIN_MS = 10_000  # a busy producer's row is written no more often
_HALF_LIFE_MS = 7 * 86_400_000
_TIMES_TO_KNOW = 5
_LEAST_SILENCE_MS = 600_000
_USUAL_GAPS_TO_SILENCE = 3


class LastSeen(Struct, frozen=True, array_like=True):
    engine: str
    namespace: str
    last_ms: int
    usual_gap_ms: int = 0
    """The longest gap, fading with time. A mean would take a nightly burst for a steady stream."""
    times: int = 1

    def again(self, now_ms: int) -> "LastSeen":
        gap = now_ms - self.last_ms
        usual = max(gap, round(self.usual_gap_ms * 0.5 ** (gap / _HALF_LIFE_MS)))
        return LastSeen(self.engine, self.namespace, now_ms, usual, self.times + 1)

    def is_silent(self, now_ms: int) -> bool:
        allowed = max(_LEAST_SILENCE_MS, _USUAL_GAPS_TO_SILENCE * self.usual_gap_ms)
        return self.times >= _TIMES_TO_KNOW and now_ms - self.last_ms > allowed


PRODUCERS = Table("heard-producer", LastSeen, on_rebuild="clear")
SOURCE = Table("heard-source", LastSeen, on_rebuild="clear")
"""One row, with no names, for any record at all."""


def note_heard(state: State, messages: Iterable[JobsMessage], now_ms: int) -> None:
    """For a batch that had records."""
    _note(state, SOURCE, "", "", now_ms)
    names = set()
    for message in messages:
        if isinstance(message, Admitted):
            names.add((message.report.facts.engine, message.report.job_namespace))
        elif isinstance(message, Replaced):
            names.update((report.facts.engine, report.job_namespace) for report in message.reports)
    are_new = [
        _note(state, PRODUCERS, engine[:_NAME_CHARACTERS], namespace[:_NAME_CHARACTERS], now_ms)
        for engine, namespace in names
    ]
    if any(are_new):
        ages = [(heard.last_ms, key) for key, heard in state[PRODUCERS].scan()]
        for _, key in nsmallest(len(ages) - MOST_PRODUCERS, ages):
            state[PRODUCERS].delete(key)


def across_lanes(rows: Iterable[LastSeen]) -> list[LastSeen]:
    """One for each producer. The lane that hears it most steadily gives its usual gap."""
    by_name: dict[tuple[str, str], list[LastSeen]] = {}
    for heard in rows:
        by_name.setdefault((heard.engine, heard.namespace), []).append(heard)
    merged = []
    for name, each in sorted(by_name.items()):
        best_known = max(each, key=lambda heard: heard.times)
        known = [heard for heard in each if heard.times >= _TIMES_TO_KNOW] or [best_known]
        usual = min(heard.usual_gap_ms for heard in known)
        merged.append(
            LastSeen(*name, max(heard.last_ms for heard in each), usual, best_known.times)
        )
    return merged


def _note(state: State, table: Table[LastSeen], engine: str, namespace: str, now_ms: int) -> bool:
    """Says whether it is new."""
    rows, key = state[table], text_key(engine, namespace)
    if (before := rows.get(key)) is None:
        rows.put(key, LastSeen(engine, namespace, now_ms))
    elif now_ms - before.last_ms >= _GRAIN_MS:
        rows.put(key, before.again(now_ms))
    return before is None
