"""The SQL record, and the reports that it gives."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from streamproc.config.settings import Sql
from streamproc.formats.building import short_digest
from streamproc.formats.error_text import safe_error
from streamproc.formats.format import Context, invalid
from streamproc.formats.sql.dialects import dialect_named, find_dialect
from streamproc.formats.sql.script import Script, Session, Step
from streamproc.model.dataset_facts import Used
from streamproc.model.datasets import Dataset, Job, Ref
from streamproc.model.digests import digest_of
from streamproc.model.drops import part_of_drop
from streamproc.model.outcomes import DECLARED, NO_OUTCOME, Outcome
from streamproc.model.records import BadRecord
from streamproc.model.reports import Facts, Lifecycle, Mention, Parsed, Report
from streamproc.model.times import day_of, is_plausible
from streamproc.naming.servers import unnamed_server

if TYPE_CHECKING:
    from streamproc.formats.sql.scripts import ScriptReader

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DBT_SUFFIX = re.compile(r"__dbt_(?:tmp|backup)\w*\Z", re.IGNORECASE)
_LAST_SECOND = 1e11
"""A larger number is in milliseconds."""

_Time = str | Annotated[float, Meta(ge=0, le=1e14)]
_Line = Annotated[int, Meta(ge=0, le=2**53)]


class _Record(Struct):
    sql: str
    dialect: str | None = None
    namespace: str | None = None
    database: str | None = None
    schema: str | None = None
    job: str | None = None
    user: str | None = None
    time: _Time | None = None
    job_namespace: str | None = None
    engine: str | None = None
    failed: bool = False
    error: str | None = None
    rolled_back: bool = False
    """With `failed`: its client undid it, with no error."""
    declared: bool = False
    """It is code, and no run of it."""
    started: _Time | None = None
    ended: _Time | None = None
    rows: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    target: str | None = None
    line: _Line | None = None
    lines: list[tuple[_Line, _Line]] = []
    """For statements from scattered places: each one's line in `sql`, and its line in the file."""
    whole_job: bool = False
    """It has all of its job's statements, so it replaces the job's earlier ones."""


RECORD_KEYS = frozenset(_Record.__struct_fields__)

_decode = msgspec.json.Decoder(_Record).decode


class SqlReader:
    """Reads each record as a run by itself."""

    def __init__(self, context: Context) -> None:
        self._context = context

    @cached_property
    def _scripts(self) -> "ScriptReader":
        from streamproc.formats.sql.scripts import ScriptReader  # sqlglot is slow to import

        return ScriptReader(self._context)

    def __call__(self, value: bytes) -> Parsed:
        record = _decode(value)
        given = Sql(
            dialect=record.dialect,
            namespace=record.namespace,
            database=record.database,
            schema=record.schema,
        )
        session = session_of(self._context, given, record.target)
        time_us = time_us_of(record.time)
        script = self._scripts.read(record.sql, session)
        engine = record.engine or (
            "sql" if session.dialect.name == "ansi" else session.dialect.name
        )
        self._context.check_name(engine, "the engine")
        namespace = record.job_namespace or self._context.dataset(session.namespace, "*").namespace
        base = Report(
            job_namespace=self._context.address(namespace, "the job's namespace"),
            job_name=self._context.job_name(record.job or ""),
            run_id="",
            time_us=time_us,
            phase="whole",
            facts=Facts(engine),
            outcome=_outcome(record, script),
        )
        reader = self._context.job_name(record.user or "") or "select"
        if record.failed:
            # What did not run may well not be SQL.
            facts = Facts(engine, statements=script.statements)
            report = replace(base, job_name=base.job_name or reader, phase="failed", facts=facts)
            return Parsed((report,) if script.statements or record.job else (), "failed")
        reports = tuple(reports_of(base, script, reader, record.whole_job))
        if script.problems:
            fault = script.problems[0].cause, _message(record, script)
            if not reports:
                raise BadRecord(*fault)
            return Parsed(reports, unread=fault)
        if record.whole_job and record.job and time_us:
            # Just before the record's own claims, so that it withdraws only the older ones.
            reports += (replace(base, time_us=time_us - 1, withdraws=("lineage",)),)
        return Parsed(reports, _why_no_lineage(script))


def _outcome(record: _Record, script: Script) -> Outcome | None:
    if record.declared or record.rolled_back:
        return DECLARED
    targets = sorted({each.target for each in script.statements if each.target})
    is_counted = record.rows is not None and len(targets) == 1
    outcome = Outcome(
        row_counts=((targets[0], record.rows or 0),) if is_counted else (),
        started_us=time_us_of(record.started, "started"),
        ended_us=time_us_of(record.ended, "ended"),
    )
    if not record.failed:
        return None if outcome == NO_OUTCOME else outcome
    # dbt builds a model under another name, and failed before it could rename that.
    intended = {Dataset(each.namespace, _DBT_SUFFIX.sub("", each.name)) for each in targets}
    return replace(
        outcome,
        error=safe_error(record.error or ""),
        status="failed" if record.job else "",
        intended=tuple(sorted(intended)) if record.engine == "dbt" else (),
    )


def session_of(context: Context, given: Sql, target: str | None = None) -> Session:
    """Where SQL runs. What is not given is as in the configuration."""
    defaults = context.sql
    dialect = dialect_named(given.dialect or defaults.dialect)
    if defaults.dialect and find_dialect(defaults.dialect) is not dialect:
        defaults = Sql()  # those are of another server
    namespace = given.namespace or defaults.namespace or unnamed_server(dialect.name)
    if namespace == unnamed_server("hive"):
        namespace = context.hive_namespace
    return Session(
        dialect,
        namespace,
        given.database or defaults.database or "",
        given.schema or defaults.schema or "",
        target or None,
    )


def time_us_of(time: str | float | None, key: str = "time") -> int | None:
    if isinstance(time, str):
        try:
            given = datetime.fromisoformat(time)
        except ValueError:
            raise invalid("Expected a time in ISO 8601, or epoch seconds", f"$.{key}") from None
        return (given.replace(tzinfo=given.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
    return None if time is None else round(time * (1_000_000 if time < _LAST_SECOND else 1_000))


def _message(record: _Record, script: Script) -> str:
    first, *others = script.problems
    in_file = [line for start, line in record.lines if start <= first.line]
    line = in_file[-1] if in_file else first.line + (record.line or 1) - 1
    where = f"line {line}" if in_file or record.line else f"line {line} of `$.sql`"
    return f"{where}: {first.message}" + (f" (and {len(others):,} more)" if others else "")


def _why_no_lineage(script: Script) -> str | None:
    if any(each.target and each.sources for each in script.statements):
        return None
    if script.schemas or script.dropped:
        return None
    if any(each.target is None for each in script.statements):
        return "select"
    return "no sources" if script.steps or script.cleared else "no datasets"


def reports_of(base: Report, script: Script, reader: str, whole_job: bool) -> Iterator[Report]:
    """One for each job's work on each target, and one for all the rest."""
    by_target: dict[Dataset | None, list[Step]] = defaultdict(list)
    for step in script.steps:
        by_target[step.statements[0].target].append(step)
    reads = by_target.pop(None, [])
    cleared = {each.dataset for each in script.cleared}
    for target, steps in by_target.items():
        assert target is not None
        for some in [steps] if base.job_name else [[step] for step in steps]:
            yield _write(base, target, some, script, whole_job)

    only_cleared = cleared - by_target.keys()
    mentions = [Mention(each, written=True, lifecycle=Lifecycle("DROP")) for each in script.dropped]
    if not (reads or mentions or script.schemas or only_cleared or script.maybe_read):
        return
    statements = tuple(dict.fromkeys(each for step in reads for each in step.statements))
    job = Job(base.job_namespace, base.job_name or reader, base.facts.engine)
    time_ms = (base.time_us or 0) // 1000
    days = (day_of(time_ms),) if is_plausible(time_ms) else ()
    yield replace(
        base,
        job_name=job.name,
        part=part_of_drop(base.time_us) if mentions and not base.job_name else base.part,
        facts=Facts(job.engine, tuple(mentions), statements=statements),
        schemas=script.schemas,
        removed=tuple(each for each in script.cleared if each.dataset in only_cleared),
        dataset_facts=tuple(
            Used(Ref(each), job, "query", None, days) for each in script.maybe_read
        ),
    )


def _write(
    base: Report, target: Dataset, steps: list[Step], script: Script, whole_job: bool
) -> Report:
    """Statements that replace a table take one another's place. Any others add up."""
    statements = tuple(dict.fromkeys(each for step in steps for each in step.statements))
    # With no time, nothing can say which of two replacements is the newer.
    replaces = base.time_us is not None and any(
        each.effect == "defines" or (each.effect == "replaces" and target not in each.sources)
        for each in statements
    )
    part = "" if replaces or whole_job else short_digest(statements)
    removed = tuple(each for each in script.cleared if each.dataset == target)
    overwrites = removed or any(step.overwrites for step in steps)
    # Only the sources tell apart the pipelines that stage in one table.
    is_view = any(step.is_view for step in steps)
    creates = not is_view and all(each.effect == "defines" for each in statements)
    sources = sorted({source for each in statements for source in each.sources})
    return replace(
        base,
        pipeline=digest_of(sources).hex() if creates and replaces and not base.job_name else "",
        job_name=base.job_name or (f"{target.name}#{part}" if part else target.name),
        part=part if base.job_name else "",
        facts=Facts(base.facts.engine, statements=statements),
        partitions=tuple(sorted({each for step in steps for each in step.partitions})),
        defines_view=is_view,
        overwritten=(target,) if overwrites and not any(each.values for each in removed) else (),
        removed=tuple(each for each in removed if each.values),
    )
