"""When each partition was last written by a run that completed."""

from collections.abc import Iterator

from msgspec import Struct

from streamproc.model.datasets import Dataset
from streamproc.model.messages import Wrote
from streamproc.stages.graph.usage import Usage, spellings_of
from streamproc.state.keys import after_prefix, text_key, text_parts
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

_RUNS_KEPT = 4  # a late FAIL brings back the write before


class _Writes(Struct, array_like=True):
    runs: list[tuple[int, bytes]]
    """The time and identity of the latest few."""
    arrived_ms: int


_WRITES = Table("partition-write", _Writes, on_rebuild="clear")
"""By spelling, the partition's keys, and its values."""
_BY_ARRIVAL = TimerQueue("partition-write-by-arrival", bytes, on_rebuild="clear")


def note_write(state: State, usage: Usage, message: Wrote, now_ms: int, kept_ms: int) -> None:
    spelling, rows = usage.keep(message.dataset, now_ms + kept_ms), state[_WRITES]
    for values in message.partitions:
        key = spelling + _shape_key([key for key, _ in values]) + text_key(*(v for _, v in values))
        if (writes := rows.get(key)) is None:
            writes = _Writes([], now_ms)
            _BY_ARRIVAL.add(state, now_ms, key, key)
        runs = [each for each in writes.runs if each[1] != message.run]
        if not message.undone:
            runs.append(
                (now_ms * 1000 if message.time_us is None else message.time_us, message.run)
            )
        rows.put(key, _Writes(sorted(runs)[-_RUNS_KEPT:], now_ms))


def forget_writes(state: State, until_ms: int, limit: int) -> bool:
    """True if more may be due."""
    due = _BY_ARRIVAL.take(state, until_ms, limit)
    for key in due:
        if (writes := state[_WRITES].get(key)) and writes.arrived_ms > until_ms:
            _BY_ARRIVAL.add(state, writes.arrived_ms, key, key)
        else:
            state[_WRITES].delete(key)
    return len(due) == limit


def writes_between(
    state: State, node: Dataset, keys: list[str], low: tuple[str, ...], high: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], int]]:
    """The values and last write of the partitions that have exactly these keys."""
    for spelling in spellings_of(state, node):
        prefix = spelling + _shape_key(keys)
        stop = after_prefix(prefix + text_key(*high))
        for key, writes in state[_WRITES].scan(prefix, start=prefix + text_key(*low)):
            if key >= stop:
                break
            if writes.runs:
                yield tuple(text_parts(key[len(prefix) :])), writes.runs[-1][0]


def shapes_of(state: State, node: Dataset) -> Iterator[str]:
    """Each set of keys that it has been written by, as "dt,hour". Each costs one seek."""
    for spelling in spellings_of(state, node):
        start = spelling
        while key := next(state.keys(_WRITES, spelling, start), None):
            yield (shape := text_parts(key[len(spelling) :])[0])
            start = after_prefix(spelling + text_key(shape))


def _shape_key(keys: list[str]) -> bytes:
    return text_key(",".join(keys))
