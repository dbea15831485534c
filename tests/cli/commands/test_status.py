import json
from pathlib import Path

import pytest

from streamproc.model.datasets import Dataset
from streamproc.model.dumps import dump_record
from streamproc.model.records import Record
from streamproc.state.rocks import Database
from streamproc.state.store import CHECKPOINT_KEY
from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.events import METASTORE, hive_record
from tests.support.runtime_events import event, from_topic

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def run(*lines):
    lines = [line if isinstance(line, bytes) else json.dumps(line).encode() for line in lines]
    return streamproc("run", write_lines("events", *lines), "--state", "s")


def status(exit_code=0):
    """As text, and as JSON."""
    text, as_json = (streamproc("status", "--state", "s", *more) for more in ([], ["--json"]))
    assert text.exit_code == as_json.exit_code == exit_code
    return text.stdout, json.loads(as_json.stdout)


def paste(text, first_word):
    Path("c.toml").write_text("[naming]\n" + text[text.index(first_word) :])
    assert streamproc("run", "--state", "s", "--config", "c.toml").exit_code == 0


def test_records_are_counted_by_source_and_outcome():
    run(event("a", "b", "x>y"), b'{"eventTime": oops}')
    whole, part = from_topic(event("b", "c"), 5), from_topic(b"{", 6, part=(0, 2))
    unplaced = Record("view", 1, 0, None, None, event("c", "d"))
    run(*map(dump_record, (whole, whole, part, unplaced)))
    text, found = status()
    assert found["graph"] == {"datasets": 4, "edges": 3, "column_links": 1}
    intake, view = found["sources"]
    assert (intake["outcomes"]["processed"], intake["outcomes"]["dead letter"]) == (1, 1)
    counts = {outcome: count for outcome, count in view["outcomes"].items() if count}
    assert counts == {"processed": 2, "replay": 1, "buffered": 1}
    assert (view["name"], view["unfiltered"], view["unfinished_chunks"]) == ("view", 1, 1)
    assert found["dead_letters"] == {"invalid JSON": 1}
    assert "Source view: 4 records" in text and "1 dead letter (1 invalid JSON)" in text


def test_a_recreated_upstream_stays_an_alarm():
    records = [from_topic(event("a", "b"), offset) for offset in (9, 0)]
    for time, record in enumerate(records):
        headers = (*record.headers, ("sp-upstream-time", b"%d" % time))
        run(dump_record(Record("view", 0, time, None, None, record.value, headers)))
    text, found = status()
    (alarm,) = found["sources"][0]["watermark_alarms"]
    assert (alarm["watermark"], alarm["kept"]) == (9, 1)
    assert "1 watermark alarm" in text


@pytest.mark.parametrize("folders", [["a/orders"], ['[b]*"${X}\x1b\\/orders', "c/orders"]])
def test_the_line_for_ambiguous_paths_settles_them(folders):
    paths = [Dataset("s3://lake", folder) for folder in folders]
    tables = [Dataset(METASTORE, name) for name in ("db.copy", "db.orders")]
    run(*(event("x", p, job=t.name, symlink=t) for p in paths for t in tables))
    run(*(event(path, "report") for path in paths))
    text, found = status()
    assert found["ambiguous_path_count"] == len(paths)
    assert [table["name"] for table in found["ambiguous_paths"][0]["tables"]] == [
        "db.copy",
        "db.orders",
    ]
    assert text.replace("\n", "").isprintable()
    paste(text, "disregard_symlinks")
    assert status()[1]["ambiguous_paths"] == []
    edges = json_lines(streamproc("edges", "--state", "s").stdout)
    assert [e["source"]["name"] for e in edges if e["target"]["name"] == "report"] == ["db.orders"]


def test_lists_are_bounded():
    path = Dataset("s3://lake", "shared")
    run(*(event("x", path, job=f"j{n}", symlink=Dataset(METASTORE, f"db.t{n}")) for n in range(25)))
    text, found = status()
    (ambiguous,) = found["ambiguous_paths"]
    assert (ambiguous["table_count"], len(ambiguous["tables"])) == (25, 20)
    assert "and 5 more" in text


def test_hives_default_namespace_beside_two_metastores_gets_a_hint_until_it_is_set():
    hive = hive_record("insert into db.b select x from db.a", [("db.a.x", "db.b.x")])
    assert "Hint" not in run(hive).stderr
    assert "Hint" not in run(event(Dataset(METASTORE, "db.b"), "report")).stderr
    assert "3 datasets" in status()[0]
    assert "under hive://default" in run(event(Dataset("hive://eu:9083", "db.c"), "report")).stderr
    text, found = status()
    assert "1 dataset name in common, such as db.b" in text
    assert "Set hive.namespace" in text and "Set hive.namespace" in found["hints"][0]
    Path("c.toml").write_text(f'hive.namespace = "{METASTORE}"')
    assert "Hint" not in streamproc("run", "--state", "s", "--config", "c.toml").stderr
    assert "Hint" not in run(hive).stderr
    assert "4 datasets" in status()[0]


def test_empty_hive_writes_bring_a_hint_and_selects_do_not():
    hint = "hive.lineage.statement.filter"
    assert hint not in run(hive_record("select 1", [])).stderr + status()[0]
    assert hint in run(hive_record("insert into db.b select * from (", [])).stderr
    text, found = status()
    assert hint in text and hint in found["hints"][0]


def test_a_workers_folder_shows_only_its_lanes():
    with Database(Path("s")) as database:
        database.write({"ingest/lineage/3": {CHECKPOINT_KEY: b"1"}})
    text, found = status(exit_code=3)
    assert "only that worker's lanes: ingest/lineage/3" in text
    assert (found["graph"], found["dead_letters"]) == (None, None)
    assert "streamproc-dead-letters" not in text, "the fleet may have named its topic otherwise"
    assert "streamproc dead-letters list" in text
    assert "does not hold the graph" in streamproc("edges", "--state", "s").stderr
