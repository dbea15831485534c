"""What `explain FILE` says that events would claim."""

import json

import pytest

from tests.support.commands import json_lines, streamproc, write_lines
from tests.support.events import dataset, run_event


@pytest.fixture
def explain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def explain(*events, toml="", options=("--json",)):
        write_lines("c.toml", toml.encode())
        write_lines("events", *(json.dumps(event).encode() for event in events))
        done = streamproc("explain", "events", "--config", "c.toml", *options)
        assert sorted(path.name for path in tmp_path.iterdir()) == ["c.toml", "events"]
        return done

    return explain


def test_a_runs_events_are_taken_together_and_names_are_joined(explain):
    target = dataset("db.b", columns={"y": [("db.a", "x")]})
    run, other, _ = json_lines(
        explain(
            run_event(["db.a"], [], state="START"),
            run_event(["lake/c"], ["db.b"], job="other"),
            run_event([], [target], at=1),
            run_event([dataset("lake/c", symlink="db.c")], [], job="reader"),
        ).stdout
    )
    assert (run["events"], run["reason"]) == (["events:1", "events:3"], None)
    ((claim,), (other_claim,)) = run["claims"], other["claims"]
    assert (claim["job"]["name"], claim["target"]["name"]) == ("etl", "db.b")
    assert [(s["name"], s["columns"]) for s in claim["sources"]] == [
        ("db.a", [{"source": "x", "target": "y", "kind": "direct"}])
    ]
    assert [source["name"] for source in other_claim["sources"]] == ["db.c"]


@pytest.mark.parametrize(
    ("events", "toml", "code", "reason"),
    [
        ([run_event(["a"], ["b"], state="START")], "", 0, "has not completed"),
        ([run_event(["a"], ["b"], state=s) for s in ("FAIL", "COMPLETE")], "", 0, "has failed"),
        ([run_event([], ["b"])], "", 0, "no sources"),
        ([run_event(["a"], [])], "", 0, "writes nothing"),
        ([run_event(["a"], ["b"], at=-(10**8))], 'expire_after = "1d"', 0, "already expired"),
        ([run_event(["a"], ["b"]) | {"eventTime": "soon"}], "", 3, "dead letter"),
    ],
)
def test_why_there_is_no_claim(explain, events, toml, code, reason):
    done = explain(*events, toml=toml)
    (told,) = json_lines(done.stdout)
    assert (done.exit_code, told["claims"]) == (code, [])
    assert reason in told["reason"]


def test_a_drop_is_said_to_keep_the_edges_and_it_does(explain):
    dropped = dataset("db.b")
    dropped["facets"]["lifecycleStateChange"] = {"lifecycleStateChange": "DROP"}
    write, drop = run_event(["db.a"], ["db.b"]), run_event([], [dropped], job="drop", at=1)
    _, told = json_lines(explain(write, drop).stdout)
    assert told["reason"] == "it drops its target, which keeps its edges and is shown as dropped"

    streamproc("run", "events", "--state", "state")
    (trace,) = json_lines(streamproc("downstream", "db.a", "--state", "state", "--json").stdout)
    assert [(node["name"], node["dropped"]) for node in trace["nodes"]] == [("db.b", True)]


def test_names_cannot_steer_a_terminal(explain):
    done = explain(run_event(["db.\x1b[2Ja"], ["db.b"], run="\x1b[2J"), options=())
    assert "\\x1b[2J" in done.stdout
    assert "\x1b" not in done.stdout
