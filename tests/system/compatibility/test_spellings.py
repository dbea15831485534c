"""State of format 2, in which one table had a node for each way to spell it.

The backup is what that format made of the folders 10, 11, 15, 18 and 19 of `fixtures/faults`.
"""

import json

from tests.support.commands import json_lines, streamproc
from tests.support.paths import FIXTURES


def test_stored_names_move_at_the_first_start(tmp_path):
    def succeeds(*arguments):
        done = streamproc(*map(str, (*arguments, "--state", tmp_path / "state")))
        assert done.exit_code == 0, done.output
        return done.stdout

    def pairs(edges):
        return {(edge["source"]["name"], edge["target"]["name"]) for edge in edges}

    def expected(*numbers):
        files = (next(FIXTURES.glob(f"faults/{number}-*/expected.json")) for number in numbers)
        return {tuple(edge) for file in files for edge in json.loads(file.read_text())["edges"]}

    succeeds("state", "import", FIXTURES / "spellings-format-2.export", "--yes")
    other = FIXTURES / "faults/20-trino-rename-breaks-path/events.jsonl"
    changes = json_lines(succeeds("run", other))
    edges = json_lines(succeeds("edges"))
    assert pairs(edges) == expected(10, 11, 15, 18, 19, 20)
    assert "trino:8080" not in {edge["target"]["namespace"] for edge in edges}
    removed = pairs(each for each in changes if each["op"] == "remove")
    assert {("sales.orders", "mart.revenue"), ("ORCL.hr.staff", "exports/staff")} < removed
