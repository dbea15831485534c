"""Applies each statement of a change to the rehearsal."""

from collections import defaultdict
from collections.abc import Container
from functools import cached_property

from msgspec.structs import replace

from streamproc.checks.recent_view import RecentView
from streamproc.checks.sql.change import ChangeKind, Consequence
from streamproc.checks.sql.consumers import Consumer
from streamproc.checks.sql.effects import consequence
from streamproc.checks.sql.evaluation import Evaluation, evaluate
from streamproc.checks.sql.rehearsal import Rehearsal
from streamproc.checks.sql.scripts import ChangedScript
from streamproc.checks.sql.tables import ANY_COLUMN, LAYOUT, ROWS, WRITES, Cause, Table
from streamproc.checks.unlinked_sql import BINDS_VIEWS_EARLY, selects_all
from streamproc.formats.sql.script import Edit
from streamproc.model.datasets import Dataset, outermost
from streamproc.model.schemas import RunStatement
from streamproc.naming.servers import is_unnamed
from streamproc.stages.graph.schemas import schemas_of

_UNKNOWN_TABLE = "no event has named {}; check the namespace, the database and the schema"


class Editor:
    """Applies scripts in order. `found` has what no later statement can mend."""

    def __init__(
        self, graph: RecentView, rehearsal: Rehearsal, scripts: list[ChangedScript]
    ) -> None:
        self.found: list[Consequence] = []
        self._graph = graph
        self._rehearsal = rehearsal
        self._tables = rehearsal.after
        have_run = [s for s in scripts if s.runs_once and s.edits == s.old_edits]
        self._scripts = scripts = [s for s in scripts if not any(s is each for each in have_run)]
        self._migrated_views = {
            self._node(e.table): RunStatement(e.statement)
            for s in have_run
            for _, e in s.edits
            if e.is_view and e.statement and not e.if_absent
        }
        self._made = {
            self._node(e.new_table or e.table) for s in scripts for _, e in s.edits if _makes(e)
        }
        # A definition may move from one file to another.
        self._old_definitions = {
            self._node(e.table): e
            for s in scripts
            for _, e in s.old_edits or ()
            if _makes(e) and not e.new_table
        }
        self._blocking: dict[Dataset, list[Consequence]] = defaultdict(list)
        self._made_so_far: set[Dataset] = set()
        self._running: list[Consumer] = []
        self._retyped: Dataset | None = None
        """The table of the last edit, if that changed a column's type."""

    def apply(self) -> None:
        for script in self._scripts:
            self._script, self._running = script, []
            old = [edit for _, edit in script.old_edits or ()]
            self._unmatched = [edit for edit in old if edit not in (e for _, e in script.edits)]
            for self._line, edit in script.edits:
                self._is_old = edit in old
                if not (self._is_old and (script.runs_once or edit.verb in ("clear", "constrain"))):
                    self._apply(edit)
            self._line = 1
            if not script.runs_once and not (script.node and script.old_edits is None):
                self._note_removed_statements()
        self._rehearsal.settle()
        self.found += (each for blocked in self._blocking.values() for each in blocked)

    def _note_removed_statements(self) -> None:
        """A table that a file no longer writes goes stale."""
        script = self._script
        targets = {self._node(edit.table) for edit in self._unmatched if edit.table}
        if script.old_edits is None:
            if script.is_empty:
                reason = "it has no statement now, and its old text is not known"
                self.found.append(
                    consequence("unknown", self._cause("not understood", None), reason)
                )
            sources = {
                self._node(n) for _, e in script.edits if e.statement for n in e.statement.sources
            }
            users = (each for node in sources for each in self._rehearsal.stored.users(node))
            targets = {each.target for each in users if each.target and is_job_of(script, each)}
            targets -= {self._node(edit.table) for _, edit in script.edits if edit.table}
        for node in sorted(targets - self._made):
            self.change(node, ROWS, self._cause("rows changed", node))

    def change(self, node: Dataset, key: str, cause: Cause) -> None:
        self._tables[node].changed.setdefault(None, {})[key] = cause
        self._rehearsal.touch(node)

    def _node(self, name: Dataset | None) -> Dataset:
        assert name is not None
        return self._tables.node(name)

    def _cause(
        self, kind: ChangeKind, node: Dataset | None, column: str = "", doubt: str = ""
    ) -> Cause:
        return Cause(
            kind, self._script.path, self._line, column or None, (node,) if node else (), doubt
        )

    def _need_known(self, node: Dataset, made: Container[Dataset] = ()) -> None:
        """Under a wrong namespace, every table would look new and unused."""
        if not (node in made or self._graph.has(node)):
            cause = self._cause("missing table", node)
            self.found.append(consequence("unknown", cause, _UNKNOWN_TABLE.format(node)))

    def _may_be_old(self, edit: Edit, node: Dataset) -> bool:
        """Whether a table that is made may have been there before, whatever the state says."""
        script = self._script
        if script.old_edits is None:
            return edit.verb == "declare" and not script.runs_once and self._may_be_misplaced(node)
        return node in self._old_definitions and not self._is_old

    def _may_be_misplaced(self, node: Dataset) -> bool:
        """Whether its namespace is unheard of, or any table has its name in another place."""
        namespaces, names = self._known_names
        is_placed = is_unnamed(node.namespace) or node.namespace in namespaces
        return not (names and is_placed) or _own_name(node) in names

    @cached_property
    def _known_names(self) -> tuple[set[str], set[str]]:
        datasets = list(self._graph.datasets())
        return {each.namespace for each in datasets}, set(map(_own_name, datasets))

    def _apply(self, edit: Edit) -> None:
        retyped, self._retyped = self._retyped, edit.table if edit.verb == "retype" else None
        if edit.verb == "unread":
            if not (self._is_old and self._script.node):
                self.found.append(
                    consequence("unknown", self._cause("not understood", None), edit.problem)
                )
            return
        if edit.table is None:
            self._query(edit, None)
            return
        node = self._node(edit.table)
        is_there = node in self._made_so_far or self._graph.has(node)
        if edit.if_absent and self._script.runs_once and is_there and not self._tables[node].gone:
            return
        if edit.new_table or not _makes(edit):
            self._need_known(node, self._made if edit.statement else self._made_so_far)
        elif self._may_be_old(edit, node):
            self._need_known(node)
        if _makes(edit):
            self._made_so_far.add(self._node(edit.new_table or edit.table))
        if edit.verb == "query":
            self._query(edit, node)
            return
        for each in self._running:
            if node in (*each.sources, each.target):
                self._rehearsal.finish(each)
        # Hive's CHANGE COLUMN retypes and renames. Nothing runs on the table between the two.
        if not (edit.verb == "alter" and retyped == edit.table):
            self._rehearsal.settle()
        match edit.verb:
            case "declare":
                self._declare(edit, node)
            case "alter":
                self._alter(node, edit.column, edit.new_column)
            case "retype":
                self._retype(node, edit.column)
            case "constrain":
                self.change(node, WRITES, self._cause("constraint added", node))
            case "clear":
                self.change(node, ROWS, self._cause("rows changed", node))
            case "drop":
                self._drop(node)
            case "rename" | "swap":
                self._rename(node, self._node(edit.new_table), swaps=edit.verb == "swap")
        self._rehearsal.touch(node)

    def _query(self, edit: Edit, target: Dataset | None) -> None:
        assert edit.statement is not None
        script, rehearsal = self._script, self._rehearsal
        sources = tuple(map(self._node, edit.statement.sources))
        consumer = Consumer(
            script.job,
            target,
            sources,
            sql=RunStatement(edit.statement),
            is_view=edit.is_view or bool(script.node and script.node.is_view),
            place=(script.path, self._line),
            keeps_rows=edit.keeps_rows,
        )
        self._find_old(consumer, edit)
        parents = set(map(self._node, script.parents))
        for node in sources if consumer.is_edited else ():
            self._need_known(node, self._made if node not in parents else parents)
        if script.runs_once:
            rehearsal.settle()
        was = self._tables[target] if target else None
        if target and consumer.defines:
            self._end_definitions(target)
            table = self._tables[target]
            self._tables.by_node[target] = replace(
                table, origin=target, gone=None, changed={} if table.gone else table.changed
            )
            if table.gone:
                rehearsal.touch(target)
        rehearsal.add(consumer)
        if consumer.is_view:
            if script.runs_once and target and was and not was.gone:
                self._check_replaced_view(consumer, target, was)
        elif script.runs_once:
            rehearsal.finish(consumer)
        else:
            self._running.append(consumer)

    def _find_old(self, consumer: Consumer, edit: Edit) -> None:
        """Find the statement that a new one takes the place of: in the old text, or else stored."""
        script, target = self._script, consumer.target
        writers = self._rehearsal.stored.writers(target) if target else []
        stored = [each for each in writers if each.sql and each.defines == consumer.defines]
        own = [each for each in stored if consumer.defines or is_job_of(script, each)]
        if latest := max(own, key=lambda each: each.last_run_ms or 0, default=None):
            consumer.last_run_ms = latest.last_run_ms
        alike = (
            e
            for e in self._unmatched
            if e.statement
            and e.table == edit.table
            and _makes(e) == _makes(edit)
            and e.keeps_rows == edit.keeps_rows
        )
        old = edit if self._is_old else next(alike, None)
        if old in self._unmatched:
            self._unmatched.remove(old)
        if old is None and target and consumer.defines:
            old = self._old_definitions.get(target)
        consumer.is_edited = old != edit
        if old and old.statement:
            consumer.old = RunStatement(old.statement)
        elif script.old_edits is None and target is None:
            # A query with no old text counts as unchanged, unless it could not have run.
            assert consumer.sql is not None
            consumer.is_edited = False
            if not evaluate(consumer.sql, self._rehearsal.before).faults:
                consumer.old = consumer.sql
        elif (
            latest
            and latest.sql
            and consumer.sql
            and (consumer.defines or (len(own) == 1 and not script.runs_once))
        ):
            consumer.old, consumer.has_old_text = latest.sql, False
            before = self._rehearsal.before
            plans = [evaluate(each, before, formulas=False) for each in (latest.sql, consumer.sql)]
            if (
                _digests(plans[0]) == _digests(plans[1])
                and script.node
                and not script.node.uses_variables
                and script.node.checksum[:12] == latest.run_id != ""
            ):
                consumer.old, consumer.has_old_text, consumer.is_edited = consumer.sql, True, False
            made = self._migrated_views.get(target) if target else None
            if made and _digests(evaluate(made, before, formulas=False)) == _digests(plans[0]):
                consumer.old, consumer.has_old_text = made, True
        # A job that the state knows under another name, as from a query log, may be this statement.
        if consumer.old and consumer.is_edited and not consumer.defines:
            before = self._rehearsal.before
            was = evaluate(consumer.old, before, formulas=False)
            same = [
                each
                for each in stored
                if each.sql
                and _digests(evaluate(each.sql, before, formulas=False)) == _digests(was)
            ]
            if len(same) == 1 and not own:
                self._rehearsal.remove(same[0])

    def _end_definitions(self, node: Dataset) -> None:
        self._blocking.pop(node, None)
        for each in list(self._rehearsal.users(node)):
            if each.target == node and (each.defines or each.is_view):
                self._rehearsal.remove(each)

    def _check_replaced_view(self, view: Consumer, node: Dataset, was: Table) -> None:
        self._rehearsal.settle()
        old, new = ([*map(outermost, t.names or ())] for t in (was, self._tables[node]))
        cause = self._tables[node].lost.get(LAYOUT)
        if node.namespace.startswith(BINDS_VIEWS_EARLY) and cause and new[: len(old)] != old:
            reason = "the database replaces a view only if it keeps its columns, in order"
            self.found.append(consequence("will fail", cause, reason, view))

    def _block(self, node: Dataset, cause: Cause, column: str = "") -> None:
        """PostgreSQL refuses to drop or retype what a view uses, or with CASCADE drops the view."""
        if not node.namespace.startswith(BINDS_VIEWS_EARLY):
            return
        for each in self._rehearsal.users(node):
            if each.is_view and each.sql and each.target and each.target != node:
                statement = each.sql.statement
                uses = (
                    use for v in evaluate(each.sql, self._tables).values.values() for use in v.uses
                )
                names = [name for name in statement.sources if self._node(name) == node]
                if (
                    not column
                    or (node, column) in uses
                    or any(selects_all(statement, n) for n in names)
                ):
                    reason = "the view depends on it, so the database refuses or drops the view"
                    self._blocking[each.target].append(
                        consequence("will fail", cause, reason, each)
                    )

    def _drop(self, node: Dataset) -> None:
        cause = self._cause("table dropped", node)
        self._block(node, cause)
        self._end_definitions(node)
        self._tables[node].gone = cause

    def _rename(self, old: Dataset, new: Dataset, *, swaps: bool) -> None:
        for source, target in [(self._tables[old], new), (self._tables[new], old)][: 1 + swaps]:
            self._end_definitions(target)
            cause = self._cause("table renamed", target)
            moved = Table(source.origin, source.names, renamed=source.renamed, changed={None: {}})
            moved.changed[None] = {
                key: c for each in source.changed.values() for key, c in each.items()
            }
            if source.origin != target:
                keys = map(outermost, self._rehearsal.before[target].names or ())
                moved.lost = {key: cause for key in keys if moved.lacks(key)} | {LAYOUT: cause}
                if self._graph.has(target):
                    moved.changed[None][ROWS] = cause
            else:
                moved.lost = source.lost
            self._tables.by_node[target] = moved
            self._rehearsal.touch(target)
        if not swaps:
            self._tables.by_node[old] = Table(old, None, gone=self._cause("table renamed", old))

    def _alter(self, node: Dataset, old: str, new: str) -> None:
        table, key, new_key = self._tables[node], outermost(old), outermost(new)
        kind: ChangeKind = (
            "column renamed" if old and new else "column dropped" if old else "column added"
        )
        cause = self._cause(kind, node, old or new)
        if "." in old + new:
            self.change(node, key or new_key, replace(cause, doubt="a field of the column changes"))
            return
        if table.names is not None and (table.lacks(old) if old else not table.lacks(new)):
            if old and not self._is_old:
                reason = f'the last schema that is known has no column "{old}"'
                self.found.append(consequence("unknown", cause, reason))
            return
        if old == new:  # CHANGE COLUMN, for its type alone
            return
        if old and not new:
            self._block(node, cause, key)
        if table.names is not None:
            names = [new if outermost(name) == key else name for name in table.names]
            table.names = tuple(filter(None, names if old else [*names, new]))
        table.lost = {**table.lost, LAYOUT: cause} | ({key: cause} if old else {})
        was_lost = table.lost.pop(new_key, None) if new else None
        if old and new:
            table.renamed[new_key] = table.renamed.pop(key, key)
            if earlier := table.change_of(key):
                self.change(node, new_key, earlier)
        if was_lost and table.renamed.get(new_key) != new_key:
            self.change(node, new_key, cause)

    def _retype(self, node: Dataset, column: str, doubt: str = "") -> None:
        cause = self._cause("column retyped", node, column, doubt)
        self._block(node, cause, outermost(column))
        self.change(node, outermost(column), cause)
        self.change(node, WRITES, cause)

    def _declare(self, edit: Edit, node: Dataset) -> None:
        was, old = self._tables[node], self._old_definitions.get(node)
        if self._is_old and not was.gone:
            return
        self._end_definitions(node)
        names = tuple(each.name for each in edit.columns)
        self._tables.by_node[node] = table = Table(node, names)
        if not self._graph.has(node):
            return
        old_names = (
            [each.name for each in old.columns]
            if old and old.columns
            else self._rehearsal.before[node].names
        )
        keys = [outermost(name) for name in old_names or ()]
        table.lost = {
            key: self._cause("column dropped", node, key) for key in keys if table.lacks(key)
        }
        if keys != [outermost(name) for name in names]:
            added = next((name for name in names if outermost(name) not in keys), "")
            other = self._cause("column added" if added else "columns reordered", node, added)
            table.lost[LAYOUT] = next(iter(table.lost.values()), other)
        if not keys:
            self.change(
                node,
                ANY_COLUMN,
                self._cause("not understood", node, doubt="its columns until now are not known"),
            )
        if self._script.runs_once or (was.gone and not old):
            self.change(node, ROWS, self._cause("rows changed", node))
        if edit.rules - (old.rules if old else frozenset()):
            self.change(node, WRITES, self._cause("constraint added", node))
        stored = (c for schema in schemas_of(self._graph.state(), node) for c in schema.columns)
        declared = list(old.columns if old and old.columns else stored)
        for column in edit.columns:
            key = outermost(column.name)
            types = {each.type.lower() for each in declared if outermost(each.name) == key}
            if key in keys and types != {column.type}:
                self._retype(
                    node,
                    column.name,
                    "" if old else "its type may differ from the one that is known",
                )


def _makes(edit: Edit) -> bool:
    defines = edit.statement is not None and edit.statement.effect == "defines"
    return defines or edit.verb in ("declare", "rename")


def _own_name(node: Dataset) -> str:
    return node.name.rpartition(".")[2].casefold()


def _digests(evaluation: Evaluation) -> list[tuple[str, bytes]]:
    return [(key, value.digest) for key, value in evaluation.values.items()]


def is_job_of(script: ChangedScript, stored: Consumer) -> bool:
    """A file's job is named by its path, from the folder of its repository on."""
    job = stored.job
    if script.node:
        return job.engine == "dbt" and job.name == script.job.name
    return job.namespace == script.job.namespace and f"/{job.name}".endswith(f"/{script.job.name}")
