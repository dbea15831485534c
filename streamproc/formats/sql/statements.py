"""From one statement's text to its actions. Those that touch no rows are not parsed."""

import re

from sqlglot import exp

from streamproc.formats.sql.actions import Action, Create, Transaction, Use, Write
from streamproc.formats.sql.definitions import table_actions
from streamproc.formats.sql.dialects import Dialect
from streamproc.formats.sql.parsing import NAME, Work, parse, unsupported
from streamproc.formats.sql.splitting import Piece
from streamproc.formats.sql.trees import select
from streamproc.formats.sql.writes import ROW_STATEMENTS, row_actions


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(words.split()).replace('_', ' ')})"


# These read a statement's skeleton, in lower case.
_COMMANDS = _any_of(
    """
    add_(?:jar|file|archive) analy[sz]e attach check checkpoint clear_cache close cluster comment
    compute deallocate delimiter deny desc describe detach discard end fetch flush get grant install
    invalidate kill list listen load(?!_data|_xml) lock ls move msck notify open optimize pragma
    print put reassign reindex release remove repair reset revoke rm security_label show uncache
    unlisten unlock unset update_statistics vacuum refresh(?!_materialized)
    """
)
_OTHER_OBJECTS = _any_of(
    """
    account aggregate cast catalog collation database default_privileges domain extension
    file_format group index integration login publication role schema sequence server session stage
    statistics subscription system tablespace tag type user volume warehouse
    """
)
_ROUTINES = _any_of("function procedure proc macro trigger rule policy task pipe stream synonym")
_MODIFIERS = r"(?:(?!table |view )[\w=@`]+ ){0,4}?"
_HARMLESS = re.compile(
    rf"{_COMMANDS}\b|(?:create|alter|drop) {_MODIFIERS}{_OTHER_OBJECTS}\b"
    r"(?!.*\b(?:clone|swap with)\b)(?:(?<!schema)(?<!database)|(?!.*\brename to\b))"
    rf"|(?:alter|drop) {_MODIFIERS}{_ROUTINES}\b(?!.*\bas\b)"
    r"|explain\b(?! analy[sz]e| ?\([^()]*\banaly[sz]e\b(?! (?:false|off)))"
    r"|(?:begin(?: try| catch)?|else|go(?: \d+)?)\Z|use (?:secondary|role)\b"
    r"|(?!insert|update|delete|merge|create|with|select|call|exec)"
    r"(?:(?:set|declare|if|while|until|return|raiserror|raise|throw|signal|leave|iterate|break|"
    r"continue|exit|null)\b|[\w.]+(?: [\w%(), ]+?)? ?:=)(?!.*\b(?:select|cursor|then|do)\b)"
    rf"|alter (?:\w+ )?(?:table|view) (?:if exists |only )*+{NAME} ?+(?!.*\b(?:rename|swap|"
    r"exchange|switch|attach|append|columns?|select|set schema|change)\b)"
    r"(?:(?:add|drop|validate) (?:constraint|primary|foreign|unique|check|index|key)"
    r"|(?!add|drop|update|delete))"
    rf"|alter table (?:if exists |only )*+{NAME} alter column(?!.*\b(?:add|rename|drop column)\b)"
    rf"|alter table {NAME} add (?:if not exists )?partition\b"
)
_HIDES_A_STATEMENT = re.compile(  # as where a semicolon is missing
    r"(?!explain|show|desc|grant|revoke|deny).*\b(?:insert (?:into|overwrite)|delete from|"
    r"merge into|update \S+ set|select|(?:create|drop) (?:table|view))\b"
)
_ROUTINE = re.compile(rf"create {_MODIFIERS}(?:function|procedure|proc|macro|trigger)\b")
_USES_TABLES = re.compile(
    r"\b(?:from|into|update\s+\S+\s+set|exec|execute(?!\s+(?:function|procedure))|call)\b",
    re.IGNORECASE,
)
_TRANSACTION = re.compile(
    r"(?P<begin>start transaction.*|begin(?: (?:work|tran|transaction|isolation|read|name|"
    r"deferred|immediate|exclusive)\b.*)?)|(?P<commit>commit\b.*|end(?: work| transaction)?)"
    r"|(?:savepoint|save tran\w*) (?P<savepoint>\S+)"
    r"|(?:rollback|abort)(?: work| tran\w*)?(?: to(?: savepoint)?)?"
    r"(?: and (?:no )?chain| (?P<to>\S+))?"
)
_USE = re.compile(rf"use (?:(\w+) )?({NAME})", re.IGNORECASE)
_SEARCH_PATH = re.compile(
    r"(?:set\s+(?:session\s+|local\s+)?(?:search_path|schema|current\s+schema)|reset\s+search_path"
    r"|alter\s+session\s+set\s+current_schema)\b\s*(?:to\b|=)?(.*)"
    r"|select\s+(?:pg_catalog\.)?set_config\s*\(\s*'search_path'\s*,\s*'([^']*)'[^()]*\)\s*",
    re.IGNORECASE | re.DOTALL,
)
_SELECT_INTO_VARIABLES = ("oracle", "mysql", "snowflake", "teradata")
_QUOTED = re.compile(r"""["`\[]([^"`\[\]]+)["`\]]""")
_MAX_SETTING = 2_000
_PART = re.compile(r"""--[^\n]*|/\*.*?\*/|["`\[]([^"`\]]+)["`\]]|([\w$-]+)""", re.DOTALL)
_TEMPORARY = re.compile(
    rf"create (?:\w+ )*?temp\w* (?:table|view) (?:if not exists )?({NAME})", re.I
)
_REFRESH = re.compile(rf"refresh materialized view (?:concurrently )?({NAME})", re.IGNORECASE)


def plain_actions(piece: Piece, dialect: Dialect) -> list[Action] | None:
    """Those of a statement that needs no parsing, or else None."""
    if not piece.is_closed:
        return None
    lower = piece.skeleton.lower()
    if found := _TRANSACTION.fullmatch(lower):
        if found["savepoint"]:
            return [Transaction("savepoint", found["savepoint"])]
        if found["begin"] or found["commit"]:
            return [Transaction("begin" if found["begin"] else "commit")]
        return [Transaction("rollback", found["to"] or "")]
    if len(piece.text) < _MAX_SETTING and (found := _SEARCH_PATH.fullmatch(piece.text)):
        names = _parts(found[1] or found[2] or "", dialect)
        skipped = ("$user", "pg_catalog", "pg_temp", "default")
        return [Use(schemas=tuple(name for name in names if name not in skipped))]
    if found := _USE.fullmatch(piece.skeleton):
        return _use((found[1] or "").lower(), _parts(found[2], dialect), dialect)
    if _HARMLESS.match(lower) and not _HIDES_A_STATEMENT.match(lower):
        return []
    if _ROUTINE.match(lower) and not _USES_TABLES.search(piece.text):
        return []
    if found := _REFRESH.match(piece.skeleton):
        return [Write(_table(found[1], dialect), select([], []), overwrites=True)]
    return None


def parsed_actions(piece: Piece, dialect: Dialect, work: Work) -> tuple[list[Action], bool]:
    """The actions, and whether they hold for any statement of its fingerprint.

    They do not where a string serves as a name, as in MySQL's `SELECT a 'Total'`.
    """
    actions: list[Action] = []
    quoted: set[str] = set()
    for tree in parse(piece, dialect, work):
        quoted.update(each.name for each in tree.find_all(exp.Identifier) if each.quoted)
        if isinstance(tree, exp.Query) and dialect.name in _SELECT_INTO_VARIABLES:
            actions.append(Write(None, tree))
        elif isinstance(tree, ROW_STATEMENTS):
            actions += row_actions(tree)
        elif isinstance(tree, exp.Set | exp.Declare):
            outermost = tree.walk(prune=lambda node: isinstance(node, exp.Query))
            reads = [Write(None, node) for node in outermost if isinstance(node, exp.Query)]
            if not reads:
                raise unsupported()
            actions += reads
        else:
            actions += table_actions(tree)
    named = {part for name in _QUOTED.findall(piece.skeleton) for part in (name, *name.split("."))}
    return actions, quoted <= named


def unread_actions(piece: Piece, dialect: Dialect) -> list[Action]:
    """A temporary table is no dataset, even if its definition cannot be read."""
    found = _TEMPORARY.match(piece.skeleton)
    return [Create(_table(found[1], dialect), is_temporary=True)] if found else []


def _use(kind: str, parts: list[str], dialect: Dialect) -> list[Action]:
    if kind not in ("", "database", "schema", "catalog", "namespace") or not parts:
        return []
    if len(parts) > 1:
        return [Use(parts[0], (parts[1],))]
    is_schema = dialect.use_sets_schema or not dialect.has_catalogs
    if kind == "schema" or (is_schema and kind != "catalog"):
        return [Use(schemas=(parts[0],))]
    return [Use(parts[0], (dialect.default_schema,))]


def _parts(text: str, dialect: Dialect) -> list[str]:
    """The names in a list or a dotted name, as the engine keeps them."""
    return [
        quoted if quoted and dialect.quotes_keep_case else dialect.fold(quoted or plain)
        for quoted, plain in _PART.findall(text)
        if quoted or plain
    ]


def _table(name: str, dialect: Dialect) -> exp.Table:
    parts = [exp.to_identifier(part, quoted=True) for part in _parts(name, dialect) or [name]]
    return exp.Table(**dict(zip(("this", "db", "catalog"), reversed(parts), strict=False)))
