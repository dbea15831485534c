"""How the `lineage` facet and `_deleted` act across events, by OpenLineage's explicit lineage."""

from itertools import permutations

import pytest

from streamproc.config.settings import Config, Source
from streamproc.model.datasets import Dataset
from streamproc.model.times import Duration
from streamproc.stages.graph.claim_reader import is_dropped
from streamproc.stages.jobs.slots import SLOTS
from tests.support.driver import DAY_MS, Pipeline
from tests.support.events import METASTORE, dataset, run_event

DELETED = {"_deleted": True}


def table(name, **more):
    return {"type": "DATASET", "namespace": METASTORE, "name": f"db.{name}", **more}


def entries(*pairs):
    """A pair is a source's letter and a target's."""
    return {"entries": [table(target, inputs=[table(source)]) for source, target in pairs]}


def event(facet=None, inputs="", outputs="", **fields):
    made = run_event([f"db.{n}" for n in inputs], [f"db.{n}" for n in outputs], **fields)
    if facet is not None:
        made["job"]["facets"]["lineage"] = facet
    return made


def job_event(at, facet=None, inputs="", outputs=""):
    return event(facet, inputs, outputs, run=None, at=at)


def dataset_event(at, **facets):
    subject = {"namespace": METASTORE, "name": "db.x", "facets": facets}
    return {"eventTime": run_event(at=at)["eventTime"], "dataset": subject}


FROM_A = {"inputs": [table("a")]}
COLUMN_FROM_B = dataset("db.x", columns={"c": [("db.b", "c")]})["facets"]["columnLineage"]
RENAMED = {"lifecycleStateChange": "RENAME", "previousIdentifier": table("o")}
ONLY_JOBS = {"entries": [{"type": "JOB", "inputs": [table("a")]}]}

CASES = {
    "a run's entries add up": (
        [event(entries("ax"), state="RUNNING"), event(entries("by", "cx"), at=1), event({}, at=2)],
        "ax by cx",
    ),
    "a run deletes its earlier entries": (
        [
            event(entries("ax"), state="START"),
            event(DELETED, state="RUNNING", at=1),
            event(entries("by"), state="RUNNING", at=2),
            event(entries("cz"), at=3),
        ],
        "by cz",
    ),
    "a run that deletes its facet is inferred": (
        [event(entries("ax"), state="START"), event(DELETED, "b", "y", at=1)],
        "by",
    ),
    "no entries": ([event({"entries": []}, "ab", "xy")], ""),
    "only job entries": ([event(None, "ab", "xy", state="START"), event(ONLY_JOBS, at=1)], ""),
    "the newest job event is the whole": (
        [job_event(0, None, "c", "z"), job_event(1, entries("ax")), job_event(2, entries("by"))],
        "by",
    ),
    "a job event with no entries": ([job_event(0, entries("ax")), job_event(1, {}, "a", "x")], ""),
    "a job event deletes": ([job_event(0, entries("ax")), job_event(1, DELETED)], ""),
    "a job event declares again": (
        [job_event(0, entries("ax", "by")), job_event(1, DELETED), job_event(2, entries("ax"))],
        "ax",
    ),
    "a job event without the facet withdraws nothing": (
        [job_event(0, entries("ax")), job_event(1), job_event(2, None, "b", "y")],
        "ax by",
    ),
    "what runs observed stays": (
        [
            event(None, "c", "z"),
            job_event(1, entries("ax", "by")),
            event(None, "d", "x", run="r2", at=2),
            job_event(3, DELETED),
        ],
        "cz dx",
    ),
    "a run that was replaced does not return": (
        [event(None, "c", "x"), job_event(1, entries("ax")), job_event(2, DELETED)],
        "",
    ),
    "a failed run does not bring back what was withdrawn": (
        [
            job_event(0, entries("ax")),
            event(None, "c", "x", at=1),
            job_event(2, DELETED),
            event(state="FAIL", at=3),
        ],
        "",
    ),
    "a dataset event deletes lineage": (
        [dataset_event(0, lineage=FROM_A), dataset_event(1, lineage=DELETED)],
        "",
    ),
    "a dataset event deletes column lineage": (
        [dataset_event(0, columnLineage=COLUMN_FROM_B), dataset_event(1, columnLineage=DELETED)],
        "",
    ),
    "a dataset event deletes a rename": (
        [
            dataset_event(0, lifecycleStateChange=RENAMED),
            dataset_event(1, lifecycleStateChange=DELETED),
        ],
        "",
    ),
    "deleting other facets leaves lineage": (
        [
            dataset_event(0, lineage=FROM_A),
            dataset_event(1, columnLineage=DELETED, lifecycleStateChange=DELETED, schema=DELETED),
        ],
        "ax",
    ),
    "deleting lineage leaves column lineage": (
        [dataset_event(0, columnLineage=COLUMN_FROM_B), dataset_event(1, lineage=DELETED)],
        "bx",
    ),
}


def pairs(text):
    return {(f"db.{source}", f"db.{target}") for source, target in text.split()}


@pytest.mark.parametrize(("events", "edges"), CASES.values(), ids=CASES)
def test_facets_give_the_same_edges_in_any_order(events, edges):
    for order in permutations(events):
        together, apart = Pipeline(), Pipeline()
        together.send(*order)
        for each in order:
            apart.send(each)
        assert together.pairs() == apart.pairs() == pairs(edges)
        assert apart.send(*order) == []
        assert apart.advance(8 * DAY_MS) == []


def test_the_links_of_a_runs_entries_add_up():
    def linking(column):
        return {"entries": [table("x", fields={column: {"inputs": [table("a", field=column)]}})]}

    (change,) = Pipeline().send(event(linking("p"), state="START"), event(linking("q"), at=1))
    assert [link["target"] for link in change["columns"]] == ["p", "q"]


def test_a_dataset_event_deletes_a_drop():
    pipeline = Pipeline()
    pipeline.send(dataset_event(0, lifecycleStateChange={"lifecycleStateChange": "DROP"}))
    assert is_dropped(pipeline.graph.state, Dataset(METASTORE, "db.x"))
    pipeline.send(dataset_event(1, lifecycleStateChange=DELETED))
    assert not is_dropped(pipeline.graph.state, Dataset(METASTORE, "db.x"))


def test_a_marker_expires_and_what_it_withdrew_does_not_return():
    short = Source(topic="short", expire_after=Duration("30d"))
    pipeline = Pipeline(Config(sources=(Source(topic="lineage"), short)))
    pipeline.send(job_event(0, entries("ax")))
    pipeline.send(job_event(1, DELETED), topic="short")
    assert pipeline.pairs() == set()
    assert pipeline.advance(60 * DAY_MS) == []
    assert list(pipeline.jobs[0].state[SLOTS].scan()) == []
