"""The tables and columns that a statement's text may use, beyond those that its record reports.

Hive reports no temporary table as a source, and no column that only groups or sorts. This is no
SQL parser: it takes every identifier for a column of every table that it could belong to. It reads
the skeleton, which has no literals.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import pairwise

_TOKEN = re.compile(r"'\d+'|(?:[\w?]+\.)*(?:[\w?]+|\*)|[(),]")
_NUMBER = re.compile(r"'\d+'|\d+(?:\.\d*)?(?:e\d*)?(?:[lsydf]|bd)?|0x[0-9a-f]+")
_DOT = re.compile(r" ?\. ?")
_OMITTING = ("by", "having", "distinct", "union", "intersect", "except", "minus")
_OMITS_COLUMNS = re.compile(rf"\b(?:{'|'.join(_OMITTING)})\b")
_COMMON_TABLE = re.compile(r"(?:\bwith|,) ?(\w+) as ?\(")
_TABLE = re.compile(r"\w+(?:\.\w+)?")

_ENDS_TABLES = frozenset(
    {"select", "where", "group", "order", "sort", "cluster", "distribute", "having", "limit"}
    | {"union", "intersect", "except", "minus", "lateral", "insert", "window", "when", "values"}
)
_PLACES_TABLES = _ENDS_TABLES | {"(", ")", ",", "from", "join", "using", "with"}
_ONE_TABLE = re.compile(r"(\w+(?:\.\w+)?)(?: \w+)?(?: where [^,]*)?\Z")
_MAY_HIDE_USES = ("from", "join", "using", *_OMITTING)
_FUNCTIONS_WITH_FROM = frozenset({"extract", "trim", "substring", "substr", "overlay"})
_BEFORE_ALL_COLUMNS = frozenset({"select", "distinct", "all", ","})

_MAX_NAMES = 20_000
"""Over all tables of a statement. Beyond this, any column may be used."""

Columns = tuple[str, ...] | None
"""None where any column may be used."""


def unreported_columns(
    skeleton: str, database: str | None, reported: Collection[str]
) -> dict[str, Columns]:
    """By `database.table`, what the text may use. `reported` has the record's source tables."""
    text = skeleton.replace("`", "")
    if " ." in text or ". " in text:
        text = _DOT.sub(".", text)
    if _reads_only(text, database, reported):
        return {}
    tokens = _TOKEN.findall(text)
    common_tables = set(_COMMON_TABLE.findall(text))
    tables_by_alias: dict[str, set[str]] = defaultdict(set)
    for typed, alias in _tables(tokens):
        if typed not in common_tables:
            table = _qualified(typed, database, reported)
            tables_by_alias[alias].add(table)
            tables_by_alias[table.partition(".")[2]].add(table)
    tables = {table for each in tables_by_alias.values() for table in each}
    if _OMITS_COLUMNS.search(text):
        tables.update(reported)
    else:
        tables.difference_update(reported)
    if not tables:
        return {}

    # Where there is a subquery, an alias may be its name as well as a table's.
    trusts_aliases = tokens.count("select") < 2
    of_any: set[str] = set()
    of_table: dict[str, set[str]] = defaultdict(set)
    for before, token in set(pairwise(["", *tokens])):
        is_product = token == "*" and before not in _BEFORE_ALL_COLUMNS
        if token in "()," or before == "as" or is_product or _NUMBER.fullmatch(token):
            continue
        first, *rest = token.split(".")
        if rest and trusts_aliases and first in tables_by_alias:
            for table in tables_by_alias[first]:
                of_table[table].update(rest)
            of_any.add(first)  # it may be a struct
        else:
            of_any.update((first, *rest))

    # A reported table's `*` hides nothing, unless whole rows are compared.
    compares_rows = bool({"distinct", "union", "intersect", "except", "minus"} & of_any)
    compares_rows = compares_rows and tokens.count("select") > 1
    is_too_large = len(tables) * len(of_any) > _MAX_NAMES
    in_any = tuple(sorted(of_any - {"*"}))
    found: dict[str, Columns] = {}
    for table in sorted(tables):
        own = of_table.get(table)
        names = {"?"} if is_too_large else of_any | own if own else of_any
        uses_all = "*" in names and (compares_rows or table not in reported)
        # The skeleton has `?` for a quoted name with unusual characters.
        if uses_all or "?" in names:
            found[table] = None
        else:
            found[table] = tuple(sorted(names - {"*"})) if own else in_any
    return found


def _reads_only(text: str, database: str | None, reported: Collection[str]) -> bool:
    """A quick test for the commonest statement: a plain select from one reported table."""
    before, _, after = text.partition(" from ")
    found = _ONE_TABLE.match(after)
    if not found or _qualified(found[1], database, reported) not in reported:
        return False
    rest = f"{before} {after}"
    return not any(word in rest for word in _MAY_HIDE_USES)


def _tables(tokens: list[str]) -> Iterator[tuple[str, str]]:
    """Each name that stands where a table does, with the word that may be its alias."""
    openers = [""]  # for each open bracket, the word before it
    in_tables = [False]
    expects_table = False
    padded = ["", *tokens, "", ""]
    for at, token in enumerate(tokens, 1):
        if not expects_table and token not in _PLACES_TABLES:
            continue
        before = padded[at - 1]
        expected, expects_table = expects_table, False
        if token == "(":
            openers.append(before)
            in_tables.append(expected)
            expects_table = expected
        elif token == ")":
            if len(openers) > 1:
                del openers[-1], in_tables[-1]
        elif token == "from":
            if before != "distinct" and openers[-1] not in _FUNCTIONS_WITH_FROM:
                in_tables[-1] = expects_table = True
        elif token == "join" or (token == "using" and tokens[0] == "merge"):
            in_tables[-1] = expects_table = True
        elif token == ",":
            expects_table = in_tables[-1]
        elif token in _ENDS_TABLES or token == "with":
            in_tables[-1] = False
        elif expected and _TABLE.fullmatch(token) and not _NUMBER.fullmatch(token):
            yield token, padded[at + 2] if padded[at + 1] == "as" else padded[at + 1]


def _qualified(typed: str, database: str | None, reported: Collection[str]) -> str:
    if "." in typed:
        return typed
    if database:
        return f"{database.lower()}.{typed}"
    # Impala does not say which database is current.
    return next((table for table in reported if table.endswith(f".{typed}")), f"default.{typed}")
