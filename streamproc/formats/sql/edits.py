"""What each statement of a script does, in order. `scripts` gives only the net effect."""

import re
from collections.abc import Iterator

from msgspec.structs import replace
from sqlglot import exp

from streamproc.formats.format import Context
from streamproc.formats.sql.actions import Action, Create, Drop, Rename, Transaction, Write
from streamproc.formats.sql.control_flow import inner_statements, variable_names
from streamproc.formats.sql.definitions import alter_actions
from streamproc.formats.sql.formulas import FormulaPlanner
from streamproc.formats.sql.parsing import Unreadable, Work, parse, room_to_recurse, unsupported
from streamproc.formats.sql.script import Edit, Session
from streamproc.formats.sql.script_tables import ScriptTable, ScriptTables
from streamproc.formats.sql.scripts import MAX_SCRIPT_CHARACTERS, Resolver, problem_of
from streamproc.formats.sql.splitting import Piece, split
from streamproc.formats.sql.statements import parsed_actions, plain_actions
from streamproc.formats.sql.table_functions import calls_own_table_function
from streamproc.formats.sql.tables import TableNames
from streamproc.formats.sql.tracing import Tracer
from streamproc.model.datasets import Dataset

_CHANGES_NO_RESULT = re.compile(
    r"(?:analy[sz]e|begin|checkpoint|comment|declare|describe|end|explain|go|grant|lock|optimize"
    r"|print|refresh|reindex|set|show|use|vacuum|drop index"
    r"|create (?:index|schema|database|sequence|extension|role|user|type|statistics))\b"
    r"|alter [\w ]+ \S+ owner to \S+\Z"
    r"|alter index (?:if exists )?\S+ rename to \S+\Z",
    re.IGNORECASE,
)
"""Others with no lineage, such as DROP SCHEMA, REVOKE or a function's new body, can break a job."""
_RULE = re.compile(r"\b(?:not null|unique|primary key|check|references|default|generated)\b")
_SETS_STORAGE = re.compile(
    r"alter table \S+ set ?\((?: ?(?:fillfactor|autovacuum_\w+) ?=[^,()]+,?)+\)\Z", re.IGNORECASE
)
_UNIQUE_INDEX = re.compile(r"create unique index .*?\bon (?:only )?([^\s(]+)", re.IGNORECASE)


def edits_of(
    context: Context, text: str, session: Session, resolve: Resolver | None = None
) -> list[tuple[int, Edit]]:
    """Each with its line, from 1. Temporary tables are traced through."""
    tracer = _EditTracer(context, session, resolve, variable_names(text))
    edits: list[tuple[int, Edit]] = []
    characters = 0
    with room_to_recurse():
        pieces = list(inner_statements(split(text, session.dialect), session.dialect))
        for piece in pieces:
            try:
                characters += len(piece.skeleton)
                if characters > MAX_SCRIPT_CHARACTERS:
                    raise Unreadable("SQL too large", "the script takes too long to parse")
                edits += (
                    (piece.line + 1, each) for each in tracer.edits(piece, piece is pieces[-1])
                )
            except Exception as error:
                problem = problem_of(error, piece)
                edits.append((problem.line, Edit("unread", problem=problem.message)))
                if characters > MAX_SCRIPT_CHARACTERS:
                    break
    return edits


class _EditTracer(Tracer):
    """Calls each stored table what it is called at that statement."""

    def __init__(
        self,
        context: Context,
        session: Session,
        resolve: Resolver | None,
        variables: frozenset[str],
    ) -> None:
        super().__init__(
            session, ScriptTables(TableNames(context, session, resolve)), (), variables
        )
        self._session = session
        self._planner = FormulaPlanner(self._dialect, self._table_of, variables)

    def _dataset(self, table: ScriptTable | None) -> Dataset | None:
        return table.name if table else None

    def edits(self, piece: Piece, is_last: bool) -> Iterator[Edit]:
        dialect, target = self._session.dialect, self._session.target
        if piece.in_routine:
            raise Unreadable("unsupported SQL", "it is not known who calls the routine")
        if _CHANGES_NO_RESULT.match(piece.skeleton) and plain_actions(piece, dialect) == []:
            return
        if _SETS_STORAGE.match(piece.skeleton):
            return
        if piece.skeleton.lower().startswith("alter table"):
            for tree in parse(piece, dialect, Work(piece)):
                for clause in tree.args["actions"]:
                    yield from self._altered(tree.this, clause)
            return
        if index := _UNIQUE_INDEX.match(piece.skeleton):
            table = exp.to_table(index[1], dialect=self._dialect)
            yield Edit("constrain", self._dataset(self._find(table)))
            return
        actions = plain_actions(piece, dialect)
        if actions == []:
            raise Unreadable("unsupported SQL", "what the statement does to tables is not known")
        if actions and isinstance(actions[0], Write):
            return  # REFRESH computes what the view's definition says
        for action in actions or parsed_actions(piece, dialect, Work(piece))[0]:
            is_select = isinstance(action, Write) and not action.target
            defines = target if is_last and is_select and isinstance(target, Dataset) else None
            if (
                isinstance(action, Write)
                and is_select
                and not defines
                and _only_calls(action.query)
            ):
                raise Unreadable(
                    "unsupported SQL", "the function that it calls may change any table"
                )
            for edit in self._taken(action, defines):
                yield replace(edit, rules=_rules(piece)) if edit.verb == "declare" else edit
        if is_last:
            self.read_leftovers()
            yield from self._traced(None)

    def _altered(self, table: exp.Table, clause: exp.Expr) -> Iterator[Edit]:
        dataset = self._dataset(self._find(table))
        actions = list(alter_actions(table, clause))
        column = clause.this if clause.key == "modifycolumn" else clause
        edits = []
        if clause.key == "modifycolumn" or clause.args.get("dtype"):
            edits.append(Edit("retype", dataset, column=self._spell(column.this)))
        elif isinstance(clause, exp.AlterColumn | exp.AddConstraint):
            if not (clause.args.get("allow_null") or clause.args.get("comment")):
                edits.append(Edit("constrain", dataset))
        elif not (actions or (isinstance(clause, exp.Drop) and clause.kind == "CONSTRAINT")):
            raise unsupported()
        elif isinstance(clause, exp.DropPartition):
            edits.append(Edit("clear", dataset))
        elif _needs_value(clause):
            edits.append(Edit("constrain", dataset))
        yield from (edit for edit in edits if dataset)
        for action in actions:
            yield from self._taken(action)

    def _taken(self, action: Action, defines: Dataset | None = None) -> Iterator[Edit]:
        if isinstance(action, Transaction) and action.verb == "rollback":
            raise Unreadable("unsupported SQL", "it is not known what is rolled back")
        if isinstance(action, Drop) and (table := self._dataset(self._find(action.table))):
            yield Edit("drop", table)
        elif isinstance(action, Rename) and (table := self._dataset(self._find(action.old))):
            new = self._tables.names.after_rename(action.old, action.new)
            if new is None:
                raise unsupported()
            yield Edit("swap" if action.swaps else "rename", table, new_table=new.dataset)
        query = action.query if isinstance(action, Write | Create) else None
        if query and defines:
            self.define(self._number, query, defines)
        else:
            self.take(self._number, action)
        yield from self._traced(action)
        if query and calls_own_table_function(query):
            raise Unreadable("unsupported SQL", "a table function may read any table")

    def _traced(self, action: Action | None) -> list[Edit]:
        """Takes what the tracer has gathered since the last action."""
        if_absent = isinstance(action, Create) and action.if_absent
        keeps_rows = isinstance(action, Write) and bool(action.columns) and not action.by_position
        edits = [
            Edit(
                "query",
                each.target,
                each,
                is_view=step.is_view,
                if_absent=if_absent,
                keeps_rows=keeps_rows,
            )
            for step in self._steps.values()
            for each in step.statements
        ]
        for schema in self._schemas:
            if schema.columns:
                edits.append(
                    Edit("declare", schema.dataset, columns=schema.columns, if_absent=if_absent)
                )
            edits += (
                Edit("alter", schema.dataset, column=a, new_column=b) for a, b in schema.changes
            )
        edits += (Edit("clear", each.dataset) for each in self._cleared)
        self._steps, self._schemas, self._cleared = {}, [], []
        # An INSERT with no column list stays one, so that a later column is seen to break it.
        self._contents = {table: each for table, each in self._contents.items() if not table.name}
        return edits


def _needs_value(column: exp.Expr) -> bool:
    """Whether an added column must be given a value by every INSERT."""
    rule = column.find(exp.NotNullColumnConstraint, exp.PrimaryKeyColumnConstraint)
    is_required = rule is not None and not rule.args.get("allow_null")
    return is_required and not column.find(exp.DefaultColumnConstraint)


def _only_calls(query: exp.Expr) -> bool:
    """As `SELECT tidy()` does."""
    return bool(query.find(exp.Anonymous)) and not query.find(exp.Table)


def _rules(piece: Piece) -> frozenset[str]:
    """The parts of a CREATE TABLE that limit or fill in what is written."""
    parts = piece.text.lower().partition("(")[2].split(",")
    return frozenset(
        re.sub(r"[\s)]", "", each) for each in parts if _RULE.search(" ".join(each.split()))
    )
