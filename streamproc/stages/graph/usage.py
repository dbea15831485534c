"""The columns that runs have named in a dataset, and who has read it without making lineage.

Both only add up: a newer query does not replace an older one. They go with their raw name.
"""

from collections.abc import Callable, Container, Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from streamproc.model.dataset_facts import ColumnsSeen, Read
from streamproc.model.datasets import Dataset, Job, Ref
from streamproc.model.schemas import RunStatement
from streamproc.stages.graph.dataset_facts import FactHandler
from streamproc.stages.graph.raw_names import RAW_NAMES, RawName, name_keys_of
from streamproc.stages.graph.retirements import retirement_of
from streamproc.stages.graph.schemas import columns_used_at, schemas_of
from streamproc.state.keys import text_key, text_parts
from streamproc.state.tables import State, Table

_NAME_KEY_BYTES = 16

MAX_READERS = 200
MAX_COLUMNS = 20_000
MAX_STATEMENTS = 20
"""Of one reader's statements, the oldest beyond these are bound for good and may use any column."""
OTHER_READERS = Job("", "others", "")
"""The readers over `MAX_READERS`, as one. Their names are lost, but their columns are kept."""


class ReadRecord(Struct, array_like=True):
    """When one reader last read one dataset, in event time."""

    reader: Job
    last_ms: int
    columns: dict[str, int] = field(default_factory=dict)
    """When it last read each column."""
    unlisted_ms: int | None = None
    """The last read that did not say which columns it used."""
    only_run: str = ""
    """The run's id, if all these reads are of one run."""
    ongoing: bool = False
    """The last read is by a streaming run that has not completed."""
    from_sql: bool = False
    """All these reads are known from their SQL."""
    statements: list[tuple[RunStatement, int]] = field(default_factory=list)
    """Those whose columns depend on schemas, each with its last time. `reads_of` binds them."""

    def is_since(self, since_ms: int | None) -> bool:
        """Whether it has read since then. A streaming job may read long after its last event."""
        return since_ms is None or self.last_ms >= since_ms or self.ongoing

    def without(self, has_ended: Callable[[str | None, int], bool]) -> "ReadRecord | None":
        """What is left of it, given whether the read of a column, or of any, at a time is over."""
        if has_ended(None, self.last_ms):
            return None
        unlisted_ms = self.unlisted_ms
        return replace(
            self,
            columns={name: ms for name, ms in self.columns.items() if not has_ended(name, ms)},
            unlisted_ms=None
            if unlisted_ms is None or has_ended(None, unlisted_ms)
            else unlisted_ms,
            statements=[(each, ms) for each, ms in self.statements if not has_ended(None, ms)],
        )

    def add(self, other: "ReadRecord") -> None:
        """Merge other reads into these."""
        if self.only_run != other.only_run:
            self.only_run = ""
        self.from_sql &= other.from_sql
        if other.statements:
            oldest_first = sorted(self.statements + other.statements, key=lambda each: each[1])
            self.statements = sorted(dict(oldest_first).items(), key=lambda each: each[1])
        if other.last_ms >= self.last_ms:
            self.last_ms = other.last_ms
            self.ongoing = other.ongoing
        unlisted = [self.unlisted_ms, other.unlisted_ms]
        for column, time_ms in other.columns.items():
            if column in self.columns or len(self.columns) < MAX_COLUMNS:
                self.columns[column] = max(time_ms, self.columns.get(column, time_ms))
            else:  # a column that does not fit must not look unread
                unlisted.append(time_ms)
        self.unlisted_ms = max((ms for ms in unlisted if ms is not None), default=None)


COLUMNS = Table("named-columns", list[str], large=True, on_rebuild="merge")
"""By name key: every column that a run has ever named, sorted. Dropped columns stay."""

READS = Table("reading", ReadRecord, large=True, on_rebuild="merge")
"""By name key and reader: that reader's last reads."""


class ColumnsHandler(FactHandler[ColumnsSeen]):
    """Collects each dataset's columns, and whether it is a view."""

    fact_type = ColumnsSeen

    def store(self, fact: ColumnsSeen) -> None:
        key, name = self.names.add(fact.dataset)
        if fact.is_view and not name.is_view:
            name.is_view = True
            self.names.put(key, name)
        known = self.state[COLUMNS].get(key) or []
        room = MAX_COLUMNS - len(known)
        if new := sorted(set(fact.columns).difference(known))[:room]:
            self.state[COLUMNS].put(key, sorted(known + new))
            self.names.described.add(name.node)  # a pattern may tag the new ones

    def forget(self, name_key: bytes) -> None:
        self.state[COLUMNS].delete(name_key)


class ReadsHandler(FactHandler[Read]):
    """Keeps one `ReadRecord` for each reader of a dataset."""

    fact_type = Read

    def store(self, fact: Read) -> None:
        key, name = self.names.add(fact.dataset)
        record = ReadRecord(
            reader=fact.reader,
            last_ms=fact.time_ms,
            columns=dict.fromkeys(fact.columns or (), fact.time_ms),
            unlisted_ms=fact.time_ms if fact.columns is None else None,
            only_run=fact.run_id,
            ongoing=fact.ongoing,
            from_sql=fact.from_sql,
            statements=[(fact.statement, fact.time_ms)] if fact.statement else [],
        )
        self._merge(key, name, record)
        if name.readers > MAX_READERS:
            self._merge_oldest_readers(key, name)

    def forget(self, name_key: bytes) -> None:
        reads = self.state[READS]
        for key, _ in list(reads.scan(name_key)):
            reads.delete(key)

    def _merge(self, name_key: bytes, name: RawName, new: ReadRecord) -> None:
        reads = self.state[READS]
        key = _read_key(name_key, new.reader)
        record = reads.get(key)
        if record is None:
            record = _empty_record(new)
            name.readers += 1
            self.names.put(name_key, name)
        record.add(new)
        record = _bound(self.state, name.ref, record, keep=MAX_STATEMENTS)
        reads.put(key, record)

    def _merge_oldest_readers(self, name_key: bytes, name: RawName) -> None:
        reads = self.state[READS]
        named = [record for _, record in reads.scan(name_key) if record.reader != OTHER_READERS]
        for old in sorted(named, key=lambda record: record.last_ms)[: MAX_READERS // 4]:
            reads.delete(_read_key(name_key, old.reader))
            name.readers -= 1
            self._merge(name_key, name, replace(old, reader=OTHER_READERS))
        self.names.put(name_key, name)


FACT_HANDLERS = (ColumnsHandler, ReadsHandler)


def _read_key(name_key: bytes, reader: Job) -> bytes:
    return name_key + text_key(reader.namespace, reader.name, reader.engine)


def _empty_record(first: ReadRecord) -> ReadRecord:
    """A record to add `first` to, which then equals it within the limit on columns."""
    return ReadRecord(first.reader, first.last_ms, only_run=first.only_run, from_sql=first.from_sql)


def _bound(state: State, source: Ref, record: ReadRecord, keep: int = 0) -> ReadRecord:
    """The record with all but its last `keep` statements replaced by the columns that they use."""
    count = len(record.statements) - keep
    if count <= 0:
        return record
    bound = replace(record, columns=dict(record.columns), statements=record.statements[count:])
    for each, time_ms in record.statements[:count]:
        columns, is_open = columns_used_at(state, each, source, time_ms * 1000 + 999)
        times = dict.fromkeys(columns, time_ms)
        unlisted_ms = time_ms if is_open or keep else None  # no later schema can bind it again
        bound.add(replace(bound, columns=times, unlisted_ms=unlisted_ms, statements=[]))
    return bound


def columns_named(state: State, node: Dataset) -> set[str]:
    """Every column that a run has named in a node, under any of its raw names."""
    named = {name for key in name_keys_of(state, node) for name in state[COLUMNS].get(key) or ()}
    for schema in schemas_of(state, node):
        named.update(column.name for column in schema.columns)
        named.update(new for _, new in schema.changes if new)
    return named


def is_view(state: State, node: Dataset) -> bool:
    names = (state[RAW_NAMES].get(key) for key in name_keys_of(state, node))
    return any(name and name.is_view for name in names)


def readers_by_key(state: State) -> Iterator[tuple[bytes, Job]]:
    """The name key and the reader of every record that names one. No row is decoded."""
    for key in state.keys(READS):
        reader = Job(*text_parts(key[_NAME_KEY_BYTES:]))
        if reader != OTHER_READERS:
            yield key[:_NAME_KEY_BYTES], reader


def last_reads_ms(state: State, readers: Container[tuple[str, str]]) -> dict[tuple[str, str], int]:
    """When each of some readers, by namespace and name, last read anything. It scans every key."""
    times: dict[tuple[str, str], int] = {}
    for name_key, reader in readers_by_key(state):
        name = reader.namespace, reader.name
        if name in readers and (read := state[READS].get(_read_key(name_key, reader))):
            times[name] = max(read.last_ms, times.get(name, 0))
    return times


def unretired(state: State, read: ReadRecord, until_us: int | None = None) -> ReadRecord | None:
    """Without what was read before its reader was retired."""
    retired = retirement_of(state, read.reader, until_us)
    return read.without(lambda _, time_ms: retired.ends(time_ms * 1000)) if retired else read


def reads_of(state: State, node: Dataset, until_us: int | None = None) -> list[ReadRecord]:
    """One record for each reader of a node, the latest first. Later retirements do not count."""
    merged: dict[Job, ReadRecord] = {}
    for key in name_keys_of(state, node):
        name = state[RAW_NAMES].get(key)
        for _, stored in state[READS].scan(key):
            record = _bound(state, name.ref, stored) if name else stored
            if record.reader not in merged:
                merged[record.reader] = _empty_record(record)
            merged[record.reader].add(record)
    left = filter(None, (unretired(state, each, until_us) for each in merged.values()))
    return sorted(left, key=lambda record: (-record.last_ms, record.reader))
