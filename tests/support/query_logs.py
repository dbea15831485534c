"""Writing small query logs, and reading them into a graph."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta

from streamproc.config.settings import Limits
from streamproc.files import read_paths
from streamproc.model.records import Record
from tests.support.commands import json_lines, streamproc

START = datetime(2025, 3, 14, 10, tzinfo=UTC)


def at(seconds):
    return (START + timedelta(seconds=seconds)).strftime("%Y-%m-%d %H:%M:%S.000")


def jsonlog(*entries):
    """Each entry is a session's number, its transaction's, and a statement or fields."""
    lines = []
    for number, (session, transaction, fields) in enumerate(entries):
        entry = {
            "timestamp": f"{at(number)} UTC",
            "user": "etl",
            "dbname": "db",
            "session_id": f"{int(START.timestamp()):x}.{session:x}",
            "line_num": number,
            "session_start": f"{at(0)[:19]} UTC",
            "vxid": f"{session}/{transaction}",
            "error_severity": "LOG",
        }
        entry |= {"message": f"statement: {fields}"} if isinstance(fields, str) else fields
        lines.append(json.dumps(entry) + "\n")
    return "".join(lines)


def one_session(*statements):
    return jsonlog(*((1, number, each) for number, each in enumerate(statements, 1)))


def as_csv(rows, **options):
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: 0 for row in rows for key in row}), **options)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def records(*paths):
    items = read_paths(list(map(str, paths)), Limits())
    return [json.loads(item.value) for item in items if isinstance(item, Record)]


def edges(*arguments):
    """By source and target, the edges after a run that must reject nothing."""
    result = streamproc("run", *map(str, arguments))
    assert result.exit_code == 0, result.stderr
    assert "dead letter" not in result.stderr, result.stderr
    last = {(e["source"]["name"], e["target"]["name"]): e for e in json_lines(result.stdout)}
    return {names: edge for names, edge in last.items() if edge["op"] != "remove"}


def tables(*arguments):
    """The edges, as in `a>b`, by the last parts of their names."""
    return {">".join(n.rpartition(".")[2].lower() for n in names) for names in edges(*arguments)}
