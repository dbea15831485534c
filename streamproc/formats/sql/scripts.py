"""The entry point: from a script's text to its lineage. sqlglot is loaded with this module."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from itertools import islice

from cachetools import LRUCache
from msgspec import msgpack
from msgspec.structs import replace

from streamproc.formats.format import Context
from streamproc.formats.sql.actions import Action, Create, Write
from streamproc.formats.sql.control_flow import inner_statements, variable_names
from streamproc.formats.sql.parsing import NAME, Unreadable, Work, room_to_recurse, text_to_parse
from streamproc.formats.sql.script import Problem, Script, Session
from streamproc.formats.sql.script_tables import ScriptTables
from streamproc.formats.sql.splitting import Piece, split
from streamproc.formats.sql.statements import parsed_actions, plain_actions, unread_actions
from streamproc.formats.sql.table_functions import calls_own_table_function
from streamproc.formats.sql.tables import TableNames
from streamproc.formats.sql.tracing import Tracer
from streamproc.formats.sql.transactions import Located, without_rolled_back
from streamproc.model.datasets import Dataset
from streamproc.model.errors import type_and_place
from streamproc.model.records import BadRecord

Resolver = Callable[[tuple[str, ...], Dataset], Dataset]
"""Given a name's parts as typed, and the dataset that they would mean, gives the one they do.

It is part of the cache's key, so it should be a value that compares equal when its answers do.
"""

MAX_TEXT_CHARACTERS = 16_000_000
MAX_STATEMENTS = 20_000
MAX_SCRIPT_CHARACTERS = 1_000_000
"""Of the statements that are parsed, less literals and comments, plus the parser's steps back."""

_CACHED_BYTES = 8 * 2**20
_CACHED_CHARACTERS = 300_000  # a tree takes some 100 bytes for each
_MAX_NUMBERED_TABLES = 50
_CREATED = re.compile(rf"create (?:\w+ ){{0,4}}?(?:table|view) (?:if not exists )?({NAME})", re.I)
_PREPARED = re.compile(r"(?:prepare|(?P<runs>execute)) (?P<name>\w+)", re.IGNORECASE)
_NUMBERED = re.compile(r"\w*\d{4}\w*(?=\W?\Z)")


class ScriptReader:
    """Reads scripts. One that differs from a recent one only in literals is not parsed again."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._scripts: LRUCache[object, tuple[Script, int]] = LRUCache(_CACHED_BYTES, _weight)
        self._actions: LRUCache[bytes, tuple[list[Action], int, int]] = LRUCache(
            _CACHED_CHARACTERS, _weight
        )

    def read(self, text: str, session: Session, resolve: Resolver | None = None) -> Script:
        """A statement that cannot be read is one of the result's `problems`, and the rest count."""
        if len(text) > MAX_TEXT_CHARACTERS:
            message = f"the text is over {MAX_TEXT_CHARACTERS:,} characters"
            return Script(problems=(Problem("SQL too large", message, 1),))
        found = inner_statements(split(text, session.dialect), session.dialect)
        pieces = list(islice(found, MAX_STATEMENTS + 1))
        variables = variable_names(text)
        fingerprints = [
            msgpack.encode((session.dialect.name, p.fingerprint, p.in_routine)) for p in pieces
        ]
        whole = b"".join(fingerprints)
        exact = general = (sha256(whole).digest(), session, variables, resolve)
        if numbered := _numbered_tables(pieces):
            masked = [piece.fingerprint for piece in pieces]
            for at, name in enumerate(numbered):
                pattern = re.compile(rf"\b{name}\b")
                masked = [(pattern.sub(f"\0{at}", text), kept) for text, kept in masked]
            digest = sha256(msgpack.encode((masked, [p.in_routine for p in pieces]))).digest()
            general = (digest, session, variables, resolve)
        if cached := self._scripts.get(general) or self._scripts.get(exact):
            return cached[0]
        with room_to_recurse():
            script, is_general = self._read(pieces, fingerprints, session, variables, resolve)
        if is_general and not script.problems:  # whose lines may differ
            encoded = msgpack.encode(script).lower()
            outlasts = any(name.lower().encode() in encoded for name in numbered)
            with suppress(ValueError):  # too large for the cache
                self._scripts[exact if outlasts else general] = script, 200 + len(encoded)
        return script

    def _read(
        self,
        pieces: list[Piece],
        fingerprints: list[bytes],
        session: Session,
        variables: frozenset[str],
        resolve: Resolver | None,
    ) -> tuple[Script, bool]:
        """Also says whether the result holds for any script of these fingerprints."""
        problems: dict[int, Problem] = {}

        @contextmanager
        def noting_problems(number: int) -> Iterator[None]:
            try:
                yield
            except Exception as error:
                problems.setdefault(number, problem_of(error, pieces[number]))

        located: list[Located] = []
        characters = 0
        is_general = True
        prepared: set[str] = set()
        for number, piece in enumerate(pieces):
            with noting_problems(number):
                if number == MAX_STATEMENTS:
                    raise Unreadable("SQL too large", f"only {number:,} statements are read")
                if named := _PREPARED.match(piece.skeleton):
                    if named["runs"] and named["name"] in prepared:
                        continue  # its PREPARE has counted
                    prepared.update([] if named["runs"] else [named["name"]])
                actions = plain_actions(piece, session.dialect)
                if actions is None:
                    characters += len(piece.skeleton)
                    if characters > MAX_SCRIPT_CHARACTERS:
                        raise Unreadable("SQL too large", "the script takes too long to parse")
                    key = sha256(fingerprints[number]).digest()
                    work = Work(piece)
                    try:
                        actions, holds_for_others = self._parsed(piece, key, session, work)
                    finally:
                        characters += work.steps_back
                    is_general &= holds_for_others
                located += ((number, action) for action in actions)
            if number in problems:
                located += ((number, each) for each in unread_actions(piece, session.dialect))
        located = without_rolled_back(located, session.dialect)

        # Whether a table is a dataset, and under which name, shows only at the script's end.
        rehearsal = ScriptTables(TableNames(self._context, session, resolve))
        for number, action in located:
            with noting_problems(number):
                rehearsal.apply(action)
        tables = ScriptTables(TableNames(self._context, session, resolve))
        target = session.target
        if isinstance(target, str):
            target = tables.names.of_text(target).dataset
        tracer = Tracer(session, tables, [table.name for table in rehearsal.made], variables)
        last = max((n for n, each in located if isinstance(each, Write | Create)), default=-1)
        for number, action in located:
            with noting_problems(number):
                if target and number == last and isinstance(action, Write) and not action.target:
                    tracer.define(number, action.query, target)
                else:
                    tracer.take(number, action, is_run=not pieces[number].in_routine)
                query = action.query if isinstance(action, Write | Create) else None
                if query and calls_own_table_function(query):
                    message = "a table function may read tables that the statement does not name"
                    raise Unreadable("unsupported SQL", message)
        with noting_problems(len(pieces) - 1):
            tracer.read_leftovers()
        in_order = tuple(problems[number] for number in sorted(problems))
        return replace(tracer.finish(), problems=in_order), is_general

    def _parsed(
        self, piece: Piece, key: bytes, session: Session, work: Work
    ) -> tuple[list[Action], bool]:
        if cached := self._actions.get(key):
            work.steps_back = cached[2]  # so that the limit does not depend on the cache
            return cached[0], True
        actions, is_general = parsed_actions(piece, session.dialect, work)
        if is_general:
            with suppress(ValueError):  # too large for the cache
                self._actions[key] = actions, 20 + len(text_to_parse(piece)), work.steps_back
        return actions, is_general


def _weight(entry: tuple[object, int] | tuple[object, int, int]) -> int:
    return entry[1]


def _numbered_tables(pieces: Sequence[Piece]) -> list[str]:
    """The tables that a script makes under names such as `tmp_20260301`, new in each run."""
    created = (found[1] for piece in pieces if (found := _CREATED.match(piece.skeleton)))
    names = (found[0] for name in created if (found := _NUMBERED.search(name[-200:])))
    return list(dict.fromkeys(names))[:_MAX_NUMBERED_TABLES]


def problem_of(error: Exception, piece: Piece) -> Problem:
    line = piece.line + 1
    if isinstance(error, BadRecord):
        below = error.line if isinstance(error, Unreadable) else 0
        return Problem(error.cause, str(error), line + below)
    if isinstance(error, RecursionError):
        return Problem("nested too deeply", "a statement is nested too deeply", line)
    return Problem("unsupported SQL", f"reading the statement raised {type_and_place(error)}", line)
