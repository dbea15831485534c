"""Cuts a script into statements, and gives each a fingerprint, far faster than parsing it."""

import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from streamproc.formats.sql.dialects import Dialect
from streamproc.formats.sql.semicolons import with_semicolons

_STRING = "''"
"""Stands for any string in a skeleton."""

_NUMBER = re.compile(r"(?<![\w$#@.`\"-])-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?(?![\w`\".])")
_QUOTED_OR_NUMBER = re.compile(rf'("[^"]*"|`[^`]*`|\[[^\[\]]*\])|{_NUMBER.pattern}')
_CONSTANT = r"(?:(?:(?:date|timestamp|n|e) ?)?''|-?[\d.]++|null|true|false|\?|\$\d+)(?:::\w+)?"
_ROW = rf"\( ?{_CONSTANT}(?: ?, ?{_CONSTANT})*+ ?\)"
_IN_LIST = re.compile(rf"\b(in) ?{_ROW}", re.IGNORECASE)
_MORE_ROWS = re.compile(rf"\b(values ?{_ROW})(?: ?, ?{_ROW})++", re.IGNORECASE)
_ORDINAL_CLAUSE = re.compile(r"\b(?:by|distinct on)\b")
_ORDINAL = re.compile(r"(?:\bby|[,(]) ?(\d{1,4})(?= ?[,)]| [a-z]|\Z)")
_PARTITION = re.compile(r"\bpartition ?\([^()]*\)")
_STRINGS_MATTER = re.compile(
    r"\A(?:\\?copy|load|unload|export|set|create (?:or replace )?external)\b"
    r"|\Acreate [\w ]{0,40}view \S+ .{0,2000}?\busing \S+ options\b"
    r"|\b(?:(?:directory|from|join) ?''|pivot\b|set_config\b)|\[''\]"
    r"|\b(?:identifier|table|columns|named_struct|read_\w+|\w+_scan) ?\("
)
_DELIMITER = re.compile(r"^delimiter (\$\$|//)", re.IGNORECASE | re.MULTILINE)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_COPY_FROM_STDIN = re.compile(r"copy\b.*\bfrom stdin\b", re.IGNORECASE)
_END_OF_COPY_DATA = re.compile(r"^\\\.\r?$", re.MULTILINE)


class Piece(Struct, frozen=True):
    """One statement of a script, not yet parsed."""

    text: str
    line: int
    """Of its first word, counted from 0."""
    skeleton: str
    """With no comments, empty strings, single spaces, and one row or item in each constant list."""
    kept: tuple[str, ...]
    """The literals on which its lineage may depend."""
    is_closed: bool = True
    """False if the text ends inside a quote or a comment."""
    has_telling_strings: bool = False
    """Some of its strings may be names, paths or a partition's values."""
    in_routine: bool = False
    """It is in the body of a procedure or the like, so the script does not run it."""

    @property
    def fingerprint(self) -> tuple[str, tuple[str, ...]]:
        """Equal only for statements with equal lineage. It may hold literals: never store it."""
        return _QUOTED_OR_NUMBER.sub(r"\1#", self.skeleton), self.kept


def split(text: str, dialect: Dialect) -> Iterator[Piece]:
    """The statements, in order. Empty ones are left out."""
    if dialect.name in ("tsql", "fabric"):
        text = with_semicolons(text)
    delimiter = _DELIMITER.search(text) if dialect.name in ("ansi", "mysql") else None
    search = _scanner(dialect.syntax, delimiter[1] if delimiter else "").search
    has_copy_data = "\n\\." in text
    at = counted = line = 0
    while at < len(text):
        parts: list[str] = []
        strings: list[str] = []
        start, is_closed = None, True
        while True:
            found = search(text, at)
            end = found.start() if found else len(text)
            kind = found.lastgroup if found else "end"
            code = text[at:end]
            if start is None and (code.strip() or kind in ("string", "name", "open")):
                start = end - len(code.lstrip())
            parts.append(code)
            at = found.end() if found else end
            if kind == "block":
                at = _end_of_comment(text, at, "nested" in dialect.syntax)
            if kind == "open" or at < 0:
                start = end if start is None else start
                at = end = len(text)
                is_closed = False
            if kind == "end" or not is_closed:
                break
            if kind == "string":
                strings.append(text[end:at])
            parts.append(_STRING if kind == "string" else text[end:at] if kind == "name" else " ")
        if start is not None:
            line += text.count("\n", counted, start)
            counted = start
            piece = _piece(
                text[start:end], line, " ".join("".join(parts).split()), strings, is_closed
            )
            yield piece
            if has_copy_data and _COPY_FROM_STDIN.match(piece.skeleton):
                data = _END_OF_COPY_DATA.search(text, at)
                at, has_copy_data = (data.end(), True) if data else (at, False)


def _piece(text: str, line: int, code: str, strings: list[str], is_closed: bool) -> Piece:
    skeleton = _MORE_ROWS.sub(r"\1", _IN_LIST.sub(r"\1 (0)", code))
    lower = skeleton.lower()
    kept: list[str] = []
    if _STRINGS_MATTER.search(lower):
        return Piece(text, line, skeleton, (code, *strings), is_closed, True)
    if "partition" in lower:
        at = before = 0
        whole = code.lower()
        for clause in _PARTITION.finditer(whole):
            before += whole.count(_STRING, at, clause.start())
            at = clause.start()
            kept += (clause[0], *strings[before : before + clause[0].count(_STRING)])
    has_partition = bool(kept)
    if first := _ORDINAL_CLAUSE.search(lower):
        kept += _ORDINAL.findall(lower, first.start())
    return Piece(text, line, skeleton, tuple(kept), is_closed, has_partition)


def _end_of_comment(text: str, at: int, nests: bool) -> int:
    """Negative if it has none."""
    if not nests:
        end = text.find("*/", at)
        return end if end < 0 else end + 2
    depth = 1
    for mark in _COMMENT_MARK.finditer(text, at):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return -1


@lru_cache(maxsize=64)
def _scanner(syntax: str, delimiter: str) -> re.Pattern[str]:
    """Finds the next string, quoted name, comment or end of a statement."""
    has = set(syntax.split()) - ({"dollars"} if delimiter else set())

    def quoted(mark: str, backslash: bool = "backslash" in has) -> str:
        if backslash:
            return rf"{mark}(?:[^{mark}\\]++|\\.|{mark}{mark})*+{mark}"
        return rf"(?:{mark}[^{mark}]*+{mark})++"

    def given(**patterns: str) -> list[str]:
        return [pattern for word, pattern in patterns.items() if word in has]

    dollars = r"(?<![\w$])\$(?P<tag>(?:[A-Za-z_]\w*)?)\$"
    strings = [
        *given(
            triple="|".join(rf"{mark}(?:[^\\]|\\.)*?{mark}" for mark in ("'''", '"""')),
            raw=r"""(?<=\b[rR])(?:'[^']*+'|"[^"]*+")""",
            double=quoted('"'),
            dollars=rf"""{dollars}.*?\$(?P=tag)\$|(?<=\b[eE]){quoted("'", True)}""",
            q=r"(?<=\b[qQ])'(?:\[.*?(?:\]'|\Z)|\{.*?(?:\}'|\Z)|\(.*?(?:\)'|\Z))",
        ),
        quoted("'"),
    ]
    names = [quoted('"', False), quoted("`", False), *given(brackets=r"\[[^\[\]]*+\]")]
    comments = ["--", *given(hash="#", slashes="(?<!:)//")]
    # A client's own lines: SQL Server's GO, Oracle's slash, psql's commands and MySQL's DELIMITER.
    ends = [
        ";+",
        *given(
            go=r"\n[ \t]*+(?i:go)(?: \d+)?[ \t\r]*+$",
            q=r"\n/[ \t\r]*+$",
            dollars=r"^\\(?!copy|ir?\b|include|gexec)[^\n]*",
        ),
    ]
    if delimiter:
        ends += (r"\n(?i:delimiter) \S+", re.escape(delimiter))
    opens = ["['\"`]", *given(dollars=dollars.replace("P<tag>", ":"))]
    kinds = {
        "string": strings,
        "name": names,
        "comment": [rf"{mark}[^\n]*" for mark in comments],
        "block": [r"/\*"],
        "end": ends,
        "open": opens,
    }
    pattern = "|".join(f"(?P<{kind}>{'|'.join(each)})" for kind, each in kinds.items())
    return re.compile(rf"(?=['\"`$\[#/;\n\\-])(?:{pattern})", re.DOTALL | re.MULTILINE)
