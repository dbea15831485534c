"""What a manifest, its run results and its catalog together say about each node."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from streamproc.config.settings import Sql
from streamproc.files.dbt.artifacts import Catalog, Manifest, Node, Result, RunResults
from streamproc.files.dbt.descriptions import description_of
from streamproc.formats.dbt import DbtNode, DbtResult, Status
from streamproc.formats.error_text import safe_error
from streamproc.model.digests import digest_of

_BUILT = ("model", "seed", "snapshot")
_ONE_COLUMN_TESTS = ("unique", "not_null", "accepted_values", "relationships")
_FAILED = ("error", "runtime error")
"""A test whose status is `fail` has run, and found rows."""
_WITH_ERROR = (*_FAILED, "fail", "partial success")
_SNAPSHOT_COLUMNS = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")
_RELATION = re.compile(
    r"""\{\{\s*(?:this|(?:ref|source)\((?:\s*['"][\w-]+['"]\s*,)?\s*['"](\w+)['"]\s*\))\s*\}\}"""
)
_KEEPING_ROWS = (
    *("materialized", "unique_key", "incremental_strategy", "incremental_predicates"),
    *("merge_update_columns", "merge_exclude_columns", "on_schema_change", "event_time"),
    *("lookback", "strategy", "updated_at", "check_cols", "hard_deletes"),
    "invalidate_hard_deletes",
)
_VARIABLE = re.compile(r"\b(?:env_)?var\s*\(")
_JINJA = re.compile(r"\{[{%#]")
_CONDITION = re.compile(r"\{%-?\s*(?:if|endif)\b[^%]*%\}|\{#[^#]*#\}")
_USES_ROWS = re.compile(r"(?<!grant )(?<!revoke )\b(?:select|insert|update|delete|merge)\b", re.I)


class Project:
    """One manifest, with the results of the last command that ran any of its nodes."""

    def __init__(
        self, manifest: Manifest, results: RunResults | None, catalog: Catalog | None, sql: Sql
    ) -> None:
        self._metadata = manifest.metadata
        self._nodes = manifest.nodes | manifest.sources
        self._nodes |= manifest.exposures | manifest.semantic_models
        self._group_owners = {group.name: group.owner for group in manifest.groups.values()}
        self._macros = manifest.macros
        self._results = {each.unique_id: each for each in results.results} if results else {}
        self._has_run = results is not None and not results.only_compiled
        self._results_metadata = results.metadata if results else manifest.metadata
        adapter, project = self._metadata.adapter_type, self._metadata.project_name
        self._blank = DbtNode("", adapter or sql.dialect, sql.namespace, project=project or "")
        # `docs generate` makes its catalog last, and that is the one for the code it compiled.
        is_own = catalog and catalog.metadata.invocation_id == self._results_metadata.invocation_id
        self._earliest = catalog.metadata.generated_at if catalog and is_own else ""
        self.uncompiled_models = 0
        self.with_unread_hooks: list[str] = []

    def tables(self, catalog: Catalog) -> Iterator[DbtNode]:
        """The columns of each table, as of the catalog's own time."""
        for unique_id, table in (catalog.nodes | catalog.sources).items():
            listed = table.metadata
            name = tuple(part for part in (listed.database, listed.schema, listed.name) if part)
            node = self._nodes.get(unique_id)
            if node and _folded(name[-len(node.table) :]) == _folded(node.table):
                name = node.table  # as the models spell it
            in_order = sorted(table.columns.values(), key=lambda column: column.index)
            # BigQuery also lists each field of a struct.
            columns = [
                column
                for column in in_order
                if "." not in column.name or column.name.partition(".")[0] not in table.columns
            ]
            if not columns:
                continue
            yield replace(
                self._blank,
                unique_id=unique_id,
                time=catalog.metadata.generated_at,
                table=name,
                columns=tuple((column.name, column.type or "") for column in columns),
            )

    def sources(self) -> Iterator[DbtNode]:
        """What the project says of the tables that it only reads."""
        for unique_id, node in self._nodes.items():
            if node.resource_type == "source" and node.config.enabled:
                record = replace(self._blank, unique_id=unique_id, table=node.table, is_source=True)
                yield self._described(record, node)

    def _described(self, record: DbtNode, node: Node) -> DbtNode:
        if node.resource_type not in ("source", "exposure", *_BUILT):
            return record
        description = description_of(node, self._group_owners)
        return replace(record, description=description, described_at=self._metadata.generated_at)

    def nodes(self) -> Iterator[DbtNode]:
        for unique_id, node in self._nodes.items():
            if node.resource_type == "source" or node.is_ephemeral or not node.config.enabled:
                continue
            record = self._record(unique_id, node)
            if node.resource_type in ("analysis", "operation") and not record.sql:
                continue
            yield self._described(record, node)
            if record.status == "ran":
                blank = replace(self._blank, time=record.time, database=node.database)
                yield from self._hooks(unique_id, node, blank)

    def _record(self, unique_id: str, node: Node) -> DbtNode:
        code, status, time = self._last_run(node, self._results.get(unique_id))
        sql = code if node.language != "python" else None
        if node.resource_type == "snapshot" and sql:
            sql = _with_snapshot_columns(node, sql)
        elif node.resource_type == "test" and not sql:
            sql = self._as_query(node)
        is_built = node.resource_type in _BUILT
        if is_built and node.resource_type != "seed" and not code and status != "failed":
            status = "declared"
            self.uncompiled_models += node.language != "python"
        parents = [each for each in self._parents(node) if not _is_deferred(each, sql)]
        included, settings = self._included(node) if is_built else [], _settings(node)
        checksum = node.checksum.checksum
        if checksum and (included or settings):
            checksum = digest_of([checksum, included, settings]).hex()
        templates = [node.raw_code or "", *included] if is_built else []
        return replace(
            self._blank,
            unique_id=unique_id,
            time=max(time, self._earliest),
            status=status,
            checksum=checksum,
            settings=settings,
            uses_variables=any(map(_VARIABLE.search, templates)),
            file=node.original_file_path,
            database=node.database,
            table=node.table if is_built else (),
            is_view=node.config.materialized == "view",
            sql=sql,
            depends_on=tuple(parent.table for parent in parents),
            result=self._result(node, self._results.get(unique_id)),
        )

    def _result(self, node: Node, result: Result | None) -> DbtResult | None:
        if result is None or not self._has_run:
            return None
        metadata = self._results_metadata
        rows = (result.adapter_response or {}).get("rows_affected")
        is_counted = isinstance(rows, int) and 0 <= rows < 2**63
        tested = []
        if node.resource_type == "test":
            attached = self._nodes.get(node.attached_node or "")
            tested = [attached] if attached and not attached.is_ephemeral else self._parents(node)
        return DbtResult(
            status=result.status,
            invocation=metadata.invocation_id or "",
            started=min((t.started_at for t in result.timing if t.started_at), default=None),
            ended=max(
                (t.completed_at for t in result.timing if t.completed_at),
                default=metadata.generated_at,
            ),
            error=safe_error(str(result.message or "")) if result.status in _WITH_ERROR else "",
            rows=rows if is_counted and node.config.materialized != "view" else None,
            test=node.name if tested else "",
            tested=tuple(each.table for each in tested),
            column=node.column_name or "",
        )

    def _included(self, node: Node) -> list[str]:
        """The templates of the ephemeral models and macros in its SQL, but for dbt's own."""
        found: dict[str, str] = {}
        pending = [node.depends_on]
        for uses in pending:
            for name in {*uses.nodes, *uses.macros} - found.keys():
                parent, macro = self._nodes.get(name), self._macros.get(name)
                if parent and parent.is_ephemeral:
                    found[name] = parent.raw_code or parent.checksum.checksum
                    pending.append(parent.depends_on)
                elif macro and not name.startswith("macro.dbt."):
                    found[name] = macro.macro_sql
                    pending.append(macro.depends_on)
        return sorted(found.values())

    def _last_run(self, node: Node, result: Result | None) -> tuple[str | None, Status, str]:
        """A node's code, how it fared, and when."""
        code = node.compiled_code or node.compiled_sql
        metadata = self._results_metadata
        if result and metadata.invocation_id != self._metadata.invocation_id:
            is_older = metadata.generated_at < self._metadata.generated_at
            if code and is_older and code != result.compiled_code:
                result = None  # it is of other code
            else:
                code = result.compiled_code or code
        if result is None or result.status == "skipped":
            return (None if result else code), "ran", self._metadata.generated_at
        times = [each.completed_at for each in result.timing if each.completed_at]
        status: Status = "failed" if result.status in _FAILED else "ran"
        return code, status, max(times, default=metadata.generated_at)

    def _parents(self, node: Node) -> list[Node]:
        """The nodes with tables that it refers to, also by way of ephemeral models."""
        parents = []
        pending = list(dict.fromkeys(node.depends_on.nodes))
        seen = set(pending)
        for unique_id in pending:
            parent = self._nodes.get(unique_id)
            if parent and parent.is_ephemeral:
                pending += [each for each in parent.depends_on.nodes if each not in seen]
                seen.update(parent.depends_on.nodes)
            elif parent and parent.resource_type in ("source", *_BUILT):
                parents.append(parent)
        return parents

    def _as_query(self, node: Node) -> str | None:
        """Queries of the columns that one of dbt's own tests uses. `dbt run` compiles no test."""
        test = node.test_metadata
        if not test or test.namespace or test.name not in _ONE_COLUMN_TESTS:
            return None
        parents = node.depends_on.nodes
        tested = node.attached_node or (parents[0] if len(parents) == 1 else "")
        columns = [(tested, test.kwargs.get("column_name"), node.config.where)]
        if test.name == "relationships":
            other = next((each for each in parents if each != tested), tested)
            columns.append((other, test.kwargs.get("field"), None))
        queries = []
        for unique_id, column, condition in columns:
            parent = self._nodes.get(unique_id)
            if not (parent and parent.relation_name and column):
                return None
            where = f" where {condition}" if condition else ""
            queries.append(f"select {column} from {parent.relation_name}{where}")
        sql = "\n;".join(queries)
        return None if _JINJA.search(sql) else sql

    def _hooks(self, unique_id: str, node: Node, blank: DbtNode) -> Iterator[DbtNode]:
        """One for those whose only Jinja is `this`, `ref`, `source` or `if`, one for the rest."""
        hooks = (*(node.config.pre_hook or ()), *(node.config.post_hook or ()))
        parents = self._parents(node) if hooks else []

        def nodes_named(found: re.Match[str]) -> list[Node]:
            return [each for each in parents if each.name == found[1]] if found[1] else [node]

        def relation(found: re.Match[str]) -> str:
            named = nodes_named(found)
            return (named[0].relation_name if len(named) == 1 else None) or found[0]

        rendered = {h.sql: _RELATION.sub(relation, _CONDITION.sub(" ", h.sql)) for h in hooks}
        unread = [text for text, sql in rendered.items() if _JINJA.search(sql)]
        if read := [sql for text, sql in rendered.items() if text not in unread and sql.strip()]:
            yield replace(blank, unique_id=f"{unique_id}#hooks", sql="\n;".join(read))
        if unread:
            self.with_unread_hooks.append(unique_id)
        named = (f for text in unread if _USES_ROWS.search(text) for f in _RELATION.finditer(text))
        if tables := sorted({each.table for found in named for each in nodes_named(found)}):
            yield replace(blank, unique_id=f"{unique_id}#unread-hooks", depends_on=tuple(tables))


def _settings(node: Node) -> str:
    """A digest of the settings that change what its table holds, though not its SQL."""
    config = node.config
    if config.materialized in ("incremental", "snapshot"):
        return digest_of([getattr(config, name) for name in _KEEPING_ROWS]).hex()
    return digest_of(config.column_types).hex() if config.column_types else ""


def _folded(parts: tuple[str, ...]) -> list[str]:
    return [part.lower() for part in parts]


def _is_deferred(parent: Node, sql: str | None) -> bool:
    """Whether the SQL reads another environment's table in the place of this node's."""
    other = parent.defer_relation.relation_name if parent.defer_relation else None
    return bool(sql and other and other in sql and other != parent.relation_name)


def _with_snapshot_columns(node: Node, sql: str) -> str:
    """A snapshot's table also has the columns in which dbt keeps its history."""
    renamed = node.config.snapshot_meta_column_names or {}
    deleted = ("dbt_is_deleted",) if node.config.hard_deletes == "new_record" else ()
    added = (f"null as {renamed.get(name) or name}" for name in (*_SNAPSHOT_COLUMNS, *deleted))
    return f"select *, {', '.join(added)} from ({sql}\n) snapshotted"
