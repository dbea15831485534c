"""Finding out which statements of a PostgreSQL log took effect, and under which search path."""

import re
from collections import OrderedDict
from collections.abc import Iterator

from msgspec.structs import replace

from streamproc.files.query_logs.outline import Action, outline, outlines
from streamproc.files.query_logs.queries import Query

_MAX_HELD_BYTES = 32_000_000
_BYTES_PER_ENTRY = 500

_CONTROL = re.compile(
    r"(?P<begin>begin|start transaction)\b"
    r"|rollback (?:work |transaction )?to (?:savepoint )?(?P<undo>\S+)"
    r"|savepoint (?P<savepoint>\S+)"
    r"|(?P<rollback>rollback|abort)\b"
    r"|(?P<commit>commit|end|prepare transaction)\b"
    r"|(?P<reset>reset (?:search_path|all)|discard all)"
    r"|set (?:session |(?P<local>local ))?(?P<path>search_path|schema)\b"
    r"|select (?:pg_catalog\.)?(?P<function>set_config)"
)
_HAS_BODY = re.compile(r"create (?:or replace )?(?:rule |.*\bbegin atomic\b)")
_PATH = re.compile(r"\s*set\s+(?:\w+\s+)?(?:search_path\s*(?:to\b|=)|schema\b)", re.IGNORECASE)
_PATH_BY_FUNCTION = re.compile(
    r"set_config\s*\(\s*'search_path'\s*,\s*'([^']*)'\s*,\s*'?(t)?", re.IGNORECASE
)


class Transactions:
    """Passes on a log's statements, one a query, once it is known whether they took effect."""

    def __init__(self) -> None:
        self._connections: OrderedDict[str, _Connection] = OrderedDict()
        self._slots: dict[tuple[str, str], str] = {}
        """By file and slot: the session that was last seen in it."""
        self._held_bytes = 0

    def add(self, entry: Query) -> Iterator[Query]:
        # Disconnections are not logged by default, but a slot has one session at a time.
        slot = entry.path, entry.transaction.partition("/")[0]
        if slot[1] and (before := self._slots.get(slot, "")) != entry.session:
            yield from self._close(before, has_ended=True)
            self._slots[slot] = entry.session
        connection = self._connections.get(entry.session)
        if connection is None:
            connection = self._connections[entry.session] = _Connection(entry, slot)
        else:
            self._held_bytes -= connection.held_bytes()
            self._connections.move_to_end(entry.session)
            if slot[1] and slot != connection.slot:
                self._slots.pop(connection.slot, None)
                connection.slot = slot
        yield from connection.add(entry)
        self._held_bytes += connection.held_bytes()
        if entry.ends_session:
            yield from self._close(entry.session, has_ended=True)
        while self._held_bytes > _MAX_HELD_BYTES:
            yield from self._close(next(iter(self._connections)), has_ended=False)

    def finish(self) -> Iterator[Query]:
        for session in list(self._connections):
            yield from self._close(session, has_ended=False)

    def _close(self, session: str, has_ended: bool) -> Iterator[Query]:
        if connection := self._connections.pop(session, None):
            self._held_bytes -= connection.held_bytes()
            self._slots.pop(connection.slot, None)
            yield from connection.close(has_ended)


class _Connection:
    """One session's open transaction.

    BEGIN and COMMIT are logged only with `log_statement = all`, so the transaction's id decides
    too. A statement that is logged with its duration after its transaction has the number 0.
    """

    def __init__(self, first: Query, slot: tuple[str, str]) -> None:
        self.slot = slot
        self._end = replace(first, text="", ends_session=True)
        self._last: Query | None = None
        """The newest entry, which an error may yet follow."""
        self._committed_path = self._session_path = self._path = ""
        self._begin("")

    def _begin(self, transaction: str) -> None:
        self._transaction = transaction
        self._statements: list[Query] = []
        self._bytes = 0
        self._savepoints: dict[str, int] = {}
        self._is_explicit = self._is_aborted = False

    def held_bytes(self) -> int:
        return _BYTES_PER_ENTRY + self._bytes + (len(self._last.text) if self._last else 0)

    def add(self, entry: Query) -> Iterator[Query]:
        last = self._last
        if last and entry.failed and _is_error_of(entry, last):
            last.failed, last.error = True, entry.error
            return
        self._last = entry
        if last:
            yield from self._apply(last)

    def close(self, has_ended: bool) -> Iterator[Query]:
        """A transaction that is open where the log ends may well have been committed."""
        if self._last:
            yield from self._apply(self._last)
        yield from self._settle(rolled_back=has_ended and self._is_explicit)
        if has_ended:
            yield self._end

    def _apply(self, entry: Query) -> Iterator[Query]:
        is_inside = not entry.transaction.endswith("/0")
        if entry.transaction != self._transaction and (is_inside or not self._is_explicit):
            yield from self._settle(rolled_back=False)
            self._transaction = entry.transaction
        shapes = outlines(entry.text, "postgres")
        for shape in shapes:
            if _HAS_BODY.match(shape.text):
                break  # What follows is the body, which does not run now.
            text = shape.source if len(shapes) > 1 else entry.text  # whose outline is cached
            control = _CONTROL.match(shape.text)
            if control and not entry.failed:
                yield from self._control(control, shape.source)
                continue
            if is_inside and entry.transaction:
                self._is_aborted = False  # A savepoint let it go on after the error.
            statement = replace(entry, text=text, setting=self._path, ends_session=False)
            self._statements.append(statement)
            self._bytes += _BYTES_PER_ENTRY + len(text)
        self._is_aborted = self._is_aborted or (entry.failed and is_inside)
        if not self._is_explicit and not (is_inside and entry.transaction):
            yield from self._settle(rolled_back=False)

    def _control(self, control: re.Match[str], text: str) -> Iterator[Query]:
        if control["begin"]:
            self._is_explicit = True
        elif control["savepoint"]:
            self._savepoints[control["savepoint"]] = len(self._statements)
        elif control["undo"]:
            self._is_aborted = False
            _undo(self._statements[self._savepoints.get(control["undo"], len(self._statements)) :])
        elif control["rollback"] or control["commit"]:
            yield from self._settle(rolled_back=bool(control["rollback"]))
        elif control["reset"]:
            self._path = self._session_path = ""
        elif found := _PATH_BY_FUNCTION.search(text):
            self._set_path(found[1] or "default", is_local=bool(found[2]))
        elif found := _PATH.match(text):
            self._set_path(text[found.end() :].strip("; \n"), is_local=bool(control["local"]))

    def _set_path(self, schemas: str, is_local: bool) -> None:
        self._path = "" if schemas.lower() == "default" else f"SET search_path TO {schemas}"
        if not is_local:
            self._session_path = self._path

    def _settle(self, rolled_back: bool) -> Iterator[Query]:
        if rolled_back or self._is_aborted:
            _undo(self._statements)
            self._session_path = self._committed_path
        self._path = self._committed_path = self._session_path
        yield from self._statements
        self._begin(self._transaction)


def _is_error_of(error: Query, entry: Query) -> bool:
    """The error of a prepared statement names its EXECUTE, and the entry has what was prepared."""
    names_it = error.text in ("", entry.text) or error.text.lstrip()[:7].lower() == "execute"
    is_inside = not error.transaction.endswith("/0")
    return names_it and is_inside and error.transaction == entry.transaction


def _undo(statements: list[Query]) -> None:
    """Reads stand: most clients end a transaction that only read by rolling it back."""
    error = next((each.error for each in statements if each.error), "")
    for statement in statements:
        if outline(statement.text, "postgres").action is not Action.READ:
            statement.failed, statement.error = True, statement.error or error
