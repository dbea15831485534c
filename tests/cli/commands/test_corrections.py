"""`resolve`, the preview of `validate`, and applying rules with `run`."""

import json
from collections import Counter
from pathlib import Path

import pytest

from streamproc.config.loading import load_config
from streamproc.model.datasets import Dataset
from streamproc.model.lanes import GRAPH_LANE
from streamproc.stages.graph import stage
from streamproc.state.rocks import Database
from streamproc.state.tables import State
from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.events import METASTORE
from tests.support.runtime_events import event

RULES = r"""
[naming]
rewrites = [{ match = '_\d+$', to = "_{n}" }]
ignore = ["*noise"]
suppress = [{ source = "*a", target = "*b", source_column = "x" }]
"""


@pytest.fixture(autouse=True)
def state(in_empty_folder):
    events = [event("a", "b", "x>x", "y>y"), event("a", "noise")]
    events += [event("a", f"tmp_{n}") for n in range(7)]
    events += [event("a", Dataset("s3://lake", "wh/t"), symlink=Dataset(METASTORE, "db.t"))]
    streamproc("run", write_lines("events", *events), "--state", "s")
    Path("c.toml").write_text(RULES)
    Path("empty.toml").write_text("")


def edges():
    return [
        edge | {"version": 0} for edge in json_lines(streamproc("edges", "--state", "s").stdout)
    ]


def apply(config):
    result = streamproc("run", "--state", "s", "--config", config)
    assert result.exit_code == 0
    return Counter(change["op"] for change in json_lines(result.stdout))


def resolve(*arguments):
    return json.loads(streamproc("resolve", *arguments, "--json").stdout)


@pytest.mark.parametrize("moves_per_batch", [3, 2_000])
def test_the_preview_changes_nothing_and_equals_what_then_happens(monkeypatch, moves_per_batch):
    monkeypatch.setattr(stage, "MOVES_PER_BATCH", moves_per_batch)
    before = edges()
    preview = streamproc("validate", "c.toml", "--state", "s").stdout
    assert "would add 1 edge, update 1 and remove 8." in preview
    assert "tmp_{n}" in preview and "and 3 more" in preview
    assert edges() == before
    assert apply("c.toml") == {"add": 1, "update": 1, "remove": 8}
    assert (
        "add 0 edges, update 0 and remove 0"
        in streamproc("validate", "c.toml", "--state", "s").stdout
    )


def test_validate_needs_a_state_only_where_it_was_typed():
    assert streamproc("validate", "c.toml", env={"STREAMPROC_STATE": "later"}).exit_code == 0
    assert streamproc("validate", "c.toml", "--state", "later").exit_code == 1


def test_forgetting_the_configuration_is_refused_and_an_empty_one_undoes_the_rules():
    before = edges()
    apply("c.toml")
    corrected = edges()
    for paths in ([], ["events"]):
        result = streamproc("run", *paths, "--state", "s")
        assert (result.exit_code, result.stdout) == (2, "")
        assert "--config" in result.stderr
    assert edges() == corrected != before
    apply("empty.toml")
    assert edges() == before
    assert streamproc("run", "--state", "s").exit_code == 0


def test_forgetting_the_job_rules_is_refused_too():
    Path("c.toml").write_text('jobs.replace_whole = ["*"]')
    apply("c.toml")
    assert streamproc("run", "--state", "s").exit_code == 2


def test_a_run_with_no_path_applies_expiry():
    Path("c.toml").write_text('expire_after = "1d"')
    assert apply("c.toml") == {"remove": 10}


def test_a_run_with_no_path_needs_a_state_that_exists():
    assert streamproc("run").exit_code == 2
    assert "holds no state" in streamproc("run", "--state", "typo").stderr
    assert not Path("typo").exists()


def test_queries_warn_until_a_re_resolution_is_finished(monkeypatch):
    monkeypatch.setattr(stage, "MOVES_PER_BATCH", 1)
    with Database(Path("s")) as database:
        lane = State(database.lane(GRAPH_LANE))
        stage.GraphStage(load_config(Path("c.toml"))).process((), lane, 0)
        database.write({GRAPH_LANE: lane.changes()})
    assert "re-resolved" in streamproc("upstream", "b", "--state", "s").stderr
    assert "re-resolved" in streamproc("status", "--state", "s").stdout
    apply("c.toml")
    assert streamproc("upstream", "b", "--state", "s").stderr == ""


def test_resolve_gives_the_dataset_its_partition_and_the_rules():
    found = resolve("s3a://lake", "raw/day_1/dt=2026-01-01", "--config", "c.toml")
    assert (found["namespace"], found["name"]) == ("s3://lake", "raw/day_{n}")
    assert found["partition"] == {"dt": "2026-01-01"}
    assert len(found["rules"]) >= 3 and "naming.rewrites" in found["rules"][-1]
    assert "dt=2026-01-01" in streamproc("resolve", "s3a://lake", "raw/dt=2026-01-01").stdout
    assert resolve("s3://lake", "noise", "--config", "c.toml")["ignored"]


def test_resolve_uses_a_states_symlinks_and_its_rules_unless_others_are_given():
    apply("c.toml")
    assert resolve("s3://lake", "wh/t")["name"] == "wh/t"
    assert resolve("s3://lake", "wh/t", "--state", "s")["name"] == "db.t"
    assert resolve("x://y", "t_1", "--state", "s")["name"] == "t_{n}"
    assert resolve("x://y", "t_1", "--state", "s", "--config", "empty.toml")["name"] == "t_1"


@pytest.mark.parametrize("as_json", [[], ["--json"]])
@pytest.mark.parametrize(
    "name",
    [
        ("jdbc:postgresql://ada:hunter2@db/shop?password=hunter2", "orders"),
        ("jdbc:sqlserver://db;password=hunter2;database=shop", "[dbo].[orders]"),
        ("wasbs://raw@lake.blob.core.windows.net", "orders/dt=1?sig=hunter2"),
        ("x://y", "orders"),
        ("dbfs", "/mnt/raw/orders"),
    ],
)
def test_resolve_prints_no_credential(name, as_json):
    Path("c.toml").write_text(
        '[naming]\naliases."x://y" = "mysql://ada:hunter2@db"\n'
        'mounts."/mnt/raw" = "s3a://key:hunter2@lake/raw"'
    )
    result = streamproc("resolve", *name, "--config", "c.toml", *as_json)
    assert "orders" in result.stdout and "hunter2" not in result.output
