"""A column is masked only if every path is known to mask it."""

import csv

import pytest

from tests.support.answers import Folder
from tests.support.events import START_S
from tests.support.statements import spark, table


def copy(source, target, column="email", *, masking=False):
    written = table(target, {"email": [(source, column)]})
    for field in written["facets"]["columnLineage"]["fields"]["email"]["inputFields"]:
        field["transformations"] = [{"type": "DIRECT", "masking": masking}]
    return spark(f"copy-{source}-{target}", [source], [written], time_s=START_S)


def opaque(source, target):
    return spark(f"opaque-{source}-{target}", [source], [target], time_s=START_S)


def partial(source, target, unexplained):
    written = table(target, {"id": [(source, "id")]}, schema=["id", unexplained])
    return spark(f"partial-{source}-{target}", [source], [written], time_s=START_S)


CASES = {
    "no other path": ([opaque("db.other", "db.out"), opaque("db.users", "db.side")], [], "true"),
    "on the same edge": ([opaque("db.users", "db.out")], [], "unknown"),
    "through a table": (
        [opaque("db.users", "db.mid"), copy("db.mid", "db.out", "c")],
        [],
        "unknown",
    ),
    "masked after the table": (
        [opaque("db.users", "db.mid"), copy("db.mid", "db.out", "c", masking=True)],
        [],
        "true",
    ),
    "written with no source": ([partial("db.users", "db.out", "email")], [], "unknown"),
    "written with no source on the way": (
        [partial("db.users", "db.mid", "EMAIL"), copy("db.mid", "db.out")],
        [],
        "unknown",
    ),
    "another column with no source": ([partial("db.users", "db.out", "loaded_at")], [], "true"),
    "beyond the depth": (
        [copy("db.users", "db.mid"), copy("db.mid", "db.out")],
        ["--depth", "1"],
        "unknown",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_masked_only_if_no_other_path_may_carry_the_value(tmp_path, case):
    events, options, expected = CASES[case]
    folder = Folder(tmp_path)
    folder.run(copy("db.users", "db.out", masking=True), *events)
    audit = ("downstream", "db.users", "--column", "email", "--direct", *options)
    is_unknown = expected == "unknown"

    (node,) = (node for node in folder.json(*audit)["nodes"] if node["name"] == "db.out")
    assert node.get("masked", False) != is_unknown
    assert node.get("masking_unknown", False) == is_unknown
    assert ("masking is unknown" in folder(*audit).stdout) == is_unknown
    paths = folder(*audit, "--paths").stdout
    assert ("(masked, unknown on another path)" in paths) == is_unknown
    for end, more in ("target", []), ("end", ["--paths"]):
        rows = csv.DictReader(folder(*audit, *more, "--format", "csv").stdout.splitlines())
        (row,) = (r for r in rows if (r[f"{end}_name"], r[f"{end}_column"]) == ("db.out", "email"))
        assert row["masked_on_every_path"].lower() == expected


def test_column_lineage_ends_where_only_one_job_of_an_edge_reports_columns(tmp_path):
    folder = Folder(tmp_path)
    folder.run(copy("db.users", "db.out"), opaque("db.users", "db.out"))
    assert "column lineage ends" in folder("downstream", "db.users", "--column", "email").stdout


@pytest.mark.parametrize("label", ["masked", "masking unknown"])
def test_a_value_that_is_lost_from_sight_is_labelled_by_its_masking(tmp_path, label):
    folder = Folder(tmp_path)
    other_path = [opaque("db.users", "db.out")] if label == "masking unknown" else []
    folder.run(copy("db.users", "db.out", masking=True), opaque("db.out", "db.far"), *other_path)
    lines = folder("downstream", "db.users", "--column", "email", "--paths").stdout.splitlines()
    (lost,) = (line for line in lines if line.startswith("Lost from sight: email of db.out"))
    assert lost.endswith(f"({label})")


@pytest.mark.parametrize("unexplained", ["email", "loaded_at"])
def test_a_column_written_with_no_source_is_in_doubt_upstream_too(tmp_path, unexplained):
    folder = Folder(tmp_path)
    folder.run(copy("db.users", "db.out", masking=True), partial("db.users", "db.out", unexplained))
    nodes = folder.json("upstream", "db.out", "--column", "email")["nodes"]
    (node,) = (node for node in nodes if node["name"] == "db.users")
    assert node.get("masking_unknown", False) == (unexplained == "email")
