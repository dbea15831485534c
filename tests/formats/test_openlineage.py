import pytest

from streamproc.config.settings import Limits
from streamproc.formats.parser import Parser
from streamproc.model.datasets import Dataset, Link
from streamproc.model.reports import DELETED, Lifecycle, Mention, Mount, Partition, Symlink
from tests.support.events import input_field, raw_dataset, raw_run_event
from tests.support.parsing import (
    HIVE,
    captured,
    declared,
    encode,
    links_of,
    parse,
    rejection,
    report,
)

S, T = Dataset("pg://db", "s"), Dataset("pg://db", "t")
PATH, TABLE = Dataset("hdfs://nn", "/wh/t"), Dataset(HIVE, "db.t")
SNAPSHOTS = {"emissionPattern": {"eventContentMode": "COMPLETE_SNAPSHOT"}}


def written(name="t", namespace="pg://db", **facets):
    (mention,) = report(raw_run_event([], [raw_dataset(name, namespace, **facets)])).facts.mentions
    return mention


def symlink(namespace, name, type):
    return {"identifiers": [{"namespace": namespace, "name": name, "type": type}]}


def entity(name, **fields):
    return {"type": "DATASET", "namespace": "pg://db", "name": name} | fields


def with_lineage(*entries):
    return report(raw_run_event(job_facets={"lineage": {"entries": entries}}))


def test_a_run_event_needs_no_producer_schema_url_or_uuid():
    one = report(raw_run_event([raw_dataset("s")], [raw_dataset("t")]))
    assert (one.job_namespace, one.job_name, one.run_id) == ("etl", "daily", "run-1")
    assert one.facts.mentions == (Mention(S, read=True), Mention(T, written=True))


@pytest.mark.parametrize(
    ("event_type", "batch", "snapshot"),
    [
        ("START", "running", "whole"),
        ("OTHER", "running", "whole"),
        (None, "unstated", "whole"),
        ("COMPLETE", "complete", "whole"),
        ("FAIL", "failed", "failed"),
        ("ABORT", "failed", "failed"),
    ],
)
def test_the_phase_follows_the_event_type(event_type, batch, snapshot):
    for processing, phase in (("BATCH", batch), ("STREAMING", snapshot), ("SERVICE", snapshot)):
        facets = {"jobType": {"processingType": processing} | SNAPSHOTS}
        one = report(raw_run_event(eventType=event_type, job_facets=facets))
        assert (one.phase, one.streaming) == (phase, processing != "BATCH")


def test_a_job_event_is_whole_even_with_an_event_type():
    one = report(raw_run_event(run=None, eventType="START"))
    assert (one.phase, one.run_id) == ("whole", "")


def test_a_dataset_event_declares_its_own_lineage():
    subject = raw_dataset("t", lineage={"fields": {"x": {"inputs": [entity("s", field="a")]}}})
    one = report({"eventTime": "2026-01-01T00:00:00Z", "dataset": subject})
    assert (one.job_namespace, one.job_name, one.phase) == ("pg://db", "t#declared", "whole")
    assert declared(one) == {"t": {"s": [("a", "x", "direct")]}}
    assert one.facts.mentions == (Mention(T),)


@pytest.mark.parametrize(
    "time",
    ["1970-01-01T00:00:01.500000999Z", "1970-01-01T10:00:01.5+10:00", "1970-01-01T00:00:01.500"],
)
def test_times_have_any_precision_and_zone(time):
    assert report(raw_run_event(eventTime=time)).time_us == 1_500_000


def test_the_engine_is_the_same_from_every_place_that_names_it():
    events = [
        raw_run_event(job_facets={"jobType": {"integration": "AIRFLOW"}}),
        raw_run_event(run_facets={"processing_engine": {"name": "Airflow"}}),
        raw_run_event(
            producer="https://github.com/apache/airflow/tree/providers-openlineage/2.3.0"
        ),
        raw_run_event(
            producer="https://github.com/OpenLineage/OpenLineage/tree/1/integration/airflow"
        ),
        raw_run_event(producer="https://example.com/mine"),
    ]
    assert [report(event).facts.engine for event in events] == ["airflow"] * 4 + [""]


def test_why_an_event_has_no_lineage():
    assert (parse(raw_run_event()).no_lineage, report(raw_run_event()).phase) == (
        "no datasets",
        "complete",
    )
    assert parse(raw_run_event([raw_dataset("s")])).no_lineage == "read only"
    assert parse(raw_run_event([raw_dataset("s")], eventType="START")).no_lineage is None
    assert parse(raw_run_event([], [raw_dataset("t")])).no_lineage is None


def test_a_dataset_listed_several_times_is_one_mention():
    outputs = [
        raw_dataset(
            "t", columnLineage={"fields": {name: {"inputFields": [input_field("s", name)]}}}
        )
        for name in "ba"
    ]
    (mention,) = report(raw_run_event([raw_dataset("t")], outputs)).facts.mentions
    assert (mention.read, mention.written) == (True, True)
    assert links_of(mention.column_lineage) == {"s": [("a", "a", "direct"), ("b", "b", "direct")]}


def test_column_lineage_keeps_each_kind_and_may_name_what_is_no_input():
    facet = {
        "fields": {"x": {"inputFields": [input_field("s", "a", "DIRECT", "INDIRECT", "DIRECT")]}},
        "dataset": [input_field("r", "k", "INDIRECT")],
    }
    assert links_of(written(columnLineage=facet).column_lineage) == {
        "r": [("k", "", "indirect")],
        "s": [("a", "x", "direct"), ("a", "x", "indirect")],
    }


def test_indirect_links_repeated_under_every_column_stay_so():
    fields = {name: {"inputFields": [input_field("s", "k", "INDIRECT")]} for name in "xy"}
    assert links_of(written(columnLineage={"fields": fields}).column_lineage) == {
        "s": [("k", "x", "indirect"), ("k", "y", "indirect")]
    }


def test_masking_is_read_in_the_old_form_and_the_new():
    masked = input_field("s", "a") | {"transformations": [{"type": "DIRECT", "masking": True}]}
    fields = {
        "new": {"inputFields": [masked]},
        "old": {"inputFields": [input_field("s", "a")], "transformationType": "MASKED"},
        "plain": {"inputFields": [input_field("s", "a")], "transformationType": "IDENTITY"},
    }
    (feed,) = written(columnLineage={"fields": fields}).column_lineage
    assert feed.links == tuple(Link("a", name, "direct", name != "plain") for name in fields)


def test_the_lineage_facet_declares_each_targets_sources():
    first = entity("t", inputs=[entity("r"), entity("s", field="k")])
    second = entity("t", fields={"x": {"inputs": [entity("s", field="a")]}})
    assert declared(with_lineage(first, second)) == {
        "t": {"r": [], "s": [("a", "x", "direct"), ("k", "", "indirect")]}
    }


def test_only_an_empty_list_declares_that_there_are_no_sources():
    unknown_job = {"type": "JOB", "namespace": "etl", "name": "other"}
    entries = entity("t", inputs=[]), entity("u"), entity("v", inputs=[unknown_job])
    assert declared(with_lineage(*entries)) == {"t": {}}


def test_a_job_in_the_lineage_facet_means_what_it_reads():
    own_job = {"type": "JOB", "namespace": "etl", "name": "daily"}
    entries = entity("t", inputs=[own_job]), {"type": "JOB", "inputs": [entity("s")]}
    assert declared(with_lineage(*entries)) == {"t": {"s": []}}


def test_either_direction_gives_the_same_symlink():
    spark = written("/wh/t", "hdfs://nn", symlinks=symlink(HIVE, "Db.T", "TABLE"))
    hive = written("db.t", HIVE, symlinks=symlink("hdfs://nn", "/wh/t", "LOCATION"))
    assert spark.symlinks == hive.symlinks == (Symlink(PATH, TABLE),)


def test_a_table_in_a_filesystems_namespace_is_weak():
    mention = written("/wh/t", "hdfs://nn", symlinks=symlink("hdfs://nn/wh", "db.t", "TABLE"))
    assert mention.symlinks == (Symlink(PATH, Dataset("hdfs://nn/wh", "db.t"), weak=True),)


def test_only_a_path_and_a_table_are_joined():
    catalog_name = symlink("kafka://a:1", "default_catalog.default_database.t", "TABLE")
    assert written("clicks", "kafka://a:1", symlinks=catalog_name).symlinks == ()
    assert written("/a", "file", symlinks=symlink("file", "/b", "LOCATION")).symlinks == ()


def test_every_name_in_an_event_is_normalized():
    mention = written(
        columnLineage={"dataset": [input_field("Db.T", "a", namespace=HIVE)]},
        lifecycleStateChange={
            "lifecycleStateChange": "RENAME",
            "previousIdentifier": {"namespace": HIVE, "name": "Db.T"},
        },
    )
    assert mention.column_lineage[0].source == TABLE
    assert mention.lifecycle == Lifecycle("RENAME", TABLE)
    assert declared(with_lineage(entity("Db.T", namespace=HIVE, inputs=[]))) == {"db.t": {}}


def test_a_deleted_facet_is_empty_and_a_null_one_is_absent():
    names = "columnLineage", "symlinks", "lifecycleStateChange", "schema"
    deleted = {"_deleted": True}
    assert written(**dict.fromkeys(names)) == Mention(T, written=True)
    assert written(**dict.fromkeys(names, deleted)) == Mention(
        T, False, True, (), (), Lifecycle(""), ()
    )
    assert report(raw_run_event(job_facets={"lineage": deleted})).facts.declared == DELETED


def test_nested_columns_are_dotted():
    fields = [{"name": "id"}, {"name": "address", "fields": [{"name": "zip", "fields": None}]}]
    assert written(schema={"fields": fields}).schema == ("address", "address.zip", "id")


def test_mounts_are_read_without_their_credentials():
    mounts = [{"mountPoint": "/mnt/raw", "source": "s3a://id:s3cret@raw/"}]
    facets = {"environment-properties": {"environment-properties": {"mountPoints": mounts}}}
    assert report(raw_run_event(run_facets=facets)).facts.mounts == (
        Mount("/mnt/raw", "s3a://raw/"),
    )


@pytest.mark.parametrize(
    "condition",
    [
        {"type": "partition", "partitions": [{"dimensions": {"h": 7, "day": "a:b"}}]},
        {"type": "location", "locations": ["/t/day=a%3Ab/h=7/part-0", "/t/plain"]},
    ],
)
def test_written_partitions_come_from_the_subset(condition):
    output = raw_dataset("t") | {"outputFacets": {"subset": {"outputCondition": condition}}}
    partition = Partition(T, (("day", "a:b"), ("h", "7")))
    assert report(raw_run_event([], [output])).partitions == (partition,)


@pytest.mark.parametrize("junk", [7, "text", [None], {"fields": 1, "name": [], "integration": 2}])
def test_a_malformed_facet_that_edges_do_not_need_is_passed_over(junk):
    event = raw_run_event(
        [raw_dataset("s", schema=junk, columnLineage=junk)],
        [raw_dataset("t", schema=junk, custom=junk) | {"outputFacets": {"subset": junk}}],
        job_facets={"jobType": junk, "sql": junk},
        run_facets=dict.fromkeys(["processing_engine", "environment-properties", "parent"], junk),
        producer=junk,
    )
    assert parse(event) == parse(raw_run_event([raw_dataset("s")], [raw_dataset("t")]))


@pytest.mark.parametrize(
    ("event", "ending"),
    [
        (raw_run_event(eventTime="noon"), "ISO 8601 time, at `$.eventTime`"),
        (raw_run_event(job=None), "`job` is missing, at `$`"),
        (raw_run_event(run={}), "`runId` is missing, at `$.run`"),
        (raw_run_event([{"name": "s"}]), "`namespace` is missing, at `$.inputs[0]`"),
        (
            raw_run_event([], [raw_dataset("t", columnLineage={"fields": 1})]),
            "`$.outputs[0].facets.columnLineage.fields`",
        ),
        (raw_run_event(job_facets={"lineage": {"entries": [{}]}}), "`$.job.facets.lineage`"),
    ],
)
def test_a_fault_is_named_by_its_field(event, ending):
    assert rejection(event).endswith(ending)


def test_a_rerun_gets_the_same_facts_object():
    parser = Parser(HIVE, Limits())

    def facts(day, source):
        subset = {"outputCondition": {"locations": [f"/t/day={day}"]}}
        output = raw_dataset("t") | {"outputFacets": {"subset": subset, "outputStatistics": day}}
        event = raw_run_event([raw_dataset(source)], [output], run={"runId": str(day)})
        return parser.parse(encode(event)).reports[0].facts

    assert facts(1, "s") is facts(2, "s")
    assert facts(1, "s") != facts(1, "r")


def test_sparks_drop_and_rename_keep_the_symlink_that_names_the_table():
    changed = {
        (mention.lifecycle.change, *(link.table.name for link in mention.symlinks))
        for event in captured("spark.jsonl.gz")
        for mention in report(event).facts.mentions
        if mention.lifecycle and mention.lifecycle.change in ("DROP", "RENAME")
    }
    assert changed == {("DROP", "mart.paid_copy"), ("RENAME", "mart.opening_day")}


def test_sparks_failed_write_is_reported_as_failed_and_then_complete():
    reports = [report(event) for event in captured("spark.jsonl.gz")]
    (failed,) = {one.run_id for one in reports if one.phase == "failed"}
    assert [one.phase for one in reports if one.run_id == failed][-2:] == ["failed", "complete"]
