import pytest

from streamproc.model.datasets import Dataset
from streamproc.model.reports import Mount
from streamproc.naming.canonical import locate, normalization_of, normalize, normalize_table
from streamproc.naming.mounts import mounted
from streamproc.naming.paths import is_path, table_in_warehouse

MOUNTS = [
    Mount("/", "wasbs://root@dbstorage.blob.core.windows.net/346"),
    Mount("/databricks-datasets", "databricks-datasets"),
    Mount("/mlflow", "unsupported-access-mechanism-for-path--use-mlflow-client:/"),
    Mount("/mnt/x/y", "s3a://y/sub/"),
    Mount("dbfs:/mnt/x/", "abfs://x@lake.dfs.core.windows.net/"),
]


@pytest.mark.parametrize(
    ("below", "values"),
    [
        ("year=2024/at=09%3A00/", {"at": "09:00", "year": "2024"}),
        ("dt=1/part-00000-3d44-c000.snappy.parquet", {"dt": "1"}),
        ("dt=1/000000_0_copy_1", {"dt": "1"}),
        ("part-r-00003", {}),
        ("part-3d440342-e350-4eec-b4e0-6ce1f8198c1c-7", {}),
        ("_delta_log/00000000000000000001.json", {}),
        ("2024-02-29", {"date": "2024-02-29"}),
        ("20240229T0901Z/_SUCCESS", {"date": "2024-02-29"}),
        ("2024/02/29/hour=1", {"date": "2024-02-29", "hour": "1"}),
        ("2024/02", {"date": "2024-02"}),
        ("2024-02", {"date": "2024-02"}),
    ],
)
def test_partition_folders_and_part_files_resolve_to_their_dataset(below, values):
    dataset, _, partition = normalization_of("s3://lake", f"sales/{below}")
    assert (dataset, partition) == (Dataset("s3://lake", "sales"), tuple(values.items()))


@pytest.mark.parametrize(
    "name",
    [
        *("a/sales_2024", "a/sales_2025", "a/2024", "a/202401", "a/20241341", "a/tmp_20240101"),
        *("a/DimOrganization.parquet", "a/part-list.csv", "a/2024-01-01.csv", "2024-01-01"),
        *("env=prod/orders", "env=prod/orders.csv"),
    ],
)
def test_other_folders_and_ordinary_files_stay(name):
    assert normalize("s3://lake", name).name == name


def test_a_topic_or_a_table_has_no_partition_folders():
    assert normalize("kafka://a:9092", "a/dt=1").name == "a/dt=1"


def test_paths_are_in_filesystems_and_object_stores():
    paths = ["file", "file:/tmp", "/tmp", "dbfs", "hdfs://n:1", "S3A://b", "gs://b", "abfss://c@a"]
    others = ["hive://m", "kafka://k:1", "bigquery", "postgres://db/x", "arn:aws:glue:r:1", ""]
    assert [space for space in paths + others if is_path(normalize(space, "x"))] == paths


@pytest.mark.parametrize(
    ("namespace", "name", "expected"),
    [
        ("/tmp/wh/", "default.t1", "file:/tmp/wh"),
        ("s3a://lake/wh/", "ods.Orders", "s3://lake/wh"),
        ("s3://lake", "ods.*", "s3://lake"),
        ("hdfs://n:1", "ods.t", "hdfs://n:1"),
    ],
)
def test_a_table_in_a_warehouse_folder_stays_a_table(namespace, name, expected):
    assert normalize(namespace, name) == normalize_table(namespace, name) == Dataset(expected, name)
    assert not is_path(Dataset(expected, name))


@pytest.mark.parametrize("name", ["orders", "default.parquet"])
def test_a_known_table_stays_one_even_if_it_looks_like_a_file(name):
    assert normalize_table("file:///wh", name) == Dataset("file:/wh", name)
    assert not is_path(Dataset("file:/wh", name))


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("s3a://key:s3cret@lake/wh/", "s3://lake wh"),
        ("s3://lake", "s3://lake /"),
        ("hdfs://n:1/wh/ods.t", "hdfs://n:1 /wh/ods.t"),
        ("hdfs:///wh", "hdfs /wh"),
        ("file:///a", "file /a"),
        ("/dbfs/a", "dbfs /a"),
        ("kafka://a/clicks", "kafka://a:9092 clicks"),
    ],
)
def test_a_whole_url_is_located(url, expected):
    assert str(locate(url)) == expected


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("dbfs:/mnt/x/y/t", "s3://y sub/t"),
        ("/mnt/x/y", "s3://y sub"),
        ("/dbfs/mnt/x/yy", "abfss://x@lake.dfs.core.windows.net /yy"),
        ("dbfs:/mnt/x/ods.t", "abfss://x@lake.dfs.core.windows.net /ods.t"),
        ("dbfs:/mnt/x", "abfss://x@lake.dfs.core.windows.net /"),
    ],
)
def test_the_longest_mount_of_whole_segments_counts(url, expected):
    assert str(mounted(locate(url), MOUNTS)) == str(mounted(locate(url), MOUNTS[::-1])) == expected


@pytest.mark.parametrize(
    "url", ["dbfs:/user/t", "dbfs:/databricks-datasets/a", "dbfs:/mlflow/a", "hdfs://n/mnt/x"]
)
def test_the_root_other_stores_and_sources_that_are_no_storage_are_passed_over(url):
    assert mounted(locate(url), MOUNTS) == locate(url)


@pytest.mark.parametrize(
    ("url", "table"),
    [
        ("s3a://lake/wh/mart.db/revenue/dt=1", "mart.revenue"),
        ("s3://lake/wh/orders", "default.orders"),
        ("s3://lake/wh", None),
        ("s3://lake/wh/mart.db", None),
        ("s3://lake/wh/mart/revenue", None),
        ("s3://lake/wh/a.csv", None),
        ("s3://lake/wh/Orders", None),
        ("s3://lake/wh2/orders", None),
        ("s3://other/wh/orders", None),
    ],
)
def test_hives_default_layout_names_a_table(url, table):
    assert table_in_warehouse(locate(url), locate("s3://lake/wh/")) == table
