import pytest

from streamproc.model.datasets import Dataset
from streamproc.model.reports import Facts, Mention, Report
from tests.support.events import endpoint, flink
from tests.support.parsing import captured, encode, parse, rejection, report
from tests.support.paths import CAPTURED


def test_a_submission_is_a_whole_streaming_run():
    mentions = (
        Mention(Dataset("kafka://a:9092", "raw"), read=True),
        Mention(Dataset("kafka://a:9092", "tidy"), written=True),
    )
    facts = Facts("flink", mentions)
    assert report(flink()) == Report("flink", "clean", "7f", 1_500_000, "whole", facts, True)


def test_the_engine_type_matches_in_any_case():
    assert report(flink(engineType=" FLINK")) == report(flink())


def test_an_unnamed_job_is_named_by_its_datasets():
    names = {report(flink(jobName=name)).job_name for name in (None, "", "Flink Streaming Job")}
    assert len(names) == 1
    assert report(flink(jobName=None, sinks=[endpoint("other")])).job_name not in names


def test_a_raw_newline_or_tab_in_the_name_parses():
    assert report((CAPTURED / "flink-newline-in-name.txt").read_bytes()).job_name == "two\nlines"
    assert report(encode(flink()).replace(b"clean", b"a\tb")).job_name == "a\tb"


def test_a_cluster_has_one_name_whatever_its_broker_list():
    reports = [report(event) for event in captured("flink.jsonl")]
    namespaces = {mention.dataset.namespace for one in reports for mention in one.facts.mentions}
    assert namespaces == {"kafka://kafka-1:9092"}


@pytest.mark.parametrize(
    ("namespace", "properties", "expected"),
    [
        ("s3://lake/wh/", {}, "s3://lake/wh"),
        (None, {"warehouse": "s3://lake/wh"}, "s3://lake/wh"),
        (None, {"tablePath": "s3://lake/wh/ods.db/t"}, "s3://lake/wh"),
        (None, {"tablePath": "s3://lake/elsewhere"}, "s3://lake/elsewhere"),
        (None, {}, "paimon"),
    ],
)
def test_a_paimon_table_is_in_its_warehouse(namespace, properties, expected):
    event = flink(sources=[], sinks=[endpoint("ods.t", namespace, "paimon", **properties)])
    assert report(event).facts.mentions[0].dataset == Dataset(expected, "ods.t")


def test_a_cdc_sink_stays_a_pattern():
    sink = endpoint("ods.*", "s3://wh", "paimon", sinkMode="CDC_COMBINED", tableNameMapping="{}")
    assert report(flink(sinks=[sink])).facts.mentions[1].dataset == Dataset("s3://wh", "ods.*")


def test_a_topic_may_be_both_source_and_sink():
    (mention,) = report(flink(sinks=[endpoint("raw", "b:9092,a:9092")])).facts.mentions
    assert (mention.read, mention.written) == (True, True)


def test_a_job_whose_sinks_were_left_out_only_reads():
    assert parse(flink(sinks=[])).no_lineage == "read only"


@pytest.mark.parametrize("change", [{"engineType": "storm"}, {"timestamp": 2**63}, {"sinks": 1}])
def test_a_fault_is_named_by_its_field(change):
    assert rejection(flink(**change)).endswith(f"`$.{next(iter(change))}`")
