"""Shapes that must not outgrow a Kafka message, in both runtimes."""

import json
import subprocess

import pytest

from streamproc.model.records import MAX_MESSAGE_BYTES
from tests.support.deployment import command, fold
from tests.support.events import dataset, run_event


def extremes():
    wide = {f"column_{n:04}": [("db.wide_in", f"column_{n:04}")] for n in range(5000)}
    dense = {f"out_{n}": [("db.dense_in", f"in_{m}") for m in range(200)] for n in range(250)}
    events = [
        run_event(["db.wide_in"], [dataset("db.wide", columns=wide)], job="wide"),
        run_event(["db.dense_in"], [dataset("db.dense", columns=dense)], job="dense"),
        run_event(["wh/hub"], [f"db.fan_{n}" for n in range(10_000)], job="fan"),
        *(run_event([f"db.c{n}"], [f"db.c{(n + 1) % 3}"], job=f"cycle{n}") for n in range(3)),
    ]
    return [json.dumps(event).encode() for event in events]


LATE_SYMLINK = json.dumps(run_event([], [dataset("wh/hub", symlink="db.hub")], job="ddl")).encode()


def check(graph):
    edges = {(edge["source"]["name"], edge["target"]["name"]): edge for edge in graph.values()}
    assert len(edges) == 10_005
    assert len(edges["db.wide_in", "db.wide"]["columns"]) == 5000
    assert edges["db.dense_in", "db.dense"]["truncated"] == ["columns"]
    assert sum(source == "db.hub" for source, _ in edges) == 10_000
    assert ("db.c2", "db.c0") in edges


def test_embedded(tmp_path):
    def streamproc(*arguments, events=()):
        arguments = command(*arguments, "--state", tmp_path)
        done = subprocess.run(arguments, input=b"\n".join(events), capture_output=True, check=True)
        return [json.loads(line) for line in done.stdout.splitlines()]

    changes = streamproc("run", "-", events=extremes())
    check(fold(changes + streamproc("run", "-", events=[LATE_SYMLINK])))
    assert max(len(edge["columns"]) for edge in streamproc("edges")) == 50_000
    (fan,), (cycle,) = (streamproc("downstream", name, "--json") for name in ("db.hub", "db.c0"))
    assert (len(fan["nodes"]), fan["truncated"], len(cycle["edges"])) == (10_000, False, 3)


@pytest.mark.broker
async def test_in_a_fleet_with_the_brokers_default_limit(fleet, tmp_path):
    async def send(*events):
        (tmp_path / "events.jsonl").write_bytes(b"\n".join(events))
        assert fleet.streamproc("send", tmp_path / "events.jsonl").returncode == 0

    await send(*extremes())
    worker = fleet.start_worker()
    await fleet.read_at_least(fleet.edges, 10_005)
    worker.stop()
    fleet.start_worker("restored")
    await send(LATE_SYMLINK)
    await fleet.read_at_least(fleet.edges, 30_005)

    check(graph := await fleet.graph())
    assert graph == fleet.embedded_graph([*extremes(), LATE_SYMLINK])
    for topic in ("jobs", "graph", "jobs-changelog", "graph-changelog", "edges"):
        records = await fleet.read(fleet.topic(topic))
        assert max(len(r.key or b"") + len(r.value or b"") for r in records) <= MAX_MESSAGE_BYTES
