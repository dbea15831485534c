"""What the OpenLineage sink sends, by the specification and as a second streamproc reads it."""

import json
import random

import pytest

from tests.support.catalogs.marquez_server import Marquez
from tests.support.catalogs.openlineage_checks import own_graph, run_corpus, shape, validate
from tests.support.catalogs.rig import Rig, makes, makes_nothing
from tests.support.commands import json_lines, streamproc
from tests.support.driver import Pipeline
from tests.support.paths import CAPTURED
from tests.support.serving import serving


@pytest.fixture
def rig(tmp_path):
    with Marquez() as stand_in:
        yield Rig(tmp_path, stand_in)


def test_every_event_and_facet_is_valid(rig, corpus):
    run_corpus(rig, corpus)
    rig.run(makes("db.b", "db.a:x"))
    rig.run(makes_nothing("db.b"))
    assert len(validate(rig.stand_in.events, corpus)) == 6


def test_a_column_that_no_link_uses_waits_for_the_next_change(rig):
    def widened(*sources):
        event = makes("db.b", *sources)
        event["outputs"][0]["facets"]["schema"] = {"fields": [{"name": "x"}, {"name": "spare"}]}
        return event

    rig.run(makes("db.b", "db.a:x"))
    rig.run(widened("db.a:x"))
    rig.command("sinks", "repair")
    assert len(rig.stand_in.events) == 1
    rig.run(widened("db.a:x", "db.c"))
    fields = rig.stand_in.events[1]["outputs"][0]["facets"]["schema"]["fields"]
    assert {"name": "spare", "type": "UNKNOWN"} in fields


def test_leftover_jobs_are_found_beyond_the_first_page(rig):
    rig.run(*(makes(f"db.t{n}", "db.a") for n in range(105)))
    rig.state = rig.folder / "another"
    rig.run(makes("db.t0", "db.a"))
    assert rig.json("sinks", "diff", exit_code=1)["extra"] == 104


@pytest.mark.parametrize("source", ["captured", "corpus"])
def test_a_second_streamproc_gets_the_same_graph_also_after_a_removal(
    rig, tmp_path, request, source
):
    (folder := tmp_path / "second").mkdir()
    corpus = source == "corpus" and request.getfixturevalue("corpus")
    with serving(folder, f'[web]\nintake_token = "{rig.stand_in.token}"') as second:
        rig.configure(url=second.url)
        run_corpus(rig, corpus) if corpus else rig.command("run", str(CAPTURED))
        for event in (
            makes("db.b", "db.a:x", "db.c"),
            makes_nothing("db.b"),
            makes("db.b", "db.b:x"),
        ):
            rig.run(event)
            theirs = json_lines(streamproc("edges", "--url", second.url).stdout)
            assert shape(theirs) == own_graph(rig)
        assert len(theirs) > 15
        assert not json.loads(second.request("GET", "/api/v1/dead-letters")[2])["letters"]
        rig.command("sinks", "diff", exit_code=3)
        rig.configure(url=second.url, token="wrong")
        assert "401" in streamproc("validate", str(rig.config)).stderr


def test_the_events_give_the_same_graph_in_any_order(rig):
    rng = random.Random(3)
    for _ in range(12):
        target = f"db.t{rng.randrange(3)}"
        event = makes(target, *{f"db.t{rng.randrange(5)}:{c}" for c in ("x", "y", "")})
        for field in event["outputs"][0]["facets"]["columnLineage"]["fields"].values():
            kind = {"type": rng.choice(["DIRECT", "INDIRECT"]), "masking": rng.random() < 0.5}
            field["inputFields"][0]["transformations"] = [kind]
        rig.run(event if rng.random() < 0.7 else makes_nothing(target))
    second = Pipeline()
    second.now_ms = 2**42
    second.send(*rng.sample(rig.stand_in.events, len(rig.stand_in.events)))
    assert shape(second.edges()) == own_graph(rig) != []


def test_the_job_of_a_producer_that_also_writes_there_is_untouched(rig):
    theirs = makes("db.b", "db.a")
    theirs |= {"schemaURL": "/RunEvent", "run": {"runId": "0" * 32}}
    rig.stand_in.take(theirs)
    before = json.dumps(rig.stand_in.jobs["jobs", "db.b"], default=sorted)
    rig.run(theirs)
    rig.command("sinks", "withdraw", "--yes")
    assert json.dumps(rig.stand_in.jobs["jobs", "db.b"], default=sorted) == before
