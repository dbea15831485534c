"""The naming rules, as the formats apply them."""

import pytest

from streamproc.config.settings import Limits
from streamproc.formats.parser import Parser
from streamproc.model.datasets import Dataset
from streamproc.model.reports import Partition, Symlink, TablePattern
from tests.support.events import endpoint, flink, raw_dataset, raw_run_event
from tests.support.parsing import HIVE, encode, rejection, report

SALES = Dataset("s3://lake", "sales")


def symlinks_of(path, namespace, name):
    facet = {"identifiers": [{"namespace": namespace, "name": name, "type": "TABLE"}]}
    output = raw_dataset(path, "s3a://lake", symlinks=facet)
    return report(raw_run_event(outputs=[output])).facts.mentions[0].symlinks


def paimon(name, namespace="s3a://lake/wh", **properties):
    return flink(sources=[], sinks=[endpoint(name, namespace, "paimon", **properties)])


def test_a_written_paths_partition_is_kept_with_the_write():
    event = raw_run_event(
        [raw_dataset("raw/dt=0", "s3://lake")], [raw_dataset("/sales/dt=1", "s3a://lake")]
    )
    assert report(event).partitions == (Partition(SALES, (("dt", "1"),)),)


def test_a_subset_lies_within_the_paths_partition():
    subset = {"outputCondition": {"partitions": [{"dimensions": {"hour": 2}}]}}
    output = raw_dataset("sales/dt=1", "s3://lake") | {"outputFacets": {"subset": subset}}
    expected = Partition(SALES, (("dt", "1"), ("hour", "2")))
    assert report(raw_run_event(outputs=[output])).partitions == (expected,)


def test_a_rerun_on_another_partition_reuses_the_facts():
    parser = Parser(HIVE, Limits())

    def run(day):
        raw, sales = (raw_dataset(f"{name}/dt={day}", "s3://lake") for name in ("raw", "sales"))
        return parser.parse(encode(raw_run_event([raw], [sales]))).reports[0]

    first, second = run(1), run(2)
    assert first.facts is second.facts
    assert first.partitions != second.partitions


def test_a_job_is_named_without_its_cluster():
    one = report(raw_run_event(job={"namespace": "adb-1.2#0326-101502-x7k2m9qa", "name": "save"}))
    assert (one.job_namespace, one.job_name) == ("adb-1.2", "save")


@pytest.mark.parametrize("namespace", ["kafka://a:9092", "hive://m", "s3://lake/wh"])
def test_a_symlink_to_flinks_default_catalog_joins_nothing(namespace):
    assert symlinks_of("sales", namespace, "default_catalog.default_database.t") == ()


@pytest.mark.parametrize("properties", [{}, {"tablePath": "s3://lake/wh/ods.db/log/"}])
def test_flink_and_spark_link_a_paimon_tables_folder_alike(properties):
    (mention,) = report(paimon("ods.log", **properties)).facts.mentions
    link = Symlink(Dataset("s3://lake", "wh/ods.db/log"), Dataset("s3://lake/wh", "ods.log"), True)
    assert mention.symlinks == (link,) == symlinks_of("wh/ods.db/log", "s3a://lake/wh/", "ods.log")


def test_a_paimon_tables_own_path_wins_over_the_default_layout():
    (mention,) = report(paimon("ods.t", tablePath="s3://lake/sales")).facts.mentions
    assert mention.symlinks == (Symlink(SALES, mention.dataset, weak=True),)


@pytest.mark.parametrize(
    "event", [paimon("ods.t$files", tablePath="s3://lake/t"), paimon("ods.t", None), paimon("t")]
)
def test_a_system_table_or_one_with_no_known_folder_has_no_symlink(event):
    assert report(event).facts.mentions[0].symlinks is None


def test_a_cdc_sink_carries_its_naming_rules():
    event = paimon(
        "ods.*",
        sinkMode="CDC_COMBINED",
        sourceDatabaseIncludePattern="db.*",
        sourceTableIncludePattern="t.*",
        sourceDatabaseExcludePattern="db_0",
        sourceTableExcludePattern="tmp",
        tableNameCaseSensitive="true",
        tableNameMergeShards="false",
        tableNamePrefix="p_",
        tableNameSuffix="_s",
        databasePrefixMapping='{"db_1":"one_"}',
        databaseSuffixMapping='{"db_2":"_two"}',
        tableNameMapping='{"a":"b"}',
    )
    (mention,) = report(event).facts.mentions
    mappings = (("db_1", "one_"),), (("db_2", "_two"),), (("a", "b"),)
    expected = TablePattern("db.*", "t.*", "db_0", "tmp", True, False, "p_", "_s", *mappings)
    assert (mention.pattern, mention.symlinks) == (expected, None)


def test_a_cdc_sink_with_no_rules_has_paimons_defaults():
    (mention,) = report(paimon("*", sinkMode="CDC_COMBINED")).facts.mentions
    assert (mention.dataset, mention.pattern) == (Dataset("s3://lake/wh", "*"), TablePattern())


def test_a_broken_mapping_is_named():
    event = paimon("ods.*", sinkMode="CDC_COMBINED", tableNameMapping="{")
    assert rejection(event).endswith("properties.tableNameMapping`")
