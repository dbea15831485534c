"""What a statement does, as far as its first words tell.

This only decides which statements share a record, and the SQL format says what they mean. Parsing
here too would double the cost of a log.
"""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from streamproc.formats.sql.dialects import DIALECTS
from streamproc.formats.sql.splitting import split

_PART = r'(?:"[^"]+"|`[^`]+`|[\w$-]+)'
_NAME = rf"{_PART}(?:\.{_PART})*"
_TABLE = r"(?:table|(?:materialized )?view)"
_CREATE = re.compile(
    rf"create (?P<how>(?:\w+ ){{0,5}}?){_TABLE} (?:if not exists )?(?P<name>{_NAME})"
)
_SELECT_INTO = re.compile(
    rf"(?:select|with)\b.*?(?<!insert)(?<!merge) into "
    rf"(?P<how>(?:(?:temp|temporary|unlogged|table) )*)(?P<name>{_NAME})"
)
_RENAME = re.compile(
    rf"alter {_TABLE} (?:if exists )?(?:only )?({_NAME}) (?:rename to|swap with) ({_NAME})"
)
_DROP = re.compile(rf"drop {_TABLE} (?:if exists )?({_NAME}(?: ?, ?{_NAME})*)")
_WRITE = re.compile(
    r"(?:with\b.*?\) ?)?"
    r"(?:insert|merge|update|delete|truncate|alter table|copy into"
    r"|copy(?= [^ (]+ ?(?:\(.*?\) ?)?from))"
    rf"(?: (?:overwrite|into|from|table|only|if exists))* ({_NAME})"
)
_HOUSEKEEPING = re.compile(
    r"(?:begin(?!.*\b(?:select|create|insert|update|delete|merge)\b)|start|commit|end"
    r"|rollback|abort|savepoint|release|reset|discard|deallocate|prepare"
    r"|show|desc|describe|grant|revoke|vacuum|analyze|analyse|reindex|checkpoint|listen|unlisten|notify"
    r"|lock|fetch|move|close|comment|list|ls|put|get|remove|optimize|set(?!.*\bselect\b)"
    r"|(?:create|alter|drop) (?:unique )?(?:index|session|role|user|warehouse|extension))\b"
)
_CONSTANT = re.compile(r"select\b(?!.*\b(?:from|into|table)\b)")
_READ = re.compile(
    r"[( ]*(?:select|with|table|declare|copy(?=.* to stdout))\b"
    r"(?!.*\( ?(?:insert|update|delete|merge) )"
)
_DIGITS = re.compile(r"(?<=[ (,=])\d+\b")
_WORD = re.compile(r"[\w$]+")
_CACHED_CHARACTERS = 2_000


class Action(Enum):
    """What a statement does to the tables that its outline names."""

    NONE = auto()
    """It touches no table's contents, as with BEGIN, SHOW and `SELECT 1`."""
    CREATE = auto()
    CREATE_TEMPORARY = auto()
    WRITE = auto()
    RENAME = auto()
    DROP = auto()
    READ = auto()
    OTHER = auto()


CREATES = (Action.CREATE, Action.CREATE_TEMPORARY)


class Outline(NamedTuple):
    """One statement, and what it does."""

    action: Action
    tables: tuple[tuple[str, ...], ...]
    """The parts of each name. For a rename, the old name and the new."""
    text: str
    """In lower case, without comments and literals."""
    source: str
    """As it was written, from its first word."""

    def words(self) -> list[str]:
        return _WORD.findall(self.text)

    def table_as_written(self) -> str:
        """The first of `tables`, with its quotes and letter case."""
        parts = (rf'["`]?{re.escape(part)}["`]?' for part in self.tables[0])
        found = re.search(r"(?<![\w$])" + r"\.".join(parts), self.source, re.IGNORECASE)
        return found[0] if found else ".".join(self.tables[0])


def outlines(text: str, dialect: str) -> tuple[Outline, ...]:
    """One for each statement of the text."""
    return (_cached if len(text) < _CACHED_CHARACTERS else _outlines)(text, dialect)


def outline(text: str, dialect: str) -> Outline:
    """The text as a whole, since a warehouse's block of statements cannot be taken apart."""
    parts = outlines(text, dialect)
    if len(parts) == 1:
        return parts[0]
    action = Action.NONE if all(part.action is Action.NONE for part in parts) else Action.OTHER
    return Outline(action, (), "; ".join(part.text for part in parts), text)


def _outlines(text: str, dialect: str) -> tuple[Outline, ...]:
    return tuple(_outline(piece.skeleton, piece.text) for piece in split(text, DIALECTS[dialect]))


_cached = lru_cache(maxsize=1_024)(_outlines)


def _outline(skeleton: str, source: str) -> Outline:
    bare = _DIGITS.sub("0", skeleton.lower())
    if _HOUSEKEEPING.match(bare) or _CONSTANT.match(bare):
        return Outline(Action.NONE, (), bare, source)
    names: tuple[str, ...] = ()
    if found := _CREATE.match(bare) or _SELECT_INTO.match(bare):
        is_temporary = "temp" in found["how"] or "volatile" in found["how"]
        action = Action.CREATE_TEMPORARY if is_temporary else Action.CREATE
        names = (found["name"],)
    elif found := _RENAME.match(bare):
        action, names = Action.RENAME, found.groups()
    elif found := _DROP.match(bare):
        action, names = Action.DROP, tuple(re.findall(_NAME, found[1]))
    elif found := _WRITE.match(bare):
        action, names = Action.WRITE, found.groups()
    else:
        action = Action.READ if _READ.match(bare) else Action.OTHER
    tables = tuple(tuple(re.sub('["`]', "", name).split(".")) for name in names)
    return Outline(action, tables, bare, source)
