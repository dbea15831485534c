"""One report per table that a record wrote, or one for what a query read."""

import re
from functools import cached_property, partial
from typing import TYPE_CHECKING

import msgspec
from cachetools import LRUCache
from msgspec import Struct
from msgspec.structs import replace

from streamproc.formats.format import Context, invalid
from streamproc.formats.hive.graph import HiveEdge, HiveGraph, HiveVertex, WrittenTable, read_graph
from streamproc.formats.hive.hashes import hashes_all
from streamproc.formats.hive.named_columns import unreported_columns
from streamproc.formats.hive.statement import Clause, HiveStatement, read_statement
from streamproc.formats.reruns import RerunCache
from streamproc.formats.sql.dialects import dialect_named
from streamproc.formats.sql.reader import reports_of
from streamproc.formats.sql.row_columns import row_columns
from streamproc.formats.sql.script import Script, Session
from streamproc.model.dataset_facts import Used, UseKind
from streamproc.model.datasets import Dataset, Job, Ref
from streamproc.model.partitions import DYNAMIC
from streamproc.model.reports import (
    ANY_NAMESPACE,
    EMPTY_WRITE,
    FROM_TEXT,
    Facts,
    Parsed,
    Partition,
    Report,
)
from streamproc.model.times import day_of, is_plausible

if TYPE_CHECKING:
    from streamproc.formats.sql.scripts import ScriptReader

_CACHED_WRITES = 1_000
_CACHED_LENGTH = 8_000
_STATISTICS = re.compile(r"\b(?:compute_stats|(?:ndv_)?compute_bit_vector\w*)(?=\()")
_AGGREGATE = re.compile(r"\b(?:min|max|avg|count)\(")


class RecordHead(Struct, rename="camel", gc=False):
    """What is read from a lineage record of Hive or Impala, beside its graph."""

    query_text: str | None = None
    user: str | None = None
    timestamp: int | None = None
    # Hive's own
    engine: str | None = None
    database: str | None = None
    duration: int | None = None
    # Impala's own
    query_id: str | None = None
    end_time: int | None = None
    operation_type: str | None = None

    @property
    def is_impala(self) -> bool:
        return self.engine is None and (self.query_id is not None or self.end_time is not None)

    def start_before(self, end_us: int | None) -> int | None:
        """When the statement began, if that was before its end."""
        start_us = (self.timestamp or 0) * 1_000_000
        return start_us if 0 < start_us < (end_us or 0) else None

    @property
    def end_us(self) -> int | None:
        """When the statement ended. Its times are in seconds, and `duration` in milliseconds."""
        if self.end_time:
            time_us = self.end_time * 1_000_000
            path = "$.endTime"
        elif self.timestamp is not None:
            time_us = (self.timestamp * 1_000 + (self.duration or 0)) * 1_000
            path = "$.timestamp"
        else:
            return None
        if time_us.bit_length() > 63:
            raise invalid("Expected epoch seconds that fit in 64 bits as microseconds", path)
        return time_us


class _Record(RecordHead, kw_only=True):
    edges: list[HiveEdge]
    vertices: list[HiveVertex]


class _Expression(Struct):
    expression: object = None


class _Expressions(Struct):
    """Decoded apart and seldom, since their literals would make each rerun's graph a new one."""

    edges: list[_Expression]


_decode = msgspec.json.Decoder(_Record).decode
_decode_expressions = msgspec.json.Decoder(_Expressions).decode


def _without_statistics(record: _Record, statement: HiveStatement, value: bytes) -> list[HiveEdge]:
    """Statistics that Hive gathers go into no table, though it points them at some column."""
    if b"compute_" not in value or _STATISTICS.search(statement.skeleton):
        return record.edges
    expressions = [str(each.expression) for each in _decode_expressions(value).edges]
    if not any(map(_STATISTICS.search, expressions)):
        return record.edges
    edges: list[HiveEdge] = []
    filled: set[int] = set()
    for edge, expression in zip(record.edges, expressions, strict=True):
        is_statistic = bool(_STATISTICS.search(expression))
        if edge.edge_type == "PROJECTION" and not is_statistic:
            # Hive 4 also gathers with plain aggregates. A column's own projection comes first.
            is_statistic = filled >= set(edge.targets) and bool(_AGGREGATE.search(expression))
            filled.update(edge.targets)
        edges.append(replace(edge, targets=[]) if is_statistic else edge)
    return edges


def _hashing_edges(statement: HiveStatement, value: bytes) -> tuple[int, ...]:
    text = statement.skeleton
    if not ("md5" in text or "sha" in text or "hash" in text or "crc32" in text):
        return ()
    edges = enumerate(_decode_expressions(value).edges)
    return tuple(at for at, edge in edges if hashes_all(str(edge.expression)))


def _only_qualified(parts: tuple[str, ...], usual: Dataset) -> Dataset:
    return usual if len(parts) > 1 else Dataset(ANY_NAMESPACE, parts[0])


def partitions_in(clauses: list[Clause], table: Dataset) -> tuple[Partition, ...]:
    partitions = {clause.partition for clause in clauses if clause.partition}
    partitions |= {((DYNAMIC, ""), *c.partition) for c in clauses if c.is_dynamic}
    return tuple(Partition(table, values) for values in sorted(partitions))


class HiveReader:
    """Parses records. Each is a single-event run, of a job that is made up: records name none."""

    def __init__(self, context: Context) -> None:
        self._namespace = context.address(context.hive_namespace, "hive.namespace")
        self._graphs = RerunCache(partial(read_graph, context))
        self._context = context
        self._completed: LRUCache[tuple[str, str | None, bytes], Facts] = LRUCache(_CACHED_WRITES)

    @cached_property
    def _scripts(self) -> "ScriptReader":
        from streamproc.formats.sql.scripts import ScriptReader  # sqlglot is slow to import

        return ScriptReader(self._context)

    def __call__(self, value: bytes) -> Parsed:
        return self.read(value)[0]

    def read(self, value: bytes) -> tuple[Parsed, bool]:
        """Also says whether the lineage was sought in the statement's text, strings and all."""
        record = _decode(value)
        statement = read_statement(record.query_text or "")
        is_query = statement.is_query or record.operation_type == "SELECT"
        engine = "impala" if record.is_impala else "hive"
        edges = _without_statistics(record, statement, value)
        hashing = () if is_query else _hashing_edges(statement, value)
        written, read = self._graphs.get(
            HiveGraph(engine, is_query, edges, record.vertices, hashing)
        )

        if written:
            first, *others = (self._write(record, statement, table) for table in written)
            sources = [
                each.source.name
                for table in written
                for lineage in table.facts.declared or ()
                for each in lineage.inputs
            ]
            return Parsed((self._with_uses(first, record, statement, sources), *others)), False
        if record.operation_type == "CREATETABLE":
            return Parsed((), "no datasets"), False
        report = Report(
            job_namespace=self._namespace,
            job_name=record.user or "select",
            run_id=record.query_id or "",
            time_us=record.end_us,
            phase="whole",
            facts=read,
            lists_columns=True,
        )
        if not is_query and (statement.is_write or not record.edges):
            report = replace(report, facts=Facts(engine))
            if statement.is_write and (from_text := self._writes_in_text(report, record)):
                return Parsed(from_text), True
            empty = self._with_uses(report, record, statement, [])
            return Parsed((empty,) if empty.dataset_facts else (), EMPTY_WRITE), statement.is_write
        sources = [mention.dataset.name for mention in read.mentions]
        return Parsed((self._with_uses(report, record, statement, sources),), "select"), False

    def _writes_in_text(self, report: Report, record: _Record) -> tuple[Report, ...]:
        """For a write that came with no lineage. Empty unless its text is read in full."""
        session = Session(dialect_named("hive"), self._namespace, record.database or "")
        # Impala does not say which database is current.
        resolve = None if record.database else _only_qualified
        script = self._scripts.read(record.query_text or "", session, resolve)
        tables = (t for each in script.statements for t in (*each.sources, each.target) if t)
        if script.problems or any(table.namespace == ANY_NAMESPACE for table in tables):
            return ()
        steps = (s for s in script.steps if any(e.target and e.sources for e in s.statements))
        started_us = record.start_before(report.time_us)
        base = replace(report, job_name="", lists_columns=False, started_us=started_us)
        # The text may name a view for its tables, so it must not replace what Hive has reported.
        return tuple(
            each if "#" in each.job_name else replace(each, pipeline=FROM_TEXT)
            for each in reports_of(base, Script(tuple(steps)), report.job_name, whole_job=False)
        )

    def _with_uses(
        self, report: Report, record: _Record, statement: HiveStatement, sources: list[str]
    ) -> Report:
        """Add what the statement's text may use beyond the sources that its record reports."""
        unreported = unreported_columns(statement.skeleton, record.database, sources)
        if not unreported:
            return report
        job = Job(report.job_namespace, report.job_name, report.facts.engine)
        kind: UseKind = "query" if report.lists_columns else "statement"
        time_ms = (report.time_us or 0) // 1000
        days = (day_of(time_ms),) if is_plausible(time_ms) else ()
        targets = [mention.dataset for mention in report.facts.mentions if mention.written]
        context = self._context
        tables = [context.dataset(context.hive_namespace, name) for name in unreported]
        uses = tuple(
            Used(Ref(table), job, kind, columns, days, feeds_itself=targets == [table])
            for table, columns in zip(tables, unreported.values(), strict=True)
        )
        return replace(report, dataset_facts=report.dataset_facts + uses)

    def _with_row_columns(self, record: _Record, statement: HiveStatement, facts: Facts) -> Facts:
        """Hive reports the columns that filter and join, and not those that group or sort."""
        if not facts.declared or " by " not in statement.skeleton:
            return facts
        key = (statement.skeleton, record.database, facts.digest)
        if key in self._completed:
            return self._completed[key]
        session = Session(dialect_named("hive"), self._namespace, record.database or "")
        script = self._scripts.read(record.query_text or "", session)
        reported = {each.target: each.inputs for each in facts.declared}
        added = row_columns(script, reported, {}, {})
        completed = replace(facts, statements=added, from_plan=True) if added else facts
        if len(statement.skeleton) <= _CACHED_LENGTH:
            self._completed[key] = completed
        return completed

    def _write(self, record: _Record, statement: HiveStatement, table: WrittenTable) -> Report:
        """The report of one written table.

        Statements that replace the table share one job, so that the newest wins. Any other gets a
        job for its own sources and links, so that different ones add up.
        """
        clauses = statement.clauses_for(table.dataset.name, record.database)
        time_us = record.end_us
        # With no time, nothing can say which of two replacements is the newer.
        replaces = time_us is not None and clauses and all(clause.replaces for clause in clauses)
        name = table.dataset.name if replaces else f"{table.dataset.name}#{table.digest}"
        return Report(
            job_namespace=self._namespace,
            job_name=name,
            run_id=record.query_id or "",
            time_us=time_us,
            phase="whole",
            facts=self._with_row_columns(record, statement, table.facts),
            partitions=partitions_in(clauses, table.dataset),
            defines_view=any(clause.is_view for clause in clauses),
            started_us=record.start_before(time_us),
            overwritten=(table.dataset,)
            if any(c.replaces and not c.is_view for c in clauses)
            else (),
        )
