import gc
import gzip
import itertools
import json
from pathlib import Path

import pytest

from streamproc.operations.backup import export
from streamproc.operations.lanes.folder import Lanes
from streamproc.state.folder import open_database
from streamproc.state.rocks import Database
from streamproc.state.store import FORMAT_VERSION
from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.deployment import fold
from tests.support.fleet_events import edge_event, reruns

EVENTS = reruns(60)


@pytest.fixture(autouse=True)
def exported(tmp_path, monkeypatch):
    """The edge changes of the folder "a", up to its export."""
    monkeypatch.chdir(tmp_path)
    changes = run("a", *EVENTS[:30], b"{broken")
    assert "secrets" in streamproc("state", "export", "backup", "--state", "a").stdout
    return changes


def run(folder, *events):
    done = streamproc("run", write_lines("events.jsonl", *events), "--state", folder)
    assert done.exit_code in (0, 3), done.stderr
    return json_lines(done.stdout)


def restore(folder, *options, file="backup"):
    return streamproc("state", "import", file, "--state", folder, *options)


def tables(folder):
    with Database(Path(folder), read_only=True) as database:
        return {name: dict(Lanes(database).rows(name)) for name in database.lane_names()}


def graph_of(changes):
    return fold(json.loads(json.dumps(changes)))


def test_an_empty_folder_becomes_a_copy_and_goes_on_alike():
    plan = restore("b")
    assert "--yes" in plan.stdout
    assert not Path("b").exists()
    assert restore("b", "--yes").exit_code == 0
    assert tables("b") == tables("a")
    assert "dead-letters" in tables("b")
    assert run("b", *EVENTS[30:]) == run("a", *EVENTS[30:]) != []
    assert Path("backup").stat().st_mode & 0o077 == 0


def test_a_retirement_comes_with_the_backup():
    job = json_lines(streamproc("jobs", "--json", "--state", "a").stdout)
    name = (job[0].get("jobs") or job)[0]["name"]
    run("b", *EVENTS[:30])
    streamproc("jobs", "retire", name, "--reason", "moved", "--yes", "--state", "a")
    run("a")
    streamproc("state", "export", "backup", "--state", "a")
    restore("b", "--yes")
    assert "remove" in {change["op"] for change in run("b")}
    assert "moved" in streamproc("job", name, "--state", "b").stdout


def test_undoing_publishes_only_the_difference(exported):
    later = run("a", edge_event("later"))
    before = tables("a")
    assert restore("a").exit_code == 0
    assert tables("a") == before
    restore("a", "--yes")
    (undone,) = run("a")
    assert (undone["op"], undone["version"]) == ("remove", 2)
    assert graph_of([*exported, *later, undone]) == graph_of(exported)


@pytest.mark.parametrize("has_published", [False, True])
def test_an_import_can_be_interrupted_after_any_commit(exported, monkeypatch, has_published):
    write = Lanes._write
    monkeypatch.setattr("streamproc.operations.lanes.folder._MAX_COMMIT_ROWS", 100)
    for allowed in itertools.count(1):
        folder, commits = f"b{allowed}", itertools.count()
        published = run(folder, *EVENTS[20:]) if has_published else exported

        async def interrupted(*arguments, commits=commits, allowed=allowed):
            if next(commits) == allowed:
                raise KeyboardInterrupt
            await write(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(Lanes, "_write", interrupted)
            if restore(folder, "--yes").exit_code == 0:
                break
        gc.collect()  # the traceback holds an open scan, and with it the folder's lock
        refused = streamproc("state", "export", "half", "--state", folder)
        assert (refused.exit_code, "under way" in refused.stderr) == (1, True)
        assert restore(folder, "--yes").exit_code == 0
        assert graph_of(published + run(folder)) == graph_of(exported)
        assert has_published or tables(folder) == tables("a")
    assert allowed > 5


def newer(data):
    ours, later = (b"\n" + number.to_bytes(4) for number in (FORMAT_VERSION, FORMAT_VERSION + 1))
    return gzip.compress(gzip.decompress(data).replace(ours, later, 1))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: gzip.compress(gzip.decompress(data)[:-5]), "truncated"),
        (lambda data: data[:-8] + bytes([data[-8] ^ 1]) + data[-7:], "damaged"),
        (lambda data: data + data, "damaged"),
        (lambda _: b"", "not written by"),
        (lambda _: EVENTS[0], "not written by"),
        (lambda _: gzip.compress(EVENTS[0]), "not written by"),
        (newer, "upgrade"),
    ],
)
def test_a_bad_file_is_refused_before_anything_changes(spoil, cause):
    Path("bad").write_bytes(spoil(Path("backup").read_bytes()))
    refused = restore("b", "--yes", file="bad")
    assert refused.exit_code == 1
    assert cause in refused.stderr
    assert not Path("b").exists()


def test_a_failed_export_leaves_the_last_one(monkeypatch):
    def fail(file, *_):
        file.write(b"half")
        raise OSError("No space left on device")

    before = Path("backup").read_bytes(), sorted(Path().iterdir())
    monkeypatch.setattr(export, "write_backup", fail)
    assert streamproc("state", "export", "backup", "--state", "a").exit_code == 1
    assert (Path("backup").read_bytes(), sorted(Path().iterdir())) == before


def test_a_folder_in_use_can_be_exported_but_not_replaced():
    with open_database(Path("a")):
        assert streamproc("state", "export", "again", "--state", "a").exit_code == 0
        refused = restore("a", "--yes")
    assert (refused.exit_code, "in use" in refused.stderr) == (1, True)
