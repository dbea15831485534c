"""What an expression depends on, as the terms of a plan."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect

from streamproc.model.plans import (
    Aliases,
    Name,
    Role,
    Row,
    Subquery,
    Term,
    Terms,
    Unclear,
)


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_MASKING_NODES = (
    exp.MD5,
    exp.MD5Digest,
    exp.MD5NumberLower64,
    exp.MD5NumberUpper64,
    exp.SHA,
    exp.SHA1Digest,
    exp.SHA2,
    exp.SHA2Digest,
    exp.FarmFingerprint,
    exp.StandardHash,
)
_MASKING_NAMES = words(
    """
    crc32 digest fnv_hash hash hashbytes hashtext hmac md5 murmur3 ora_hash sha sha1 sha2 sha224
    sha256 sha384 sha512 siphash64 siphash128 xxhash64
    """
)
_ROW_DIALECTS = frozenset({"bigquery", "duckdb", "postgres", "materialize", "risingwave"})
_NO_LATERAL_ALIASES = words(
    """
    athena bigquery hive materialize mysql oracle postgres presto trino tsql fabric
    """
)
_KEYWORDS = words(
    """
    current_catalog current_database current_date current_role current_schema current_time
    current_timestamp current_user default localtime localtimestamp session_user sysdate
    systimestamp
    """
)
_PSEUDOCOLUMNS = {
    "oracle": {"rownum", "rowid", "level", "user"},
    "postgres": {"ctid", "tableoid", "xmin", "xmax", "user"},
    "bigquery": {"_table_suffix", "_file_name"},
    "hive": {"input__file__name", "grouping__id"},
}
_DATE_PART_FIRST = words(
    """
    date_part datepart dateadd datediff datename timeadd timediff timestampadd timestampdiff
    """
)
_HIVE_FAMILY = words("hive spark spark2 databricks")
_JSON_ARROWS = words("postgres materialize risingwave mysql sqlite")
_TAKES_LAMBDA = re.compile("apply|filter|reduce|transform", re.IGNORECASE)
_HIVE_PATTERN = re.compile(r"\.[*+]")
_TSQL_METHOD = re.compile(r"(?i:value|query|exist|nodes|tostring)|ST[A-Z]\w+")


class Place(NamedTuple):
    """Where in a SELECT an expression stands."""

    role: Role
    aliases: Aliases = Aliases.NEVER
    variables: frozenset[str] = frozenset()
    """Names that a comprehension binds."""
    within: tuple[str, ...] = ()

    def at_least(self, role: Role) -> "Place":
        return self if role <= self.role else Place(role, *self[1:])


class Spelling:
    """How one dialect reads names."""

    def __init__(self, dialect: Dialect, variables: frozenset[str]) -> None:
        self.variables = variables
        self._dialect = dialect
        self._names: dict[tuple[str, bool], str] = {}  # of one script
        self.family = family = type(dialect).__name__.lower()
        self.has_row_names = family in _ROW_DIALECTS
        self.lateral = Aliases.NEVER if family in _NO_LATERAL_ALIASES else Aliases.AFTER_COLUMNS
        if family == "clickhouse":
            self.lateral = Aliases.FIRST
        self.in_where = Aliases.NEVER if family in _HIVE_FAMILY else self.lateral
        self._keywords = _KEYWORDS | _PSEUDOCOLUMNS.get(family, set())

    def name(self, node: exp.Expr) -> str:
        """An identifier as the engine keeps it."""
        identifier = node if isinstance(node, exp.Identifier) else node.args.get("this")
        quoted = not isinstance(identifier, exp.Identifier) or bool(identifier.quoted)
        key = node.name, quoted
        if key not in self._names:
            copy = exp.Identifier(this=key[0], quoted=quoted)
            self._names[key] = self._dialect.normalize_identifier(copy).name
        return self._names[key]

    def alias(self, node: exp.Expr) -> tuple[str, ...]:
        alias = node.args.get("alias")
        return (self.name(alias),) if alias and alias.name else ()

    def column_list(self, node: exp.Expr) -> tuple[str, ...]:
        alias = node.args.get("alias")
        return tuple(map(self.name, alias.columns)) if isinstance(alias, exp.TableAlias) else ()

    def path(self, node: exp.Expr) -> tuple[str, ...] | None:
        """The parts of a dotted name, with "*" for a star. None for anything else."""
        node = node.unnest() if isinstance(node, exp.Paren) else node
        if isinstance(node, exp.Column):
            if all(isinstance(part, exp.Identifier | exp.Star) for part in node.parts):
                return tuple(self.name(part) for part in node.parts)
        elif isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier | exp.Star):
            before = self.path(node.this)
            return (*before, self.name(node.expression)) if before else None
        return None

    def hides_columns(self, node: exp.Expr) -> bool:
        """Whether it stands for columns that it does not plainly name."""
        if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func):
            # In `a.f()`, `a` may be a column or the function's schema.
            is_method = self.family == "tsql" and _TSQL_METHOD.fullmatch(node.expression.name)
            return bool(is_method) or self.family == "duckdb"
        if isinstance(node, exp.Parameter):
            return self.family == "snowflake" and node.name.isdigit()
        if isinstance(node, exp.Column):
            return self.family in _HIVE_FAMILY and bool(_HIVE_PATTERN.search(node.name))
        if isinstance(node, exp.Anonymous):
            return node.name.lower() == "identifier"
        return isinstance(node, exp.Columns | exp.PositionalColumn | exp.DynamicIdentifier)

    def is_json_arrow(self, node: exp.Expr) -> bool:
        """Whether it is `column -> 'key'` as an argument, which sqlglot reads as a lambda."""
        if not isinstance(node, exp.Lambda) or node.args.get("colon"):
            return False
        if self.family not in ("duckdb", "dialect"):
            return self.family in _JSON_ARROWS
        first = node.this
        while isinstance(first, exp.Binary | exp.Cast | exp.In):
            first = first.this
        takes_lambda = isinstance(node.parent, exp.Transform | exp.ArrayFilter | exp.Reduce) or (
            isinstance(node.parent, exp.Anonymous) and _TAKES_LAMBDA.search(node.parent.name)
        )
        return not takes_lambda and isinstance(first, exp.Literal | exp.Placeholder | exp.Array)

    def is_keyword(self, node: exp.Expr) -> bool:
        """Whether what was parsed as a column is a value that the engine provides."""
        if not isinstance(node, exp.Column):
            return False
        if node.table:
            return node.name.lower() in ("nextval", "currval")
        return not node.this.args.get("quoted") and node.name.lower() in self._keywords


class Expressions:
    """Reads the expressions of one SELECT."""

    def __init__(
        self,
        spelling: Spelling,
        plan_query: Callable[[exp.Expr], int],
        windows: Mapping[str, exp.Expr],
    ) -> None:
        self.spelling = spelling
        self.plan_query = plan_query
        self._windows = windows

    def terms(self, node: exp.Expr, place: Place) -> Terms:
        # A long chain of AND or || is a deep tree, so this does not recurse.
        terms: dict[Term, None] = {}
        pending = [(node, place)]
        while pending:
            node, place = pending.pop()
            if (found := self._leaf(node, place)) is not None:
                terms.update(dict.fromkeys(found))
            else:
                pending += reversed(list(self._children(node, place)))
        return tuple(terms)

    def _leaf(self, node: exp.Expr, place: Place) -> Terms | None:
        spelling, role = self.spelling, place.role
        if type(node) is exp.Literal:
            return ()
        if isinstance(node, exp.Exists) and isinstance(node.this, exp.Query):
            return (Subquery(self.plan_query(node.this), None),)
        if isinstance(node, exp.Query | exp.Values):
            return (Subquery(self.plan_query(node), role),)
        if (
            isinstance(node, exp.Count)
            and isinstance(node.this, exp.Star | exp.Column)
            and node.this.is_star
        ):
            return ()
        if isinstance(node, exp.Star):
            return (Row((), role),)
        if spelling.hides_columns(node):
            return (Unclear(),)
        if isinstance(node, exp.DataType) or spelling.is_keyword(node):
            return ()
        if (path := spelling.path(node)) is None:
            return (Unclear(),) if isinstance(node, exp.Column) else None
        if path[0] in place.variables:
            return ()
        if path[-1] == "*":
            return (Row(path[:-1], role),)
        may_be_row = spelling.has_row_names and len(path) == 1
        may_be_variable = path[0].lower() in spelling.variables
        return (Name(path, role, place.aliases, may_be_row, place.within, may_be_variable),)

    def _children(self, node: exp.Expr, place: Place) -> Iterator[tuple[exp.Expr, Place]]:
        if isinstance(node, exp.Struct) and place.role == Role.COPIED:
            for field in node.expressions:
                if isinstance(field, exp.PropertyEQ) and _is_typed_name(field.this):
                    yield field.expression, place._replace(within=(*place.within, field.name))
                else:
                    yield field, place.at_least(Role.COMPUTED)
            return
        if not isinstance(node, exp.Alias | exp.Paren):
            place = place.at_least(_role_under(node))
        if place.aliases > Aliases.AFTER_COLUMNS and isinstance(node, exp.AggFunc):
            place = place._replace(aliases=Aliases.AFTER_COLUMNS)
        if isinstance(node, exp.Comprehension):
            yield node.args["iterator"], place
            names = {self.spelling.name(n) for n in node.expression.find_all(exp.Identifier)}
            inner = place._replace(variables=place.variables | names)
            yield from ((part, inner) for part in (node.this, node.args.get("condition")) if part)
            return
        if self.spelling.is_json_arrow(node):
            yield from ((exp.Column(this=name.copy()), place) for name in node.expressions)
        indirect = place.at_least(Role.INDIRECT)
        if isinstance(node, exp.Window):
            yield from ((key, indirect) for key in self._named_window_keys(node))
        for child in node.iter_expressions():
            if not _is_label(child, node):
                yield child, indirect if _only_arranges(child, node) else place

    def _named_window_keys(self, window: exp.Expr) -> Iterator[exp.Expr]:
        seen = set()
        while (name := window.text("alias").casefold()) in self._windows and name not in seen:
            seen.add(name)
            window = self._windows[name]
            yield from window.iter_expressions()


def _is_typed_name(node: exp.Expr) -> bool:
    """sqlglot also makes identifiers out of string keys, which are literals and so not kept."""
    return isinstance(node, exp.Identifier) and "start" in node.meta


def _role_under(node: exp.Expr) -> Role:
    if isinstance(node, exp.Count | exp.CountIf | exp.ApproxDistinct):
        return Role.COUNTED
    has_hash_name = isinstance(node, exp.Anonymous) and node.name.lower() in _MASKING_NAMES
    return Role.MASKED if has_hash_name or isinstance(node, _MASKING_NODES) else Role.COMPUTED


def _only_arranges(child: exp.Expr, parent: exp.Expr) -> bool:
    """Whether it partitions, sorts or filters the rows of a window or an aggregate."""
    if isinstance(parent, exp.WithinGroup):
        # What a percentile is ordered by is its value.
        return child.arg_key != "this" and isinstance(parent.this, exp.GroupConcat | exp.ArrayAgg)
    if isinstance(parent, exp.Order):
        return child.arg_key != "this" and parent.this is not None
    if isinstance(parent, exp.Window) and child.arg_key == "order":
        return True
    choosers = exp.Window | exp.Filter | exp.HavingMax | exp.ArgMax | exp.ArgMin
    return isinstance(parent, choosers) and child.arg_key != "this"


def _is_label(child: exp.Expr, parent: exp.Expr) -> bool:
    """Whether it is an argument's name, a collation or a date part, though parsed as a column."""
    if isinstance(parent, exp.Collate):
        return child.arg_key == "expression"
    if isinstance(parent, exp.Kwarg):
        return child.arg_key == "this" and isinstance(child, exp.Column)
    if isinstance(parent, exp.Anonymous) and parent.name.lower() in _DATE_PART_FIRST:
        return child.index == 0 and isinstance(child, exp.Column)
    return child.arg_key == "unit" and isinstance(child, exp.Column)
