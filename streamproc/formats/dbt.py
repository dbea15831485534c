"""One node of a dbt project, as `files.dbt` makes it from the project's artifacts."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from streamproc.formats.building import why_no_lineage
from streamproc.formats.dbt_tests import several_tables_uses
from streamproc.formats.error_text import safe_error
from streamproc.formats.format import Context, Format
from streamproc.formats.sql.dialects import dialect_named, find_dialect
from streamproc.formats.sql.reader import reports_of, time_us_of
from streamproc.formats.sql.script import Script, Session
from streamproc.model.datasets import Dataset
from streamproc.model.descriptions import Description, Role, encode_descriptions
from streamproc.model.outcomes import (
    DECLARED,
    MAX_LABEL_LENGTH,
    Assertion,
    Outcome,
    worst_assertions,
)
from streamproc.model.reports import Facts, Mention, Parsed, Report
from streamproc.model.schemas import Column, Schema
from streamproc.naming.jobs import DBT_NAMESPACE, dbt_job_name
from streamproc.naming.servers import unnamed_server

if TYPE_CHECKING:
    from streamproc.formats.sql.scripts import ScriptReader

_ENGINE = "dbt"

Status = Literal["ran", "failed", "declared"]
"""A model is only "declared" where its code was not compiled, so that just its tables are known."""

TableName = tuple[str, ...]
"""A database, where there is one, a schema and a table, with no quotes."""


class DbtResult(Struct, frozen=True, omit_defaults=True):
    """What became of a node in a command that builds or tests."""

    status: str
    """As dbt has it."""
    invocation: str = ""
    started: str | None = None
    ended: str | None = None
    error: str = ""
    rows: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    test: str = ""
    tested: tuple[TableName, ...] = ()
    column: str = ""


class DbtNode(Struct, frozen=True, omit_defaults=True, rename={"unique_id": "dbt_unique_id"}):
    """What one node builds and reads, or with `columns`, what the catalog says of its table."""

    unique_id: str
    adapter: str | None = None
    namespace: str | None = None
    time: str | None = None
    status: Status = "ran"
    checksum: str = ""
    """Of the node's file, its `settings`, and the macros and ephemeral models that it uses."""
    settings: str = ""
    """A digest of those that decide which rows it keeps, such as `unique_key`."""
    uses_variables: bool = False
    """Its SQL may differ though its checksum does not."""
    file: str = ""
    """Its path in the project."""
    database: str | None = None
    table: TableName = ()
    is_view: bool = False
    sql: str | None = None
    depends_on: tuple[TableName, ...] = ()
    columns: tuple[tuple[str, str], ...] = ()
    """Each with its type."""
    result: DbtResult | None = None
    description: Description | None = None
    described_at: str | None = None
    """The time of the manifest."""
    is_source: bool = False
    """It only describes `table`."""
    project: str = ""
    """The name of the project, of which the node's own package may be a dependency."""


class KnownTables(Struct, frozen=True):
    """Gives a node's tables the names that dbt's events do, however its SQL quotes them."""

    tables: tuple[tuple[TableName, Dataset], ...]

    def __call__(self, parts: TableName, otherwise: Dataset) -> Dataset:
        typed = ".".join(parts).lower()
        found = {dataset for name, dataset in self.tables if ".".join(name).lower() == typed}
        return found.pop() if len(found) == 1 else otherwise


def session_of_node(context: Context, node: DbtNode) -> tuple[Session, KnownTables]:
    """Where a node's SQL runs, and the tables that it builds and refers to."""
    defaults, dialect = context.sql, find_dialect(node.adapter or "")
    is_same = not defaults.dialect or find_dialect(defaults.dialect) is dialect
    namespace = node.namespace or (is_same and defaults.namespace) or unnamed_server(node.adapter)
    if namespace == unnamed_server("hive"):
        namespace = context.hive_namespace
    names = filter(None, (node.table, *node.depends_on))
    tables = {name: context.table(namespace, ".".join(name)) for name in names}
    session = Session(
        dialect or dialect_named(None),
        namespace,
        node.database or "",
        target=tables.get(node.table),
    )
    return session, KnownTables(tuple(tables.items()))


_decode = msgspec.json.Decoder(DbtNode).decode


class _NodeReader:
    """Reads each node as a run by itself."""

    def __init__(self, context: Context) -> None:
        self._context = context

    @cached_property
    def _scripts(self) -> "ScriptReader":
        from streamproc.formats.sql.scripts import ScriptReader  # sqlglot is slow to import

        return ScriptReader(self._context)

    def __call__(self, value: bytes) -> Parsed:
        node = _decode(value)
        session, known = session_of_node(self._context, node)
        tables = dict(known.tables)
        target = tables.get(node.table)
        base = replace(self._base(node), outcome=_outcome(node.result, tables, target))
        if node.description:
            role: Role = "declares" if node.is_source else "writes"
            base = replace(
                base,
                descriptions=encode_descriptions([(target, role, node.description)]),
                described_us=time_us_of(node.described_at),
            )
        if node.is_source:
            return Parsed((base,))
        if target and node.columns:
            schema = Schema(target, tuple(Column(*column) for column in node.columns))
            return Parsed((replace(base, schemas=(schema,)),))

        script = Script()
        if node.sql:
            script = self._scripts.read(node.sql, session, known)
        parents = [tables[name] for name in node.depends_on if name]
        if node.unique_id.startswith("test."):
            read = set(parents).union(*(each.sources for each in script.statements))
            base = replace(base, dataset_facts=several_tables_uses(base, read))
        reports = tuple(_reports(base, node, script, target, parents))
        if node.status == "failed":
            return Parsed(reports, "failed")  # what did not run may well not be SQL
        if script.problems:
            first = script.problems[0]
            message = (
                f"{node.unique_id[:200]}, line {first.line} of its compiled SQL: {first.message}"
            )
            return Parsed(reports, unread=(first.cause, message))
        if script.steps:
            return Parsed(reports, None if any(s.target for s in script.statements) else "select")
        return Parsed(reports, why_no_lineage(reports[0].facts, finished=True))

    def _base(self, node: DbtNode) -> Report:
        time_us = time_us_of(node.time)
        if time_us and node.status == "declared":
            # This is in 1970, and so counts as no time. It ranks below every build, and still
            # above the declarations of older manifests.
            time_us //= 1000
        failed = node.status == "failed"
        kind, package, *_ = *node.unique_id.split("."), ""
        project = "" if kind == "exposure" else node.project or package  # dbt runs no exposure
        return Report(
            job_namespace=DBT_NAMESPACE,
            job_name=self._context.job_name(dbt_job_name(node.unique_id)),
            # With one id, a build explains which columns the same file uses when only declared.
            run_id="" if failed else node.checksum[:12],
            time_us=time_us,
            phase="failed" if failed else "whole",
            facts=Facts(_ENGINE),
            defines_view=node.is_view,
            started_by=((DBT_NAMESPACE, self._context.job_name(project)),) if project else (),
        )


_RUN_STATUSES: dict[str, Literal["", "failed", "skipped"]] = {
    **dict.fromkeys(("success", "pass", "warn"), ""),
    **dict.fromkeys(("error", "runtime error", "fail", "partial success"), "failed"),
    "skipped": "skipped",
}


def _outcome(
    result: DbtResult | None, tables: dict[TableName, Dataset], target: Dataset | None
) -> Outcome:
    if result is None or (status := _RUN_STATUSES.get(result.status)) is None:
        return DECLARED
    assertions = (
        Assertion(
            "failed" if status else "warned" if result.status == "warn" else "passed",
            tables[name],
            result.test[:MAX_LABEL_LENGTH],
            safe_error(result.column.strip('"`')),  # it may be an expression
        )
        for name in result.tested
        if name in tables and status != "skipped"
    )
    return Outcome(
        row_counts=((target, result.rows),) if target and result.rows is not None else (),
        error=safe_error(result.error),
        assertions=worst_assertions(assertions),
        status=status,
        invocation=result.invocation[:MAX_LABEL_LENGTH],
        intended=(target,) if target and status else (),
        started_us=time_us_of(result.started),
        ended_us=time_us_of(result.ended),
    )


def _reports(
    base: Report, node: DbtNode, script: Script, target: Dataset | None, parents: list[Dataset]
) -> Iterator[Report]:
    if not (target or node.status == "failed") and any(each.target for each in script.statements):
        yield from reports_of(base, script, "", whole_job=True)  # a hook
        return
    # A parent that the SQL does not name may have been queried to compile it.
    unnamed = set(parents).difference(*(each.sources for each in script.statements))
    mentions = [Mention(each, read=True) for each in unnamed - {target}]
    if target and not any(each.target == target for each in script.statements):
        mentions = [Mention(each, read=True) for each in set(parents) - {target}]
        mentions.append(Mention(target, written=True))
    mentions.sort(key=lambda mention: mention.dataset)
    yield replace(base, facts=Facts(_ENGINE, tuple(mentions), statements=script.statements))


FORMAT = Format(
    name="dbt",
    markers=("dbt_unique_id",),
    claims=lambda keys: "dbt_unique_id" in keys,
    reader=_NodeReader,
)
