"""From one statement's text to sqlglot's trees, within limits, and with errors that quote none."""

import logging
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from streamproc.formats.sql.dialects import Dialect
from streamproc.formats.sql.splitting import Piece
from streamproc.model.records import BadRecord

MAX_CHARACTERS = 500_000
MAX_DEPTH = 100
_NODES_PER_CHARACTER = 5
"""The limit on time. Only a parser that keeps going back makes more nodes than characters."""
_SPARE_NODES = 5_000
_FRAMES_PER_LEVEL = 60

# Its warnings quote the statement.
logging.getLogger("sqlglot").disabled = True

_BRACKET = re.compile(r"[()\[\]]")
_recursion_lock = threading.RLock()

NAME = r"""(?:"[^"]+"|`[^`]+`|\[[^\]]+\]|[\w$#.-])++"""
_REWRITES = [
    (re.compile(pattern.replace(" ", r"\s+"), re.IGNORECASE | re.DOTALL), replacement)
    for pattern, replacement in (
        (r"\A(?:begin(?: try| catch)?|else|explain (?:analy[sz]e(?: verbose)?|\([^()]*\))) ", ""),
        (r"\Aif object_id\s*\([^()]*\) is not null (?:begin )?(?=drop)", ""),
        (r"\Aprepare \w+(?:\s*\([^()]*\))? as |\Adeclare \S+ [\w\s]{0,50}?cursor[\w\s]*? for ", ""),
        (r"\A(?:replace|upsert) into\b", "insert into"),
        (r"\Ainsert into table\b", "insert into"),
        (r"(?<=\)) if not exists(?= (?:select|with)\b)", ""),
        (r"\A(?:replace|create or alter) view\b", "create or replace view"),
        (r"\A(alter|drop) (?:materialized view|(?:dynamic|external|foreign) table)\b", r"\1 table"),
        (rf"\A(alter \w+ (?:if exists )?{NAME}) set schema ({NAME})", r'\1 rename to \2."*"'),
        (r"\Aunload\s*(\(\s*(?:select|with)\b.*\))\s*to\s*('[^']*').*", r"copy \1 to \2"),
        (r"(?<=\s)with (?:no )?data\s*\Z", ""),
        (r"\A\\copy\b", "copy"),
    )
]
"""Statements that sqlglot does not take, as ones with the same lineage that it does."""
_UNLOAD = re.compile(r"unload\s*\(\s*(?:'(.*)'|\$\$(.*)\$\$)\s*\)\s*to\s*('[^']*')", re.I | re.S)
_RENAMES = re.compile(rf"(?:\Arename (?:tables? )?|, ?)({NAME}) (?:to|as) ({NAME})", re.I)
_CREATE = re.compile(
    rf"create ((?:[\w=@`]+ ){{0,9}}?)(table|view) ((?:if not exists )?{NAME}) ?", re.I
)
_QUERY_AFTER_AS = re.compile(r"\bas ?(?=[( ]*(?:select|with)\b)", re.IGNORECASE)
_MAY_ADD_COLUMNS = re.compile(r"\b(?:select|partitioned|inherits|like|clone|to|location)\b", re.I)


class Unreadable(BadRecord):
    """A statement that cannot be read. The caller adds its place to the message."""

    def __init__(self, cause: str, message: str, line: int = 0) -> None:
        super().__init__(cause, message)
        self.line = line
        """Of the fault, counted from the statement's first, which is 0."""


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """Makes `MAX_DEPTH` the limit, and not whatever is left of Python's stack."""
    with _recursion_lock:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + MAX_DEPTH * _FRAMES_PER_LEVEL)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


def text_to_parse(piece: Piece) -> str:
    """Most of a very long statement is literals and comments, which need no parsing."""
    is_long = len(piece.text) > 4 * len(piece.skeleton) + 10_000
    return piece.skeleton if is_long and not piece.has_telling_strings else piece.text


def parse(piece: Piece, dialect: Dialect) -> list[exp.Expr]:
    """One tree, or several for a statement that does the work of several."""
    if not piece.is_closed:
        raise Unreadable("invalid SQL", "a quote or a comment is never closed")
    text = text_to_parse(piece)
    if len(text) > MAX_CHARACTERS:
        raise Unreadable("SQL too large", f"a statement is over {MAX_CHARACTERS:,} characters")
    if max(_depths(piece.skeleton), default=0) > MAX_DEPTH:
        raise Unreadable("nested too deeply", f"a statement has over {MAX_DEPTH} levels")
    if text[:6].lower() == "rename" and not _RENAMES.sub("", piece.skeleton):
        pairs = _RENAMES.findall(piece.skeleton)
        return [_parse(f"alter table {old} rename to {new}", dialect) for old, new in pairs]
    try:
        return [_parse(_rewritten(text), dialect)]
    except Unreadable:
        if plain := _without_options(piece.skeleton):
            with suppress(Unreadable):
                return [_parse(plain, dialect)]
        raise


def _depths(text: str) -> Iterator[int]:
    return accumulate(1 if each in "([" else -1 for each in _BRACKET.findall(text))


def _rewritten(text: str) -> str:
    """It keeps the lines, so that an error names the right one."""
    if unload := _UNLOAD.match(text):
        query = unload[2] or unload[1].replace("''", "'").replace("\\'", "'")
        return f"copy ({query.rstrip().rstrip(';')}\n) to {unload[3]}"
    for pattern, replacement in _REWRITES:
        if found := pattern.search(text):
            new = found.expand(replacement)
            lost = "\n" * (found[0].count("\n") - new.count("\n"))
            text = text[: found.start()] + new + lost + text[found.end() :]
    return text


def _without_options(skeleton: str) -> str | None:
    """A CREATE with only its name, columns and query. Every engine has options of its own."""
    head = _CREATE.match(skeleton)
    if not head:
        return None
    rest = skeleton[head.end() :]
    columns = ""
    if rest.startswith("("):
        ends = (
            b.end() for b, d in zip(_BRACKET.finditer(rest), _depths(rest), strict=True) if not d
        )
        columns = rest[: next(ends, 0)]
    query = _QUERY_AFTER_AS.search(rest, len(columns))
    options = rest[len(columns) : query.start() if query else None]
    if _MAY_ADD_COLUMNS.search(options) or not (query or columns):
        return None
    is_temporary = {"temp", "temporary", "volatile"} & set(head[1].lower().split())
    kind = f"temporary {head[2]}" if is_temporary else head[2]
    return f"create {kind} {head[3]} {columns} {rest[query.start() :] if query else ''}"


def _parse(text: str, dialect: Dialect) -> exp.Expr:
    grammar = sqlglot.Dialect.get_or_raise("" if dialect.name == "ansi" else dialect.name)
    try:
        trees = grammar.parse(text, max_nodes=_NODES_PER_CHARACTER * len(text) + _SPARE_NODES)
    except SqlglotError as error:
        fault = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
        if str(fault.get("description")).startswith("Maximum number of AST nodes"):
            raise Unreadable("SQL too large", "a statement takes too long to parse") from None
        line = (fault.get("line") or 1) - 1
        message = f"the statement is not understood as {dialect.name} SQL"
        raise Unreadable("invalid SQL", message, line) from None
    found = [each for each in trees if each and not isinstance(each, exp.Semicolon)]
    if len(found) != 1 or found[0].find(exp.Command):
        raise unsupported()
    return found[0]


def unsupported() -> Unreadable:
    return Unreadable("unsupported SQL", "the statement may use tables, and cannot be traced")
