"""The path of a dataset fact, from a report to its rows."""

from collections import Counter
from typing import get_args

import pytest
from msgspec.structs import replace

from streamproc.model.dataset_facts import AnyDatasetFact, ColumnsSeen, DatasetFact
from streamproc.model.datasets import Dataset, Ref
from streamproc.model.messages import Admitted, Replaced
from streamproc.model.records import Origin
from streamproc.model.reports import Facts, Mount, Report, digest_of_reports
from streamproc.stages.graph.dataset_facts import handler_types
from streamproc.stages.graph.usage import columns_named
from streamproc.state.keys import text_key
from tests.support.driver import DAY_MS, Pipeline
from tests.support.events import LAKE, METASTORE, dataset, run_event

PATH = Dataset(LAKE, "data/orders")
CLAIMANT = text_key("job", "jobs", "etl")
ORIGIN = Origin("lineage", 0, 0)


def report_about(subject, phase="whole", mounts=None):
    fact = ColumnsSeen(Ref(subject), ("id",))
    return Report("jobs", "etl", "r1", 0, phase, Facts(mounts=mounts), dataset_facts=(fact,))


def admitted(report):
    return Admitted(CLAIMANT, report, ORIGIN, "lineage")


def pipeline_after(message):
    pipeline = Pipeline()
    pipeline.queues[pipeline.jobs[0]].append(message)
    assert pipeline.drain() == []
    return pipeline


def test_every_kind_of_fact_can_be_sent_and_has_one_handler():
    kinds = Counter(DatasetFact.__subclasses__())
    assert Counter(get_args(AnyDatasetFact)) == kinds
    assert Counter(handler.fact_type for handler in handler_types()) == kinds


@pytest.mark.parametrize("phase", ["running", "complete", "failed", "whole"])
def test_a_fact_is_stored_whatever_becomes_of_its_run(phase):
    pipeline = pipeline_after(admitted(report_about(PATH, phase)))
    assert columns_named(pipeline.graph.state, PATH) == {"id"}


def test_a_fact_in_an_upsert_is_stored():
    pipeline = pipeline_after(Replaced(CLAIMANT, b"1", (report_about(PATH),), ORIGIN, "lineage"))
    assert columns_named(pipeline.graph.state, PATH) == {"id"}


def test_a_fact_is_sent_once_a_batch():
    (lane,) = Pipeline().jobs
    output = lane.process([admitted(report_about(PATH))] * 3)
    facts = [message for message in output.messages if isinstance(message, DatasetFact)]
    assert facts == [ColumnsSeen(Ref(PATH), ("id",))]


def test_a_fact_follows_its_events_mounts_and_a_late_symlink():
    mounts = (Mount("/mnt", f"{LAKE}/data"),)
    pipeline = pipeline_after(admitted(report_about(Dataset("dbfs", "/mnt/orders"), mounts=mounts)))
    assert columns_named(pipeline.graph.state, PATH) == {"id"}

    pipeline.send(run_event([], [dataset(PATH.name, symlink="db.orders")], job="ddl"))
    assert columns_named(pipeline.graph.state, PATH) == set()
    assert columns_named(pipeline.graph.state, Dataset(METASTORE, "db.orders")) == {"id"}


def test_a_fact_is_forgotten_with_its_name():
    pipeline = pipeline_after(admitted(report_about(PATH)))
    pipeline.advance(pipeline.config.limits.names_ms + DAY_MS)
    assert set(pipeline.graph.store.tables()) == {"observed-untimed-day", "past", "scrub"}


def test_facts_change_no_stored_digest():
    report = report_about(PATH)
    assert digest_of_reports((report,)) == digest_of_reports((replace(report, dataset_facts=()),))
