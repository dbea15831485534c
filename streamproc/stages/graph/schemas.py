"""Each table's schemas by event time, and the one that a statement is bound with.

A view or a CREATE TABLE AS whose columns depend on other tables is stored as its statement, and is
bound when it is asked for. So nothing here is derived from another row, and no order of arrival
can leave a row out of date.
"""

from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from typing import get_args

from msgspec import Struct, msgpack
from msgspec.structs import replace

from streamproc.model.dataset_facts import SchemaKind, SchemaSeen
from streamproc.model.datasets import Dataset, Ref
from streamproc.model.digests import digest_of
from streamproc.model.schemas import Column, ColumnChange, RunStatement
from streamproc.stages.graph.dataset_facts import FactHandler
from streamproc.stages.graph.raw_names import name_keys_of
from streamproc.stages.graph.resolver import Resolver
from streamproc.stages.sql_claims import SchemaOf, bind_statement, columns_used
from streamproc.state.tables import State, Table

MAX_PERIODS = 100
MAX_DEFINITIONS = 100
"""How many definitions are followed upstream for one statement."""

_LATEST = 2**62
_KINDS = get_args(SchemaKind)
_ALTERED = _KINDS.index("altered")

Columns = tuple[str, ...] | None


class _Period(Struct, frozen=True, order=True, array_like=True, gc=False):
    """One sighting of a schema or, once a table has too many, several in a row."""

    first_us: int
    """0 for an event with no time, and below that for a schema that may be stale."""
    precedence: int
    """Of schemas of one time, the greatest is the last."""
    digest: bytes
    last_us: int


_PERIODS = Table("schema-periods", list[_Period], on_rebuild="merge")
"""By name key: when each of its schemas was seen, in order."""

_SCHEMAS = Table("schema", SchemaSeen, large=True, on_rebuild="merge")
"""By name key and digest: each schema that has a period, without its times."""

SCHEMA_TABLES = (_PERIODS, _SCHEMAS)


def schema_row_until(key: bytes, value: bytes, until_us: int) -> bytes:
    """Any stored row, less the sightings of schemas that are later than a time."""
    if not key.startswith(_PERIODS.prefix):
        return value
    periods = _PERIODS.decode(value)
    return msgpack.encode([each for each in periods if each.first_us % _LATEST <= until_us])


class SchemasHandler(FactHandler[SchemaSeen]):
    """Stores schemas, and tells `RawNames.changed` of the tables whose statements may bind anew."""

    fact_type = SchemaSeen

    def store(self, fact: SchemaSeen) -> None:
        key, name = self.names.add(fact.dataset)
        if not name.has_schema:
            name.has_schema = True
            self.names.put(key, name)
        schema = replace(fact, times_us=())
        digest = digest_of(schema)
        before = self.state[_PERIODS].get(key) or []
        of_node = [period for period, _ in _history(self.state, name.node)]
        periods = before
        for time_us in fact.times_us:
            time_us -= _LATEST if fact.kind == "stale" else 0
            new = _Period(time_us, _KINDS.index(fact.kind) + fact.step, digest, time_us)
            periods = _thinned(_with(periods, new))
            if not (fact.columns and _repeats(of_node, new)):
                self.names.changed.add(name.node)
        if periods == before:
            return
        self.state[_PERIODS].put(key, periods)
        had, has = ({period.digest for period in each} for each in (before, periods))
        if digest in has - had:
            self.state[_SCHEMAS].put(key + digest, schema)
            if each := fact.statement:  # so that a symlink that moves a source is noticed
                for source in each.statement.sources:
                    self.names.add(each.ref(source))
        for gone in had - has:
            self.state[_SCHEMAS].delete(key + gone)
            self.names.changed.add(name.node)

    def forget(self, name_key: bytes) -> None:
        for period in self.state[_PERIODS].get(name_key) or ():
            self.state[_SCHEMAS].delete(name_key + period.digest)
        self.state[_PERIODS].delete(name_key)


FACT_HANDLERS = (SchemasHandler,)


def _history(state: State, node: Dataset) -> list[tuple[_Period, bytes]]:
    """The periods under all of a node's names, each with its name's key."""
    keys = name_keys_of(state, node)
    return sorted((period, key) for key in keys for period in state[_PERIODS].get(key) or ())


def _repeats(periods: list[_Period], new: _Period) -> bool:
    """Whether the schema that was in force at that time anyway is the same, and no other."""
    earlier = [each for each in periods if each.first_us <= new.first_us]
    tied = [each for each in earlier if each.first_us == earlier[-1].first_us]
    return {each.digest for each in tied} == {new.digest}


def _with(periods: list[_Period], new: _Period) -> list[_Period]:
    """Add a sighting. One of another schema splits the period that it falls in."""
    result = {new}
    for each in periods:
        if not each.first_us <= new.first_us <= each.last_us:
            result.add(each)
        elif each.digest == new.digest:
            return periods
        else:
            result |= {replace(each, last_us=each.first_us), replace(each, first_us=each.last_us)}
    return sorted(result)


def _thinned(periods: list[_Period]) -> list[_Period]:
    """Join the oldest neighbours that have one schema. With none, forget the second oldest."""
    while len(periods) > MAX_PERIODS:
        pairs = range(len(periods) - 1)
        at = next((n for n in pairs if periods[n].digest == periods[n + 1].digest), None)
        if at is None:
            periods = [periods[0], *periods[2:]]
        else:
            joined = replace(periods[at], last_us=periods[at + 1].last_us)
            periods = [*periods[:at], joined, *periods[at + 2 :]]
    return periods


def schemas_of(state: State, node: Dataset) -> Iterator[SchemaSeen]:
    """Every schema that is kept of a node, in no order."""
    for key in name_keys_of(state, node):
        yield from (schema for _, schema in state[_SCHEMAS].scan(key))


def schemas_over_time(
    state: State, node: Dataset
) -> Iterator[tuple[int, tuple[Column, ...], bool]]:
    """Each sighting's time and columns, where they can be told, and whether it may be stale."""
    for period, key in _history(state, node):
        schema = state[_SCHEMAS].get(key + period.digest)
        assert schema is not None, "a schema is kept while it has a period"
        is_stale = schema.kind == "stale"
        time_us = period.first_us + (_LATEST if is_stale else 0)
        columns = schema.columns or tuple(
            map(Column, Schemas(state).at(time_us or 1)(Ref(node)) or ())
        )
        if columns:
            yield time_us, columns, is_stale


class Schemas:
    """Finds the schemas for one claim or read. The limit on definitions is for all it is asked."""

    def __init__(self, state: State, resolver: Resolver | None = None) -> None:
        self._state = state
        self._resolver = resolver or Resolver(state)
        self._histories: dict[Dataset, list[tuple[_Period, bytes]]] = {}
        self._defined: dict[tuple[bytes, int], Columns] = {}

    @property
    def consulted(self) -> list[Dataset]:
        """The nodes on whose schemas the answers so far depend, however far upstream."""
        return sorted(self._histories)

    def at(self, time_us: int | None) -> SchemaOf:
        """The schemas in force then, or else the earliest. With no time, the latest."""
        return partial(self._columns, time_us or _LATEST)

    def _columns(self, time_us: int, ref: Ref) -> Columns:
        node = self._resolver.node(ref)
        if node not in self._histories:
            self._histories[node] = _history(self._state, node)
        history = self._histories[node]
        if not history:
            return None
        until_us = max(time_us, history[0][0].first_us)
        end = bisect_right(history, until_us, key=lambda each: each[0].first_us)
        start = end
        while start and history[start - 1][0].precedence >= _ALTERED:
            start -= 1
        columns = self._agreed(history[:start], time_us) if start else None
        for period, key in history[start:end]:
            columns = columns and _altered(columns, self._schema(period, key).changes)
        if columns is None and end < len(history):
            # What was seen next, as by a catalog, is the table that this statement left.
            following = self._schema(*history[end])
            if following.kind == "stated":
                return tuple(column.name for column in following.columns)
        return columns

    def _agreed(self, history: list[tuple[_Period, bytes]], time_us: int) -> Columns:
        """The last schema's columns, unless another of the same time and kind has others."""
        last, _ = history[-1]
        answers = {
            self._columns_in(period, key, time_us)
            for period, key in history
            if (period.first_us, period.precedence) == (last.first_us, last.precedence)
        }
        return answers.pop() if len(answers) == 1 else None

    def _columns_in(self, period: _Period, key: bytes, time_us: int) -> Columns:
        schema = self._schema(period, key)
        each = schema.statement
        if each is None:
            return tuple(column.name for column in schema.columns)
        ran_us = max(period.first_us, min(time_us, period.last_us)) if period.last_us else _LATEST
        asked = (period.digest, ran_us)
        if asked not in self._defined and len(self._defined) < MAX_DEFINITIONS:
            self._defined[asked] = None  # which a cycle then finds
            # Sources go first, so that the stack does not hold a binding for each level.
            refs = map(each.ref, each.statement.sources)
            known = {ref: self._columns(ran_us, ref) for ref in refs}
            self._defined[asked] = bind_statement(each, known.get).columns
        return self._defined.get(asked)

    def _schema(self, period: _Period, key: bytes) -> SchemaSeen:
        schema = self._state[_SCHEMAS].get(key + period.digest)
        assert schema is not None, "a schema is kept while it has a period"
        return schema


def columns_used_at(
    state: State, each: RunStatement, source: Ref, time_us: int
) -> tuple[tuple[str, ...], bool]:
    """The columns that it used then, and whether it may use others, then or with newer schemas."""
    then, was_open = columns_used(each, Schemas(state).at(time_us))[source]
    now, is_open = columns_used(each, Schemas(state).at(None))[source]
    has_more = {name.casefold() for name in now} - {name.casefold() for name in then}
    return then, was_open or is_open or bool(has_more)


def _altered(columns: tuple[str, ...], changes: tuple[ColumnChange, ...]) -> tuple[str, ...]:
    for old, new in changes:
        names = [new if name.casefold() == old.casefold() else name for name in columns]
        columns = tuple(dict.fromkeys(filter(None, names if old else [*names, new])))
    return columns
