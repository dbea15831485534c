"""Reads a record by way of the part of it that a rerun repeats."""

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from streamproc.formats.format import Context
from streamproc.formats.hive.graph import HiveEdge
from streamproc.formats.hive.reader import HiveReader, RecordHead, partitions_in
from streamproc.formats.hive.statement import read_statement
from streamproc.formats.quoting import has_plain_quotes
from streamproc.formats.reruns import SOME_TIME_S, KnownEvents, RerunReader, key_of, on_day_of
from streamproc.model.reports import Parsed, Report

_ABSENT = Raw(b"null")
_STRINGS_MATTER = Parsed((), "strings matter")
"""In the cache, under a key without a statement's strings: look again under one with them."""


class _Record(RecordHead, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A record with any other key is read in full, as it may be of another format."""

    edges: Raw
    vertices: Raw
    # These are not read.
    version: Raw = _ABSENT
    hash: Raw = _ABSENT
    job_ids: Raw = _ABSENT
    table_location: Raw = _ABSENT


class _Edge(HiveEdge, omit_defaults=True):
    expression: str | None = None


class _Repeated(Struct, rename="camel", gc=False):
    """A smaller record, with stand-ins for what changes. It is what the reader parses."""

    edges: Raw | list[_Edge]
    vertices: Raw
    query_text: str
    user: str | None
    engine: str | None
    database: str | None
    operation_type: str | None
    query_id: str | None
    timestamp: int
    end_time: int | None
    duration: int


_decode = msgspec.json.Decoder(_Record).decode
_decode_edges = msgspec.json.Decoder(list[_Edge]).decode
_encode = msgspec.json.Encoder().encode


class HiveReruns(RerunReader):
    """Parses the repeated part of a record once, and fills in each run's own parts."""

    def __init__(self, context: Context) -> None:
        self._read = HiveReader(context)

    def __call__(self, value: bytes) -> Parsed:
        return self._read(value)

    def read_rerun(self, value: bytes, known: KnownEvents) -> Parsed | None:
        record = _decode(value)
        time_us = record.end_us
        if time_us is None:
            return None
        text = record.query_text or ""
        pieces = text.split("'")
        is_blanked = len(pieces) > 1 and len(pieces) % 2 == 1 and "\\" not in text
        repeated = _Repeated(
            _without_conditions(record.edges) if b"PREDICATE" in value else record.edges,
            record.vertices,
            "''".join(pieces[::2]) if is_blanked else text,
            record.user,
            record.engine,
            record.database,
            record.operation_type,
            None if record.query_id is None else "",
            SOME_TIME_S,
            None if record.end_time is None else 0,
            1,
        )
        key = key_of((repeated, is_blanked))
        parsed = known.get(key)
        if parsed is None:
            parsed = self._first_run(repeated, text, is_blanked)
            known.add(key, parsed)
        if parsed is _STRINGS_MATTER:
            repeated.query_text, is_blanked = text, False
            key = key_of((repeated, is_blanked))
            if (parsed := known.get(key)) is None:
                known.add(key, parsed := self._read(_encode(repeated)))

        reports = []
        for report in parsed.reports:
            report = replace(
                report,
                run_id=record.query_id or "",
                time_us=time_us,
                started_us=report.started_us and record.start_before(time_us),
            )
            if is_blanked and report.partitions:
                report = _with_own_partitions(report, record)
            reports.append(on_day_of(report) if report.dataset_facts else report)
        return Parsed(tuple(reports), parsed.no_lineage)

    def _first_run(self, repeated: _Repeated, text: str, is_blanked: bool) -> Parsed:
        if is_blanked and not has_plain_quotes(repeated.query_text):
            return _STRINGS_MATTER
        parsed, is_from_text = self._read.read(_encode(replace(repeated, query_text=text)))
        return _STRINGS_MATTER if is_blanked and is_from_text else parsed


def _without_conditions(raw: Raw) -> list[_Edge]:
    """A predicate's expression has literals, and is read only to tell statistics."""
    edges = _decode_edges(raw)
    for edge in edges:
        if edge.edge_type == "PREDICATE" and "compute_" not in (edge.expression or ""):
            edge.expression = None
    return edges


def _with_own_partitions(report: Report, record: _Record) -> Report:
    table = report.partitions[0].dataset
    clauses = read_statement(record.query_text or "").clauses_for(table.name, record.database)
    return replace(report, partitions=partitions_in(clauses, table))
