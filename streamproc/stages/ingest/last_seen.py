"""When an ingest lane last saw each producer, and how long that producer is usually quiet."""

from collections.abc import Iterable
from heapq import nsmallest

from msgspec import Struct

from streamproc.model.messages import Admitted, JobsMessage, Replaced
from streamproc.naming.credentials import address_without_credentials
from streamproc.state.erasure import request_erasure
from streamproc.state.keys import text_key
from streamproc.state.tables import State, Table

MAX_PRODUCERS = 200
"""The most that a lane remembers. Beyond it, those that were quiet longest are forgotten."""

_MAX_NAME_CHARACTERS = 200
_MIN_UPDATE_INTERVAL_MS = 10_000  # a busy producer's row is written no more often
_HALF_LIFE_MS = 7 * 86_400_000
_MIN_TIMES_SEEN = 5  # with fewer, a producer's usual gap is not yet known
_MIN_SILENCE_MS = 600_000
_USUAL_GAPS_TO_SILENCE = 3


class LastSeen(Struct, frozen=True, array_like=True):
    """The activity of one producer, which is an engine and a job namespace."""

    engine: str
    namespace: str
    last_ms: int
    usual_gap_ms: int = 0
    """The longest gap, fading with time. A mean would take a nightly burst for a steady stream."""
    times: int = 1

    def seen_again(self, now_ms: int) -> "LastSeen":
        gap = now_ms - self.last_ms
        usual = max(gap, round(self.usual_gap_ms * 0.5 ** (gap / _HALF_LIFE_MS)))
        return LastSeen(self.engine, self.namespace, now_ms, usual, self.times + 1)

    def is_silent(self, now_ms: int) -> bool:
        """Say whether it has been quiet for much longer than it usually is."""
        allowed = max(_MIN_SILENCE_MS, _USUAL_GAPS_TO_SILENCE * self.usual_gap_ms)
        return self.times >= _MIN_TIMES_SEEN and now_ms - self.last_ms > allowed


PRODUCERS = Table("heard-producer", LastSeen, on_rebuild="clear")
SOURCE = Table("heard-source", LastSeen, on_rebuild="clear")
"""One row, without names: when the lane last read any record at all."""


def update_last_seen(state: State, messages: Iterable[JobsMessage], now_ms: int) -> None:
    """Record a batch that had records, and the producers of the reports in its `messages`."""
    _update(state, SOURCE, "", "", now_ms)
    names = set()
    for message in messages:
        if isinstance(message, Admitted):
            names.add((message.report.facts.engine, message.report.job_namespace))
        elif isinstance(message, Replaced):
            names.update((report.facts.engine, report.job_namespace) for report in message.reports)
    are_new = [
        _update(
            state,
            PRODUCERS,
            engine[:_MAX_NAME_CHARACTERS],
            namespace[:_MAX_NAME_CHARACTERS],
            now_ms,
        )
        for engine, namespace in names
    ]
    if any(are_new):
        ages = [(row.last_ms, key) for key, row in state[PRODUCERS].scan()]
        for _, key in nsmallest(len(ages) - MAX_PRODUCERS, ages):
            state[PRODUCERS].delete(key)


def old_producers(state: State) -> list[bytes]:
    """The keys of the producers whose namespaces formats 1 and 2 stored with credentials."""
    rows = state[PRODUCERS].scan()
    return [key for key, row in rows if address_without_credentials(row.namespace) != row.namespace]


def scrub_producers(state: State) -> None:
    for key in old_producers(state):
        state[PRODUCERS].delete(key)
        request_erasure(state)


def across_lanes(rows: Iterable[LastSeen]) -> list[LastSeen]:
    """Merge the lanes' rows into one for each producer, with the shortest known usual gap."""
    by_name: dict[tuple[str, str], list[LastSeen]] = {}
    for row in rows:
        by_name.setdefault((row.engine, row.namespace), []).append(row)
    merged = []
    for name, lanes in sorted(by_name.items()):
        best_known = max(lanes, key=lambda row: row.times)
        known = [row for row in lanes if row.times >= _MIN_TIMES_SEEN] or [best_known]
        usual = min(row.usual_gap_ms for row in known)
        last_ms = max(row.last_ms for row in lanes)
        merged.append(LastSeen(*name, last_ms, usual_gap_ms=usual, times=best_known.times))
    return merged


def _update(state: State, table: Table[LastSeen], engine: str, namespace: str, now_ms: int) -> bool:
    """Record that a producer was seen, and say whether that was the first time."""
    rows, key = state[table], text_key(engine, namespace)
    if (before := rows.get(key)) is None:
        rows.put(key, LastSeen(engine, namespace, now_ms))
    elif now_ms - before.last_ms >= _MIN_UPDATE_INTERVAL_MS:
        rows.put(key, before.seen_again(now_ms))
    return before is None
