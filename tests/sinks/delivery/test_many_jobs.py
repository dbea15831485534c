"""A target with many jobs is delivered in parts, and the catalog ends as it would otherwise."""

import random

import pytest

from streamproc.sinks.delivery import state
from streamproc.stages.graph import edges
from streamproc.state.rocks_reads import _SnapshotLane
from tests.support.catalogs.datahub_server import Gms
from tests.support.catalogs.rig import Rig, makes, makes_nothing
from tests.support.catalogs.standins import all_stand_ins


@pytest.fixture(params=all_stand_ins(), ids=lambda kind: kind.__name__)
def rig(request, tmp_path):
    with request.param() as stand_in:
        yield Rig(tmp_path, stand_in)


@pytest.fixture(autouse=True)
def three_jobs_are_many(monkeypatch):
    monkeypatch.setattr(state, "_MAX_ITEMS_IN_ROW", 2)
    monkeypatch.setattr(edges, "are_many", lambda shares: len(shares) > 2)


def loads(numbers, source="db.a:x"):
    return [makes("db.t", source, job=f"load_{n:04}") for n in numbers]


def test_the_catalog_follows_jobs_that_come_change_and_go(rig):
    rng = random.Random(1)
    rig.run(*loads(range(4)))
    for _ in range(5):
        gone, *changed = rng.sample(range(7), 3)
        source = rng.choice(["db.a:x", "db.a:y", "db.b:x", "db.c"])
        rig.run(makes_nothing("db.t", job=f"load_{gone:04}"), *loads(changed, source))
        rig.assert_equal()
    rig.command("sinks", "diff")
    assert rig.json("sinks", "plan")["unchanged"] == rig.status()["items"]

    rig.run(*(makes_nothing("db.t", job=f"load_{n:04}") for n in range(7)))
    assert (rig.stand_in.edges(), rig.status()["items"]) == (set(), 0)


def test_what_one_more_job_reads_is_flat(rig, monkeypatch):
    def bytes_read_for(number):
        sizes = []

        def counting(scan):
            def counted(*arguments):
                for key, value in scan(*arguments):
                    sizes.append(len(value))
                    yield key, value

            return counted

        rig.run(*loads([number]), options=["--no-sinks"])
        with monkeypatch.context() as patch:  # a round reads its targets from a snapshot
            patch.setattr(_SnapshotLane, "scan", counting(_SnapshotLane.scan))
            rig.run()
        return sum(sizes)

    monkeypatch.setattr("streamproc.stages.graph.shares.MAX_JOBS_IN_CHANGE", 3)
    monkeypatch.setattr("streamproc.model.edges.MAX_JOBS_IN_CHANGE", 3)
    rig.run(*loads(range(5)))
    few = bytes_read_for(5)
    rig.run(*loads(range(6, 30)))
    assert 0 < bytes_read_for(30) < 1.2 * few
    rig.assert_equal()


def test_the_deletion_limit_counts_an_edge_when_its_last_job_goes(tmp_path):
    with Gms() as stand_in:
        rig = Rig(tmp_path, stand_in)
        rig.configure(max_removals=0)
        rig.run(*loads(range(3)), *loads([3, 4], "db.b"))
        rig.run(makes_nothing("db.t", job="load_0003"))
        assert rig.status()["items"] == 4
        rig.run(makes_nothing("db.t", job="load_0004"), exit_code=1)
        rig.run(*loads([5]), exit_code=1)
        assert (rig.status()["state"], len(stand_in.edges())) == ("braked", 2)
        rig.command("sinks", "confirm")
        rig.assert_equal()
        assert rig.status()["items"] == 4
