"""Reading one SQL script, for the tests of its lineage."""

from streamproc.config.settings import Limits
from streamproc.formats.format import Context
from streamproc.formats.sql.dialects import dialect_named
from streamproc.formats.sql.script import Script, Session
from streamproc.formats.sql.scripts import ScriptReader
from streamproc.model.binding import bind
from tests.support.sql_queries import described

SCHEMAS = {"s": ("a", "b", "k"), "t": ("x", "y", "k"), "p": ("x", "dt", "h")}


def script_reader() -> ScriptReader:
    return ScriptReader(Context("hive://default", Limits()))


def read(sql: str, dialect: str, reader: ScriptReader | None = None, **session: str) -> Script:
    namespace = session.pop("namespace", "db")
    return (reader or script_reader()).read(
        sql, Session(dialect_named(dialect), namespace, **session)
    )


def lineage(script: Script) -> str:
    """As in `t: s.a>x s.k~; read: s.b~`, in lower case and without default schemas.

    A source with no link stands alone. `-t` is a drop, and `!3` a problem on line 3.
    """
    found: dict[str, set[str]] = {}
    for statement in script.statements:
        bound = bind(statement, lambda table: SCHEMAS.get(table.name.lower().split(".")[-1]))
        links = found.setdefault(statement.target.name if statement.target else "read", set())
        links |= described(bound)
        links |= {each.source.name for each in bound.inputs if not each.links}
    parts = [" ".join([f"{target}:", *sorted(links)]) for target, links in sorted(found.items())]
    parts += [f"-{each.name}" for each in script.dropped]
    parts += [f"!{each.line}" for each in script.problems]
    text = "; ".join(parts).lower()
    for schema in ("public.", "default.", "dbo.", "main."):
        text = text.replace(schema, "")
    return text
