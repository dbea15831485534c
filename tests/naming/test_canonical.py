import json
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.model.datasets import Dataset
from streamproc.model.reports import Mount
from streamproc.naming.canonical import (
    normalization_of,
    normalize,
    normalize_namespace,
)
from streamproc.naming.mounts import mounted
from streamproc.naming.stores import STORES


def cases(text):
    """Each line is `namespace name -> namespace name`."""
    rows = [line.strip().split(" -> ") for line in text.strip().splitlines()]
    return pytest.mark.parametrize(("written", "expected"), rows)


def check(written, expected):
    spelling = normalization_of(*written.rsplit(" ", 1))
    assert str(spelling.dataset) == expected
    assert bool(spelling.rules) == (written != expected)
    assert normalization_of(*expected.rsplit(" ", 1)) == (spelling.dataset, (), ())


@cases("""
    s3a://bucket/ /a/b -> s3://bucket a/b
    S3N://Bucket a -> s3://bucket a
    gcs://bucket /a -> gs://bucket a
    abfs://raw@lake.blob.core.windows.net a -> abfss://raw@lake.dfs.core.windows.net /a
    wasb://raw@lake.dfs.core.windows.net /a -> wasbs://raw@lake.blob.core.windows.net /a
    jdbc:postgresql://db:5432 d.s.t -> postgres://db:5432 d.s.t
    postgresql+psycopg2://db:5432 d.s.t -> postgres://db:5432 d.s.t
    jdbc:jtds:sqlserver://db:1433/d s.t -> mssql://db:1433 d.s.t
    thrift://m:9083 d.t -> hive://m:9083 d.t
""")
def test_a_store_has_one_scheme(written, expected):
    check(written, expected)


@cases(r"""
    hive://Metastore d.t -> hive://metastore:9083 d.t
    kafka://[::1] t -> kafka://[::1]:9092 t
    postgres://db d.s.t -> postgres://db:5432 d.s.t
    postgres://db:6432 d.s.t -> postgres://db:6432 d.s.t
    mysql://db d.t -> mysql://db:3306 d.t
    oceanbase://db d.t -> oceanbase://db:2881 d.t
    cassandra://db d.t -> cassandra://db:9042 d.t
    crate://db d.s.t -> crate://db:4200 d.s.t
    trino://db c.s.t -> trino://db:8080 c.s.t
    sqlserver://tcp:DB,1500 d.s.t -> mssql://db:1500 d.s.t
    sqlserver://;serverName=db;portNumber=1500 d.s.t -> mssql://db:1500 d.s.t
    hdfs://NameNode:8020/ a -> hdfs://namenode:8020 /a
    unitycatalog://UC:443 c.s.t -> unitycatalog://uc c.s.t
    snowflake://Org-Acct.snowflakecomputing.com:443 D.S.T -> snowflake://org-acct D.S.T
    redshift://c.x1.eu-west-1.redshift.amazonaws.com d.s.t -> redshift://c.eu-west-1:5439 d.s.t
    awsathena://athena.r.amazonaws.com:443 c.d.t -> awsathena://athena.r.amazonaws.com c.d.t
    spanner://Project:instance d.s.t -> spanner://project:instance d.s.t
""")
def test_a_host_is_in_lower_case_with_its_port(written, expected):
    check(written, expected)


@cases(r"""
    hive://default d.t -> hive://default d.t
    hdfs://NameService1 /a -> hdfs://NameService1 /a
    sqlserver://db\Sales d.s.t -> mssql://db\sales d.s.t
    sqlserver://db/sales d.s.t -> mssql://db\sales d.s.t
    sqlserver://db;instanceName=sales d.s.t -> mssql://db\sales d.s.t
""")
def test_a_placeholder_a_nameservice_and_a_named_instance_get_no_port(written, expected):
    check(written, expected)


@cases("""
    kafka://b:9092, A, t -> kafka://a:9092 t
    kafka://SSL://b:9092,SSL://a:9092 t -> kafka://a:9092 t
    hive://thrift://b:9083,thrift://a:9083 d.t -> hive://a:9083 d.t
    jdbc:mysql:loadbalance://b,a/d t -> mysql://a:3306 d.t
""")
def test_a_list_of_hosts_is_named_by_its_lowest_member(written, expected):
    check(written, expected)


@cases("""
    postgres://db/d?sslmode=require s.t -> postgres://db:5432 d.s.t
    postgres://db/d?currentSchema=s t -> postgres://db:5432 d.s.t
    sqlserver://db;databaseName={d};encrypt=true; s.t -> mssql://db:1433 d.s.t
    sqlserver://db;database=d other.s.t -> mssql://db:1433 other.s.t
    mysql://db/d t -> mysql://db:3306 d.t
    mysql://db/d d.t -> mysql://db:3306 d.t
    jdbc:teradata://db/DATABASE=d,DBS_PORT=1 t -> teradata://db:1 d.t
    jdbc:db2://db/D:currentSchema=S; T -> db2://db:50000 D.S.T
    jdbc:oracle:thin:@db:1521:ORCL S.T -> oracle://db:1521 ORCL.S.T
    jdbc:oracle:thin:@//db/ORCL S.T -> oracle://db:1521 ORCL.S.T
    jdbc:trino://db:443/c/s t -> trino://db:443 c.s.t
    jdbc:snowflake://a/?db=d&schema=s t -> snowflake://a D.S.T
    azurekusto://k/d T -> azurekusto://k d/T
""")
def test_a_database_moves_from_the_namespace_to_the_name(written, expected):
    check(written, expected)


@cases("""
    postgres://db/d t -> postgres://db:5432 d.public.t
    sqlserver://db;database=d t -> mssql://db:1433 d.dbo.t
    mssql://db d..t -> mssql://db:1433 d.dbo.t
    hive://m:9083 t -> hive://m:9083 default.t
    hive://m:9083 spark_catalog.d.t -> hive://m:9083 d.t
""")
def test_a_default_schema_is_written_out(written, expected):
    check(written, expected)


@cases("""
    mssql://db:1433 [D].s.[T] -> mssql://db:1433 d.s.t
    mssql://db:1433 d.[s]."a.b" -> mssql://db:1433 d.s.[a.b]
    postgres://db:5432 "d".s."Orders" -> postgres://db:5432 d.s.Orders
    hive://m:9083 `d`.`t` -> hive://m:9083 d.t
    bigquery `p:d.t` -> bigquery p.d.t
    azurecosmos://c:443/dbs/d/ /colls/c -> azurecosmos://c/dbs/d colls/c
""")
def test_only_a_part_that_needs_quotes_has_them(written, expected):
    check(written, expected)


@cases("""
    hive://m:9083 Mart.Daily -> hive://m:9083 mart.daily
    mssql://db:1433 Shop.DBO.Orders -> mssql://db:1433 shop.dbo.orders
    snowflake://a shop."PUBLIC".orders -> snowflake://a SHOP.PUBLIC.ORDERS
    snowflake://a shop.public."Orders" -> snowflake://a SHOP.PUBLIC."Orders"
    s3://bucket Sales/EU -> s3://bucket Sales/EU
    kafka://a:9092 Clicks -> kafka://a:9092 Clicks
    mysql://db:3306 Shop.Orders -> mysql://db:3306 Shop.Orders
""")
def test_case_is_folded_only_where_the_store_folds_it(written, expected):
    check(written, expected)


@cases("""
    file //a//b/ -> file /a/b
    file:/dir a/b -> file /dir/a/b
    file:/dir a.csv -> file /dir/a.csv
    file:/// /a -> file /a
    file://localhost /a -> file /a
    file://host /a -> file://host /a
    file file:///a -> file /a
    file /dbfs/mnt/a -> dbfs /mnt/a
    file /dbfs2/a -> file /dbfs2/a
    dbfs:/ mnt/a/ -> dbfs /mnt/a
    s3://bucket/a/ b -> s3://bucket a/b
    s3://bucket // -> s3://bucket /
""")
def test_a_path_has_one_form(written, expected):
    check(written, expected)


@pytest.mark.parametrize(
    "namespace",
    ["Foo://Host/Db/", "jdbc:foo://H;db=b", "food_delivery", "arn:aws:glue:r:1", "inmemory://", ""],
)
def test_an_unknown_store_passes_through(namespace):
    assert normalization_of(namespace, "//A/dt=1/") == (Dataset(namespace, "//A/dt=1/"), (), ())


def test_each_rule_that_changed_something_has_a_sentence():
    assert normalization_of(
        "jdbc:sqlserver://DB;database=Shop;password=s3cret", "[Orders]"
    ).rules == (
        "Credentials, and parameters that name no dataset, are removed.",
        "The store's scheme is mssql.",
        "Connection parameters are no part of a name.",
        "A host is in lower case.",
        "The default port, 1433, is written out.",
        "A table that names no schema is in dbo.",
        "The database moves from the namespace to the name.",
        "Names in mssql are in lower case.",
        "Only a part that needs quotes or brackets has them.",
    )


def test_a_namespace_alone_loses_its_database_and_keeps_its_folder():
    assert normalize_namespace("postgresql://DB/shop") == "postgres://db:5432"
    assert normalize_namespace("s3a://lake/wh/") == "s3://lake/wh"
    assert normalize_namespace("S3A://lake/") == "s3://lake"


PIECES = st.lists(
    st.sampled_from(
        [
            *'/.:,;?=@"`[]*\\aBß1 ',
            *("//", ":1", "dbfs", "file:", "default", "d.t", "dt=1", "2024/01", "part-00000"),
            *("_delta_log", ";database=D", "?schema=S", "password=", "COMPLEX"),
        ]
    ),
    max_size=6,
).map("".join)
SCHEMES = st.sampled_from([s for store in STORES for s in (store.scheme, *store.synonyms)])


@settings(derandomize=True, deadline=None, max_examples=500)
@given(SCHEMES, st.sampled_from(["", ":", "://", "://Host"]), PIECES, PIECES)
def test_normalizing_twice_changes_nothing(scheme, start, rest, name):
    once = normalize(scheme + start + rest, name)
    assert normalization_of(once.namespace, once.name) == (once, (), ())


def test_two_names_agree_exactly_when_purview_has_one_asset_for_them(corpus):
    assets = []
    for case in json.loads((corpus / "purview" / "names.json").read_text()):
        mounts = [Mount(one["mountPoint"], one["source"]) for one in case.get("mounts", ())]
        dataset = mounted(normalize(case["namespace"], case["name"]), mounts)
        assets.append((dataset, case["expected_qualified_name"]))
    assert len(set(assets)) < len(assets)
    for (one, its_asset), (other, other_asset) in combinations(assets, 2):
        assert (one == other) == (its_asset == other_asset), (one, other)
