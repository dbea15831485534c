"""From one statement's text to sqlglot's trees, within limits, and with errors that quote none."""

import logging
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import accumulate
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from streamproc.formats.sql.dialects import DIALECTS, Dialect
from streamproc.formats.sql.splitting import Piece
from streamproc.model.records import BadRecord

MAX_CHARACTERS = 250_000
"""Less literals and comments, with which it may be several times longer."""
MAX_DEPTH = 100
_STEPS_BACK_PER_CHARACTER = 2
_SPARE_STEPS_BACK = 50_000
_FRAMES_PER_LEVEL = 60

# Its warnings quote the statement.
logging.getLogger("sqlglot").disabled = True

_USUAL_DIALECTS = [DIALECTS[name] for name in ("postgres", "snowflake", "spark", "tsql")]
_GRAMMARS = {"ansi": "", "athena": "hive"}
_BRACKET = re.compile(r"[()\[\]]")
_recursion_lock = threading.RLock()

NAME = r"""(?:"[^"]+"|`[^`]+`|\[[^\]]+\]|[\w$#.-])++"""
_EXCHANGE = r"insert into \1 select * from \2"
_STREAM_AS_VIEW = r"\1view \2 as select * from \3"
_REWRITES = [
    (re.compile(pattern.replace(" ", r"\s+"), re.IGNORECASE | re.DOTALL), replacement)
    for pattern, replacement in (
        (r"\Aexplain (?:analy[sz]e(?: verbose)?|\([^()]*\)) ", ""),
        (r"\A[\w.]+\s*:=", "select "),
        (r"(?<=[\s,])([\w.@]++)\s*+[-+*/]=(?=\s)", r"\1 = \1 +"),
        (rf"\Aalter table ({NAME}) exchange partition\b.*\bwith table ({NAME})", _EXCHANGE),
        (r"\A(?:if|while)\b", "select 1 where"),
        (r"\Aprepare \w+(?:\s*\([^()]*\))? as ", ""),
        (r"\Adeclare \S+ [\w\s]{0,50}?cursor[\w\s]{0,50}? for ", ""),
        (r"\Acreate (?:or replace )?(?:task|pipe)\b.{0,2000}?\bas (?=insert|merge|copy)", ""),
        (rf"\A(create (?:or replace )?)stream ({NAME}) on \w+ ({NAME}).*", _STREAM_AS_VIEW),
        (rf"\A(create table {NAME}) as ({NAME})(?: engine\b.*|\s*)\Z", r"\1 like \2"),
        (rf"\b(from|join) stream\s*\(\s*({NAME})\s*\)", r"\1 \2"),
        (r"\A(?:replace|upsert) into\b", "insert into"),
        (r"\Ainsert into table\b", "insert into"),
        (r"(?<=\)) if not exists(?= (?:select|with)\b)", ""),
        (r"\A(?:replace|create or alter) view\b", "create or replace view"),
        (r"\A(alter|drop) (?:materialized view|(?:dynamic|external|foreign) table)\b", r"\1 table"),
        (rf"\A(alter \w+ (?:if exists )?{NAME}) set schema ({NAME})", r'\1 rename to \2."*"'),
        (rf"\A(alter table {NAME} drop) (?={NAME}(?: cascade)?\s*\Z)", r"\1 column "),
        (rf"\A(alter table {NAME} rename) (?={NAME} to {NAME}\s*\Z)", r"\1 column "),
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


class Work:
    """Counts the tokens that the parser reads again. It limits time, alike on every machine."""

    def __init__(self, piece: Piece) -> None:
        self.steps_back = 0
        self._limit = _SPARE_STEPS_BACK + _STEPS_BACK_PER_CHARACTER * len(piece.skeleton)

    def go_back(self, steps: int) -> None:
        self.steps_back += steps
        if self.steps_back > self._limit:
            raise Unreadable("SQL too large", "a statement takes too long to parse")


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


def parse(piece: Piece, dialect: Dialect, work: Work) -> list[exp.Expr]:
    """One tree, or several for a statement that does the work of several."""
    if not piece.is_closed:
        raise Unreadable("invalid SQL", "a quote or a comment is never closed")
    text = text_to_parse(piece)
    if len(piece.skeleton) > MAX_CHARACTERS or len(text) > 5 * MAX_CHARACTERS:
        raise Unreadable("SQL too large", f"a statement is over {MAX_CHARACTERS:,} characters")
    if max(_depths(piece.skeleton), default=0) > MAX_DEPTH:
        raise Unreadable("nested too deeply", f"a statement has over {MAX_DEPTH} levels")
    if text[:6].lower() == "rename" and not _RENAMES.sub("", piece.skeleton):
        pairs = _RENAMES.findall(piece.skeleton)
        return [_parse(f"alter table {old} rename to {new}", dialect, work) for old, new in pairs]
    try:
        tree = _parse(_rewritten(text), dialect, work)
        for clause in tree.find_all(exp.Partition) if dialect.name in ("mysql", "oracle") else ():
            clause.pop()  # it names partitions, and no keys
        return [tree]
    except Unreadable:
        # SQL whose dialect was not given is often in one.
        for other in _USUAL_DIALECTS if dialect.name == "ansi" else ():
            if not ("double" in other.syntax and '"' in piece.skeleton):
                with suppress(Unreadable):
                    return [_parse(_rewritten(text), other, work)]
        if plain := _without_options(piece.skeleton):
            with suppress(Unreadable):
                return [_parse(plain, dialect, work)]
        raise


def _depths(text: str) -> Iterator[int]:
    return accumulate(1 if each in "([" else -1 for each in _BRACKET.findall(text))


def _rewritten(text: str) -> str:
    """It keeps the lines, so that an error names the right one."""
    if unload := _UNLOAD.match(text):
        query = unload[2] or unload[1].replace("''", "'").replace("\\'", "'")
        return f"copy ({query.rstrip().rstrip(';')}\n) to {unload[3]}"
    for pattern, replacement in _REWRITES:
        text = pattern.sub(partial(_on_as_many_lines, replacement), text)
    return text


def _on_as_many_lines(replacement: str, found: re.Match[str]) -> str:
    new = found.expand(replacement)
    return new + "\n" * (found[0].count("\n") - new.count("\n"))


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


@cache
def _counting(parser_class: Any) -> Any:
    """The parser, made to count. Its tries can double with each level of nesting."""

    class Counting(parser_class):  # type: ignore[misc]
        def _retreat(self, index: int) -> None:
            if index != self._index:
                self.work.go_back(abs(self._index - index))
                super()._retreat(index)

    return Counting


def _parse(text: str, dialect: Dialect, work: Work) -> exp.Expr:
    if dialect.name == "athena":  # whose own parser only chooses one of these
        with suppress(Unreadable):
            return _parse(text, DIALECTS["trino"], work)
    grammar = sqlglot.Dialect.get_or_raise(_GRAMMARS.get(dialect.name, dialect.name))
    if sqlglot.parser.__file__.endswith(".py"):
        parser = _counting(grammar.parser_class)(dialect=grammar)
        parser.work = work
    else:  # sqlglot's optional compiled parser takes no subclass
        parser = grammar.parser(max_nodes=_SPARE_STEPS_BACK + len(text))
    try:
        trees: list[exp.Expr | None] = parser.parse(grammar.tokenize(text), text)
    except SqlglotError as error:
        if isinstance(error.__context__, RecursionError):
            raise Unreadable("nested too deeply", "a statement is nested too deeply") from None
        fault = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
        line = (fault.get("line") or 1) - 1
        message = f"the statement is not understood as {dialect.name} SQL"
        raise Unreadable("invalid SQL", message, line) from None
    found = [each for each in trees if each and not isinstance(each, exp.Semicolon)]
    if len(found) != 1 or found[0].find(exp.Command):
        raise unsupported()
    return found[0]


def unsupported() -> Unreadable:
    return Unreadable("unsupported SQL", "the statement may use tables, and cannot be traced")
