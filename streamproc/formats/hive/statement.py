"""What only a statement's text says: whether it replaces a table, and in which partition.

This is no SQL parser. Text that it does not recognise replaces nothing.
"""

import re
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from streamproc.model.partitions import PartitionValues

# Each alternative also matches when it is never closed, so the text is scanned once.
_QUOTED_OR_COMMENT = re.compile(
    r"""'[^'\\]*(?:\\.[^'\\]*)*(')?|"[^"\\]*(?:\\.[^"\\]*)*(")?|`[^`]*(`)?"""
    r"|--[^\r\n]*()|/\*.*?(?:(\*/)|\Z)",
    re.DOTALL,
)
_PLAIN_NAME = re.compile(r"`[\w.]+`")

# These read the skeleton: lower case, single spaces, no comments, and '0', '1' for literals.
_TABLE = r"(?P<table>[\w`]+(?: ?\. ?[\w`]+)*)"
_DEFINITION = re.compile(
    r"(?:create (?:or replace )?(?:(?:temporary|external|managed|transactional|materialized) )*"
    rf"(?:table|view)|alter view) (?P<conditional>if not exists )?{_TABLE}"
)
_INSERT = re.compile(
    rf"insert (?:into|(?P<overwrite>overwrite)) (?!(?:local )?directory ?')(?:table )?{_TABLE}"
    r"(?: ?\([^()]*\))?(?P<partial> ?partition\b(?: ?\((?P<partition>[^()]*)\))?| if not exists)?"
)
_QUERY = re.compile(r"[( ]*(?:select|with|from|values|insert overwrite (?:local )?directory)\b")
_WRITE = re.compile(r"(?:create|alter|insert|upsert|update|delete|merge)\b")
_INSERT_ANYWHERE = re.compile(r"\b(?:insert|upsert) (?!overwrite (?:local )?directory ?')")
_REMOVAL = re.compile(
    rf"(?:^|; ?)(?:truncate (?:table )?|(?P<alter>alter table )(?:if exists )?){_TABLE}"
    r"(?(alter) drop (?:if exists )?(?=partition))(?P<partitions>(?:[ ,]*partition ?\([^()]*\))*)"
)
_IN_BRACKETS = re.compile(r"\(([^()]*)\)")
_STATIC_VALUE = re.compile(
    r" ?`?(\w+)`? ?(?:=|(<>|!=|[<>]=?)) ?(?:(?:date|timestamp)? ?'(\d+)'|(-?[\w.]+)) ?"
)


class Clause(Struct, frozen=True):
    """One place where the statement names a table that it writes."""

    replaces: bool
    """The statement replaces the whole table, and does not add to it."""
    partition: PartitionValues = ()
    is_view: bool = False
    overwrites: bool = False
    """It is an INSERT OVERWRITE, of the table or of some partitions."""
    is_dynamic: bool = False
    """Its PARTITION clause has a column with no value."""


class HiveStatement(Struct, frozen=True):
    """What a statement does. With missing or unclear text, it is neither query nor write."""

    is_query: bool = False
    is_write: bool = False
    clauses: dict[str, list[Clause]] = {}
    """By the table's name as it was typed, with or without its database."""
    skeleton: str = ""
    """Its text in lower case, with no comment and no string literal."""

    def clauses_for(self, table: str, current_database: str | None) -> list[Clause]:
        """The clauses that write `database.table`, under that name or its bare one."""
        database, _, bare = table.partition(".")
        clauses = self.clauses.get(table, [])
        # Impala does not say which database is current, and writes one table a statement.
        if current_database is None or current_database.lower() == database:
            return clauses + self.clauses.get(bare, [])
        return clauses


class _NeverClosed(Exception):
    """The text ends inside a quote or a comment."""


def read_statement(text: str) -> HiveStatement:
    try:
        skeleton, literals = _skeleton(text)
    except _NeverClosed:
        return HiveStatement()
    return replace(_read_skeleton(skeleton, literals), skeleton=skeleton)


def _read_skeleton(skeleton: str, literals: list[str]) -> HiveStatement:
    if definition := _DEFINITION.match(skeleton):
        is_view = "view" in skeleton[: definition.start("table")].split()
        clause = Clause(replaces=not definition["conditional"], is_view=is_view)
        return HiveStatement(is_write=True, clauses={_table(definition): [clause]})

    clauses: dict[str, list[Clause]] = {}
    for insert in _INSERT.finditer(skeleton):
        replaces = bool(insert["overwrite"]) and not insert["partial"]
        partition = _static_values(insert["partition"], literals) if insert["partition"] else ()
        is_dynamic = bool(insert["partition"]) and len(partition) <= insert["partition"].count(",")
        clause = Clause(
            replaces, partition, overwrites=bool(insert["overwrite"]), is_dynamic=is_dynamic
        )
        clauses.setdefault(_table(insert), []).append(clause)
    if clauses:
        return HiveStatement(is_write=True, clauses=clauses)
    if _QUERY.match(skeleton):
        inserts = "sert " in skeleton and bool(_INSERT_ANYWHERE.search(skeleton))
        return HiveStatement(is_query=not inserts, is_write=inserts)
    return HiveStatement(is_write=bool(_WRITE.match(skeleton)))


def read_removals(text: str) -> Iterator[tuple[str, PartitionValues]]:
    """The table and partition of each TRUNCATE and DROP PARTITION. `()` is the whole table."""
    try:
        skeleton, literals = _skeleton(text)
    except _NeverClosed:
        return
    for removal in _REMOVAL.finditer(skeleton):
        for partition in _IN_BRACKETS.findall(removal["partitions"]) or [""]:
            yield _table(removal), _static_values(partition, literals)


def _skeleton(text: str) -> tuple[str, list[str]]:
    """The text in the form that the patterns above read, and the literals taken out of it."""
    literals: list[str] = []

    def placeholder(match: re.Match[str]) -> str:
        if match.lastindex is None:
            raise _NeverClosed
        found = match[0]
        if found[0] in "-/":
            return " "
        if found[0] == "`":
            return found if _PLAIN_NAME.fullmatch(found) else "`?`"
        literals.append(found[1:-1])
        return f"'{len(literals) - 1}'"

    return " ".join(_QUOTED_OR_COMMENT.sub(placeholder, text).lower().split()), literals


def _table(match: re.Match[str]) -> str:
    return match["table"].replace("`", "").replace(" ", "")


def _static_values(partition: str, literals: list[str]) -> PartitionValues:
    """The values in a PARTITION clause. A dynamic column has none, and is left out."""
    values = []
    for column in partition.split(","):
        if static := _STATIC_VALUE.fullmatch(column):
            key, comparison, literal_number, unquoted = static.groups("")
            values.append((key + comparison, unquoted or literals[int(literal_number)]))
    return tuple(sorted(values))
