"""Takes out of a script what its ROLLBACKs undo."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from streamproc.formats.sql.actions import Action, Alter, Create, Drop, Rename, Transaction, Write
from streamproc.formats.sql.dialects import Dialect

Located = tuple[int, Action]
"""An action, and the number of its statement."""


def without_rolled_back(actions: Iterable[Located], dialect: Dialect) -> list[Located]:
    """A transaction that is open at the end counts, as its COMMIT may be in a later record."""
    kept: list[Located] = []
    always_open = dialect.name == "oracle"
    marks = {"": 0} if always_open else {}  # where the transaction and its savepoints began
    for number, action in actions:
        if not isinstance(action, Transaction):
            kept.append((number, action))
            if dialect.ddl_commits and isinstance(action, Create | Drop | Alter | Rename):
                marks = {"": len(kept)} if always_open else {}
        elif action.verb == "begin":
            marks.setdefault("", len(kept))
        elif action.verb == "savepoint":
            marks[action.savepoint] = len(kept)
        else:
            is_partial = action.savepoint and (action.savepoint in marks or dialect.name != "tsql")
            start = marks.get(action.savepoint if is_partial else "")
            if action.verb == "rollback" and start is not None:
                kept[start:] = list(_undone(kept[start:]))
                marks = {
                    name: len(kept) if at == start else at
                    for name, at in marks.items()
                    if at <= start
                }
            if not is_partial:
                marks = {"": len(kept)} if always_open else {}
    return kept


def _undone(actions: list[Located]) -> Iterator[Located]:
    """They still read what they read."""
    for number, action in actions:
        if isinstance(action, Write):
            yield number, Write(None, action.query)
        elif isinstance(action, Create):
            yield number, replace(action, is_temporary=True)
    yield from ((n, Drop(action.table)) for n, action in actions if isinstance(action, Create))
