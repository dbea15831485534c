"""Plans that also tell whether two queries compute the same, however they are laid out."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from streamproc.formats.sql.expressions import Expressions, Place
from streamproc.formats.sql.planner import Planner
from streamproc.formats.sql.script import FORMULA
from streamproc.model.digests import digest_of
from streamproc.model.plans import Name, Role, Select, Source, Star, Terms

_RELATION = "relation"
_COLUMN = "column"
_NAMING = ("alias", "with_", "db", "catalog", "into")
_PLAIN_SELECTS = (["select", []], ["select", [("from_", ["from", [("this", _RELATION)]])]])


class FormulaPlanner(Planner):
    """Adds a `FORMULA` to each expression that is no plain column, and to each choice of rows."""

    def _reader(self, ctes: Mapping[str, int], windows: Sequence[exp.Expr] = ()) -> Expressions:
        named = {window.name.casefold(): window for window in windows}
        return _Formulas(self.spelling, lambda query: self._query(query, ctes), named)

    def _body(self, node: exp.Expr, ctes: Mapping[str, int]) -> int:
        relation = super()._body(node, ctes)
        form = _form(node, {}, is_root=True)
        stars = [_source(each) for each in node.expressions if each.is_star]
        if form == _RELATION or form in _PLAIN_SELECTS:
            return relation
        formula = _formula([form, list(filter(None, stars))])
        return self.add(Select((Star(),), (Source(relation),), (formula,)))


class _Formulas(Expressions):
    def terms(self, node: exp.Expr, place: Place) -> Terms:
        terms, form = super().terms(node, place), _form(node, {})
        return terms if form in ([_COLUMN, 0, 0], _RELATION) else (*terms, _formula(form))


def _formula(form: object) -> Name:
    return Name((FORMULA + digest_of(form).hex(),), Role.COMPUTED)


def _form(node: object, columns: dict[str, int], *, is_root: bool = False) -> object:
    """A tree with its columns numbered, and without its aliases, tables and inner queries."""
    if isinstance(node, list):
        return [_form(each, columns) for each in node]
    if not isinstance(node, exp.Expr):
        return str(node)
    if isinstance(node, exp.Column) or _stands_for_column(node):
        return [_COLUMN, columns.setdefault(node.sql().lower(), len(columns)), _source(node)]
    if isinstance(node, exp.Paren | exp.Alias):
        return _form(node.this, columns)
    if isinstance(node, exp.Select) and not is_root:
        return _RELATION
    args = {k: v for k, v in node.args.items() if v not in (None, False, []) and k not in _NAMING}
    if isinstance(node, exp.Select):
        args.pop("expressions", None)
    elif isinstance(node, exp.Join) and node.kind in ("INNER", "OUTER"):
        del args["kind"]
    elif isinstance(node, exp.Anonymous | exp.Var):
        args["this"] = node.name.lower()
    elif isinstance(node, exp.Table | exp.Subquery) and isinstance(
        node.this, exp.Identifier | exp.Query
    ):
        del args["this"]
        if not args:
            return _RELATION
    return [node.key, [(key, _form(args[key], columns)) for key in sorted(args)]]


def _stands_for_column(node: exp.Expr) -> bool:
    """As in `USING (id)`, `GROUP BY 1` and `ORDER BY 1`."""
    if isinstance(node, exp.Identifier):
        return node.arg_key == "using"
    return node.is_int and isinstance(node.parent, exp.Group | exp.Ordered)


def _source(column: exp.Expr) -> int:
    """Which item of a join it is of, from 1, where two items may hold the same stored column."""
    qualifier, select = column.text("table").lower(), column.parent_select
    while qualifier and select:
        clauses = filter(None, (select.args.get("from_"), *(select.args.get("joins") or ())))
        items = [clause.this for clause in clauses]
        for number, item in enumerate(items, 1):
            if item.alias_or_name.lower() == qualifier:
                is_plain = all(isinstance(each, exp.Table) for each in items)
                is_plain &= len({each.name.lower() for each in items}) == len(items)
                return 0 if len(items) == 1 or (is_plain and not _has_ctes(select)) else number
        select = select.parent_select
    return 0


def _has_ctes(node: exp.Expr | None) -> bool:
    return node is not None and (bool(node.args.get("with_")) or _has_ctes(node.parent))
