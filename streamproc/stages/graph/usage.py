"""Every dataset that a run has named, with its columns and its readers. None of it is an edge.

Rows are kept by the name as it was spelled, and listed under the node that it resolves to.
"""

from collections.abc import Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.config.settings import Limits
from streamproc.model.datasets import Dataset, Job, Ref
from streamproc.model.digests import digest_of
from streamproc.model.messages import ColumnsSeen, Read
from streamproc.stages.graph.edges import DEGREES
from streamproc.stages.graph.resolver import Resolver
from streamproc.stages.graph.tables import node_key
from streamproc.state.keys import dataset_key, text_key
from streamproc.state.tables import State, Table
from streamproc.state.timers import TimerQueue

MOST_READERS = 200
MOST_COLUMNS = 20_000
OTHER_READERS = Job("", "others", "")
"""Stands for those that did not fit. Their names are lost, and their columns are not."""

_GRAIN_MS = 3_600_000  # a busy dataset's row is written no more often


class Spelling(Struct, array_like=True):
    ref: Ref
    node: Dataset
    path: Dataset | None
    """Where a later symlink could make it another node."""
    heard_ms: int
    readers: int = 0
    is_view: bool = False
    kept_until_ms: int = 0
    """Its partitions' writes are found through it until then."""


class ReadRecord(Struct, array_like=True):
    """When one reader last read one dataset, in event time."""

    reader: Job
    last_ms: int
    columns: dict[str, int] = field(default_factory=dict)
    unlisted_ms: int | None = None
    """The last read that did not say which columns it used."""
    only_run: str = ""
    """The run, while all its reads are of one."""
    ongoing: bool = False

    def is_since(self, since_ms: int | None) -> bool:
        """A streaming job may be reading long after its last event."""
        return since_ms is None or self.last_ms >= since_ms or self.ongoing

    def add(self, other: "ReadRecord") -> None:
        self.only_run = self.only_run if self.only_run == other.only_run else ""
        self.ongoing = other.ongoing if other.last_ms >= self.last_ms else self.ongoing
        self.last_ms = max(self.last_ms, other.last_ms)
        unlisted = [self.unlisted_ms, other.unlisted_ms]
        for column, time_ms in other.columns.items():
            if column in self.columns or len(self.columns) < MOST_COLUMNS:
                self.columns[column] = max(time_ms, self.columns.get(column, time_ms))
            else:
                unlisted.append(time_ms)
        self.unlisted_ms = max((ms for ms in unlisted if ms is not None), default=None)


# These three are by the digest of a `Ref`, and a reading by its reader too.
SPELLINGS = Table("spelling", Spelling, large=True, on_rebuild="clear")
_COLUMNS = Table("named-columns", list[str], large=True, on_rebuild="clear")
_READINGS = Table("reading", ReadRecord, large=True, on_rebuild="clear")

KNOWN = Table("known", tuple[Dataset, bytes], on_rebuild="clear")
"""Each spelling's node and digest, by `node_key(node) + digest`."""
_AT_PATH = Table("spelling-at", bytes, on_rebuild="clear")
_BY_AGE = TimerQueue("spelling-by-age", bytes, on_rebuild="clear")


class Usage:
    def __init__(self, state: State, resolver: Resolver, now_ms: int = 0) -> None:
        self._state = state
        self._resolver = resolver
        self._now_ms = now_ms
        self._spellings = state[SPELLINGS]
        self._readings = state[_READINGS]

    def name(self, message: ColumnsSeen) -> None:
        key, spelling = self._hear(message.dataset)
        if message.is_view and not spelling.is_view:
            spelling.is_view = True
            self._spellings.put(key, spelling)
        known = self._state[_COLUMNS].get(key) or []
        new = sorted({*message.columns}.difference(known))[: MOST_COLUMNS - len(known)]
        if new:
            self._state[_COLUMNS].put(key, sorted(known + new))

    def read(self, message: Read) -> None:
        key, spelling = self._hear(message.dataset)
        time_ms, columns = message.time_ms, message.columns
        unlisted = time_ms if columns is None else None
        reading = ReadRecord(
            message.reader,
            time_ms,
            dict.fromkeys(columns or (), time_ms),
            unlisted,
            message.run_id,
            message.ongoing,
        )
        self._add(key, spelling, reading)
        if spelling.readers > MOST_READERS:
            self._fold_oldest(key, spelling)

    def keep(self, ref: Ref, until_ms: int) -> bytes:
        """Gives its key."""
        key, spelling = self._hear(ref)
        if spelling.kept_until_ms < until_ms:
            spelling.kept_until_ms = until_ms + _GRAIN_MS
            self._spellings.put(key, spelling)
        return key

    def resolve_again(self, key: bytes) -> None:
        spelling = self._get(key)
        self._unlist(key, spelling)
        spelling.node = self._resolver.node(spelling.ref)
        spelling.path = self._resolver.open_path(spelling.ref)
        self._list(key, spelling)

    def move(self, path: Dataset) -> None:
        for _, key in list(self._state[_AT_PATH].scan(dataset_key(path))):
            self.resolve_again(key)

    def forget(self, limits: Limits, limit: int) -> bool:
        """Forget the datasets that nothing has named for long. True if more may be due."""
        until_ms = self._now_ms - limits.names_ms
        grace_ms = limits.reads.ms - limits.names_ms
        due = _BY_AGE.take(self._state, until_ms, limit)
        for key in due:
            spelling = self._get(key)
            if spelling.is_view and self._state[DEGREES].get(dataset_key(spelling.node)):
                spelling.heard_ms = self._now_ms  # a view is defined once, and then never named
            as_of_ms = spelling.heard_ms + grace_ms * bool(spelling.readers)
            if (as_of_ms := max(as_of_ms, spelling.kept_until_ms - limits.names_ms)) > until_ms:
                _BY_AGE.add(self._state, as_of_ms, key, key)
                continue
            self._unlist(key, spelling)
            self._state[_COLUMNS].delete(key)
            for row, _ in list(self._readings.scan(key)):
                self._readings.delete(row)
        return len(due) == limit

    def _hear(self, ref: Ref) -> tuple[bytes, Spelling]:
        key, resolver = digest_of(ref), self._resolver
        if (spelling := self._spellings.get(key)) is None:
            spelling = Spelling(ref, resolver.node(ref), resolver.open_path(ref), self._now_ms)
            self._list(key, spelling)
            _BY_AGE.add(self._state, self._now_ms, key, key)
        elif self._now_ms - spelling.heard_ms >= _GRAIN_MS:
            spelling.heard_ms = self._now_ms
            self._spellings.put(key, spelling)
        return key, spelling

    def _add(self, key: bytes, spelling: Spelling, new: ReadRecord) -> None:
        row = _reading_key(key, new.reader)
        if (reading := self._readings.get(row)) is None:
            reading = ReadRecord(new.reader, new.last_ms, only_run=new.only_run)
            spelling.readers += 1
            self._spellings.put(key, spelling)
        reading.add(new)
        self._readings.put(row, reading)

    def _fold_oldest(self, key: bytes, spelling: Spelling) -> None:
        named = [each for _, each in self._readings.scan(key) if each.reader != OTHER_READERS]
        for old in sorted(named, key=lambda each: each.last_ms)[: MOST_READERS // 4]:
            self._readings.delete(_reading_key(key, old.reader))
            spelling.readers -= 1
            self._add(key, spelling, replace(old, reader=OTHER_READERS))
        self._spellings.put(key, spelling)

    def _get(self, key: bytes) -> Spelling:
        spelling = self._spellings.get(key)
        assert spelling is not None, "a spelling is listed only while it is kept"
        return spelling

    def _list(self, key: bytes, spelling: Spelling) -> None:
        self._spellings.put(key, spelling)
        self._state[KNOWN].put(node_key(spelling.node) + key, (spelling.node, key))
        if spelling.path:
            self._state[_AT_PATH].put(dataset_key(spelling.path) + key, key)

    def _unlist(self, key: bytes, spelling: Spelling) -> None:
        self._spellings.delete(key)
        self._state[KNOWN].delete(node_key(spelling.node) + key)
        if spelling.path:
            self._state[_AT_PATH].delete(dataset_key(spelling.path) + key)


def _reading_key(spelling: bytes, reader: Job) -> bytes:
    return spelling + text_key(reader.namespace, reader.name, reader.engine)


def spellings_of(state: State, node: Dataset) -> Iterator[bytes]:
    return (key for _, (_, key) in state[KNOWN].scan(node_key(node)))


def columns_named(state: State, node: Dataset) -> set[str]:
    return {name for key in spellings_of(state, node) for name in state[_COLUMNS].get(key) or ()}


def is_view(state: State, node: Dataset) -> bool:
    spellings = (state[SPELLINGS].get(key) for key in spellings_of(state, node))
    return any(spelling and spelling.is_view for spelling in spellings)


def readings_of(state: State, node: Dataset) -> list[ReadRecord]:
    """One for each reader, the latest first."""
    merged: dict[Job, ReadRecord] = {}
    for key in spellings_of(state, node):
        for _, each in state[_READINGS].scan(key):
            merged.setdefault(
                each.reader, ReadRecord(each.reader, each.last_ms, only_run=each.only_run)
            ).add(each)
    return sorted(merged.values(), key=lambda each: (-each.last_ms, each.reader))
