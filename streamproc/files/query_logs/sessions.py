"""Joining the statements of a session that depend on each other into scripts.

A statement that uses a temporary table is joined to those that filled it, and to no others, so a
session that lasts for weeks still gives small scripts. A table that is built under one name and
then renamed is one script, and so is one run of a dbt node.
"""

import re
from collections import OrderedDict
from collections.abc import Generator, Iterable, Iterator
from itertools import count

from msgspec import Struct

from streamproc.files.items import Notice
from streamproc.files.query_logs.dbt_nodes import WORKING_NAME, node_scripts
from streamproc.files.query_logs.outline import CREATES, Action, Outline
from streamproc.files.query_logs.queries import Query, Script

_MAX_HELD_BYTES = 32_000_000
_BYTES_PER_STATEMENT = 500
_MAX_SCRIPT_BYTES = 400_000
_MAX_NEW_TABLES = 16
_QUIET_MS = 600_000
"""After this long without a statement, no rename and no further step of a dbt node is expected."""

_TEMPORARY_SCHEMAS = ("pg_temp", "_session", "_script")
_EMPTIES = re.compile(r"truncate |delete from \S+$")

_Key = tuple[str, str, str]
_Steps = dict[int, Query]
"""Statements, by their place in the log."""


class Sessions:
    """Takes each session's queries in order, and yields a script as soon as it is complete."""

    def __init__(self) -> None:
        self._sessions: OrderedDict[_Key, _Session] = OrderedDict()
        self._waiting: dict[_Key, int] = {}
        """For the sessions with something to release when they are quiet: when each last ran."""
        self._places = count()
        self._held_bytes = 0
        self._swept_ms = self._now_ms = 0

    def add(self, query: Query, shape: Outline) -> Iterator[Script | Notice]:
        # Where there are no sessions, a user's dbt nodes run side by side.
        has_session = query.session and not (query.parent and query.node)
        key = query.dialect, query.user, query.session if has_session else query.node
        self._now_ms = max(self._now_ms, query.time_ms or 0)
        if self._now_ms > self._swept_ms + _QUIET_MS // 10:
            yield from self._release_quiet()
        session = self._take(key)
        if query.ends_session:
            yield from session.close()
            return
        yield from session.add(next(self._places), query, shape)
        self._put(key, session)
        if session.is_waiting():
            self._waiting[key] = max(self._waiting.get(key, 0), self._now_ms, query.end_ms or 0)
        while self._held_bytes > _MAX_HELD_BYTES:
            oldest = next(iter(self._sessions))
            # The others have most likely ended, which a history does not say.
            if self._waiting.pop(oldest, None) is not None or oldest == key:
                message = f"line {query.line}: too much is open, so a session is traced in parts"
                yield Notice(query.path, message, unreadable=False)
            yield from self._take(oldest).close()

    def finish(self) -> Iterator[Script]:
        for key in list(self._sessions):
            yield from self._take(key).close()

    def _release_quiet(self) -> Iterator[Script]:
        self._swept_ms = self._now_ms
        for key in [key for key, ms in self._waiting.items() if ms + _QUIET_MS < self._now_ms]:
            del self._waiting[key]
            session = self._take(key)
            yield from session.release()
            self._put(key, session)

    def _take(self, key: _Key) -> "_Session":
        session = self._sessions.pop(key, None) or _Session()
        self._held_bytes -= session.held_bytes
        return session

    def _put(self, key: _Key, session: "_Session") -> None:
        if session.measure():
            self._sessions[key] = session
            self._held_bytes += session.held_bytes


class _Temporary(Struct):
    """A temporary table, and the statements that made it what it is."""

    name: str
    creation: _Steps
    steps: _Steps
    seen: set[str]
    """The outlines of its own statements. A loop adds the same one again and again."""
    is_reported: bool = False


class _NewTable(Struct, eq=False):
    """Statements that are held in case a rename shows that their table had only a working name."""

    parts: list[_Steps]
    is_renamed: bool = False


class _Session:
    """What one session has done that later statements may depend on."""

    def __init__(self) -> None:
        self.held_bytes = 0
        self._is_measured = True
        self._temporaries: dict[str, _Temporary] = {}
        self._new_tables: dict[str, _NewTable] = {}
        self._node = ""
        self._node_steps: _Steps = {}
        self._node_tables: set[str] = set()
        self._uses: dict[bool, str] = {}
        self._earliest_ms = 0

    def is_waiting(self) -> bool:
        return bool(self._node or self._new_tables or self._earliest_ms)

    def measure(self) -> int:
        if not self._is_measured:
            parts = [self._node_steps, *(each.steps for each in self._temporaries.values())]
            parts += (part for each in self._new_tables.values() for part in each.parts)
            is_empty = not (any(parts) or self._uses or self.is_waiting())
            self.held_bytes = 0 if is_empty else _BYTES_PER_STATEMENT + sum(map(_size, parts))
            self._is_measured = True
        return self.held_bytes

    def add(self, place: int, query: Query, shape: Outline) -> Iterator[Script]:
        if shape.text.startswith("use "):
            self._use(query, shape)
            return
        query.setting = query.setting or ("" if query.database else ";\n".join(self._uses.values()))
        self._keep_order(query, shape)
        tables = [_key(parts, query) for parts in shape.tables]
        steps = {place: query}
        if not query.failed:
            self._forget_undone()
        used = self._used_by(shape)
        for temporary in used:
            steps |= temporary.steps
        # dbt sends a seed's rows without its comment.
        is_seed = self._node.startswith("seed.") and shape.text.startswith("insert")
        node = query.node or (self._node if is_seed else "")
        if node or tables:
            self._is_measured = False
        if node:
            yield from self._add_to_node(node, steps, query, shape, tables)
        elif query.failed:
            yield _script(steps, failed=True)
            # The rest of a transaction that was rolled back may have read it.
            if shape.action is Action.CREATE_TEMPORARY and tables[0] not in self._temporaries:
                undone = _Temporary(shape.tables[0][-1], steps, steps, set(), is_reported=True)
                self._temporaries[tables[0]] = undone
        elif not (yield from self._add_to_temporary(steps, shape, tables)):
            yield from self._add_to_new_table(steps, shape, tables)
        for temporary in used:
            temporary.is_reported = place not in temporary.steps and (
                temporary.is_reported or shape.text not in temporary.seen
            )

    def _forget_undone(self) -> None:
        for table, temporary in list(self._temporaries.items()):
            if temporary.creation[max(temporary.creation)].failed:
                del self._temporaries[table]

    def _used_by(self, shape: Outline) -> list[_Temporary]:
        if not self._temporaries or shape.action is Action.DROP:
            return []
        words = shape.words()
        if shape.action in CREATES and (name := shape.tables[0][-1]) in words:
            words.remove(name)
        return [each for each in self._temporaries.values() if each.name in words]

    def _use(self, query: Query, shape: Outline) -> None:
        """Only Databricks needs this: the others' rows give the schema, or no session."""
        if query.dialect == "databricks" and query.session and not query.failed:
            is_catalog = shape.text.startswith("use catalog ")
            if is_catalog:
                self._uses.clear()
            self._uses[is_catalog] = shape.source
            self._is_measured = False

    def _keep_order(self, query: Query, shape: Outline) -> None:
        """The graph goes by times, and a table can be dropped and made again at the same one."""
        if query.time_ms is not None:
            query.time_ms = max(query.time_ms, self._earliest_ms)
            if shape.action in (Action.CREATE, Action.DROP, Action.RENAME):
                self._earliest_ms = query.time_ms + 1

    def _add_to_node(
        self, node: str, steps: _Steps, query: Query, shape: Outline, tables: list[str]
    ) -> Iterator[Script]:
        creates = shape.action in CREATES
        runs_again = creates and tables[0] in self._node_tables
        can_cut = creates or node.startswith("seed.")
        if (
            node != self._node
            or runs_again
            or (can_cut and _size(self._node_steps) > _MAX_SCRIPT_BYTES)
        ):
            yield from self._release_node()
        self._node = node
        if creates:
            self._node_tables.add(tables[0])
        self._node_steps |= steps

    def _add_to_temporary(
        self, steps: _Steps, shape: Outline, tables: list[str]
    ) -> Generator[Script, None, bool]:
        """Say whether the statement does nothing but make, change or drop temporary tables."""
        if not tables:
            return False
        table = tables[-1]
        is_dbts = WORKING_NAME.search(table) is not None
        if shape.action is Action.DROP:
            others = [t for t in tables if not (t in self._temporaries or WORKING_NAME.search(t))]
            yield from self._forget(tables)
            return not others
        if shape.action is Action.RENAME:
            return is_dbts
        if shape.action is Action.CREATE_TEMPORARY or (shape.action is Action.CREATE and is_dbts):
            yield from self._forget([table])
            self._temporaries[table] = _Temporary(shape.tables[0][-1], steps, steps, set())
            return True
        temporary = self._temporaries.get(table)
        if temporary is None or shape.action is not Action.WRITE:
            return False
        if _EMPTIES.match(shape.text):
            yield from self._forget([table])
            steps = temporary.creation | {max(steps): steps[max(steps)]}
            self._temporaries[table] = _Temporary(temporary.name, temporary.creation, steps, set())
        elif shape.text not in temporary.seen:
            temporary.seen.add(shape.text)
            temporary.steps = steps
        return True

    def _add_to_new_table(
        self, steps: _Steps, shape: Outline, tables: list[str]
    ) -> Iterator[Script]:
        held = self._new_tables
        if shape.action is Action.RENAME:
            groups = dict.fromkeys(held[table] for table in tables if table in held)
            joined = _NewTable([part for each in groups for part in each.parts], is_renamed=True)
            held |= {name: joined for name, each in held.items() if each in groups}
            held |= dict.fromkeys(tables, joined)
        elif shape.action is Action.CREATE:
            yield from self._release_table(tables[0])
            held[tables[0]] = _NewTable([])
        group = held.get(tables[0]) if tables else None
        if group is None:
            yield _script(steps)
            return
        group.parts.append(steps)
        is_gone = shape.action is Action.DROP and not group.is_renamed
        if is_gone or sum(map(_size, group.parts)) > _MAX_SCRIPT_BYTES:
            yield from self._release_table(tables[0])
        while len(held) > _MAX_NEW_TABLES:
            yield from self._release_table(next(iter(held)))

    def _release_table(self, table: str) -> Iterator[Script]:
        if group := self._new_tables.get(table):
            for name in [name for name, each in self._new_tables.items() if each is group]:
                del self._new_tables[name]
            if group.is_renamed:
                yield _script({place: q for part in group.parts for place, q in part.items()})
            else:
                yield from map(_script, group.parts)

    def _release_node(self) -> Iterator[Script]:
        steps, node = self._node_steps, self._node
        self._node, self._node_steps, self._node_tables = "", {}, set()
        return node_scripts(node, _script(steps).queries)

    def _forget(self, tables: Iterable[str]) -> Iterator[Script]:
        """What filled a temporary table is a use, even if nothing read the table."""
        for table in tables:
            temporary = self._temporaries.pop(table, None)
            if temporary and not temporary.is_reported:
                yield _script(temporary.steps)

    def release(self) -> Iterator[Script]:
        self._is_measured = False
        self._earliest_ms = 0
        yield from self._release_node()
        for table in list(self._new_tables):
            yield from self._release_table(table)

    def close(self) -> Iterator[Script]:
        yield from self.release()
        yield from self._forget(list(self._temporaries))


def _key(parts: tuple[str, ...], query: Query) -> str:
    """A table's name, with its schema unless a name without one would find it too."""
    is_implied = len(parts) == 1 or parts[-2] in (*_TEMPORARY_SCHEMAS, query.schema.lower())
    return parts[-1] if is_implied else ".".join(parts[-2:])


def _script(steps: _Steps, failed: bool = False) -> Script:
    return Script([steps[place] for place in sorted(steps)], failed=failed)


def _size(steps: _Steps) -> int:
    return sum(len(query.text) + _BYTES_PER_STATEMENT for query in steps.values())
