"""A change's files and dbt nodes as edits, in the order in which they run."""

from collections.abc import Iterator

from msgspec import Struct

from streamproc.checks.sql.change import Change, ChangedFile
from streamproc.files import sql_files
from streamproc.formats.dbt import DbtNode, session_of_node
from streamproc.formats.format import Context
from streamproc.formats.sql.reader import session_of
from streamproc.formats.sql.script import Edit
from streamproc.model.datasets import Dataset, Job
from streamproc.naming.jobs import DBT_NAMESPACE, dbt_job_name

Edits = list[tuple[int, Edit]]
"""Each with its line."""


class ChangedScript(Struct):
    """One file, or one node of a dbt project."""

    path: str
    job: Job
    edits: Edits
    old_edits: Edits | None
    """None where the old text is not known."""
    runs_once: bool = False
    is_empty: bool = False
    """It has no statement, not even one that changes no result."""
    node: DbtNode | None = None
    old_node: DbtNode | None = None
    target: Dataset | None = None
    parents: tuple[Dataset, ...] = ()
    """With `target`, the tables that dbt says a node builds and refers to."""


def changed_scripts(context: Context, change: Change) -> Iterator[ChangedScript]:
    """Migrations come first, by version."""
    files = [each for each in change.files if not sql_files.UNDO_FILE.search(f"/{each.path}")]
    files.sort(key=lambda f: (not sql_files.is_migration(f.path), sql_files.version_order(f.path)))
    for file in files:
        yield _of_file(context, change, file)
    old_nodes = {node.unique_id: node for node in change.old_nodes}
    for node in change.nodes:
        old = old_nodes.get(node.unique_id)
        script = of_node(context, node)
        script.old_node = old
        if old and (old.sql, old.table) == (node.sql, node.table):
            script.old_edits = script.edits
        elif old and old.sql:
            script.old_edits = of_node(context, old).edits
        elif old_nodes and not old:
            script.old_edits = []
        yield script


def _of_file(context: Context, change: Change, file: ChangedFile) -> ChangedScript:
    from streamproc.formats.sql.edits import edits_of  # sqlglot is slow to import
    from streamproc.formats.sql.splitting import split

    session = session_of(context, change.sql)

    def read(text: str) -> Edits:
        if sql_files.DBT_TEMPLATE.search(text):
            return [(1, Edit("unread", problem="it is a dbt template; give the compiled manifest"))]
        return edits_of(context, sql_files.UNDO_SECTION.sub("", text), session)

    engine = "sql" if session.dialect.name == "ansi" else session.dialect.name
    return ChangedScript(
        file.path,
        Job(sql_files.JOB_NAMESPACE, file.path.removeprefix("./"), engine),
        read(file.text),
        None if file.old_text is None else read(file.old_text),
        runs_once=sql_files.is_migration(file.path),
        is_empty=not any(split(file.text, session.dialect)),
    )


def of_node(context: Context, node: DbtNode) -> ChangedScript:
    from streamproc.formats.sql.edits import edits_of

    session, known = session_of_node(context, node)
    tables = dict(known.tables)
    return ChangedScript(
        node.file or node.unique_id,
        Job(DBT_NAMESPACE, dbt_job_name(node.unique_id), "dbt"),
        # The lines of compiled SQL are not those of its file.
        [(1, edit) for _, edit in edits_of(context, node.sql or "", session, known)],
        None,
        node=node,
        target=tables.get(node.table),
        parents=tuple(tables[name] for name in node.depends_on if name),
    )
