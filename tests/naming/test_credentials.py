import json
import random
from urllib.parse import quote

import pytest

from streamproc.naming.canonical import normalization_of, normalize
from streamproc.naming.credentials import address_without_credentials, without_credentials
from tests.support.driver import Pipeline


@pytest.mark.parametrize(
    ("given", "clean"),
    [
        ("postgres://ada:s3cret@db:5432", "postgres://db:5432"),
        ("postgres://ada:12345@db:5432", "postgres://db:5432"),
        ("postgres://ada:p@ss@db:5432/shop", "postgres://db:5432/shop"),
        ("postgres://ada@corp:s3/c#r?et@db:5432/shop", "postgres://db:5432/shop"),
        ("mysql://ada:s3cret@a:1,bob:s3cret@b:1/x", "mysql://a:1,b:1/x"),
        ("redis://:s3cret@db", "redis://db"),
        ("https://s3cret@git.example/a@b", "https://git.example/a@b"),
        ("s3a://AKIA:s3/cr+et@bucket/key", "s3a://bucket/key"),
        ("mongodb+srv://ada:s3cret@db/shop", "mongodb+srv://db/shop"),
        ("jdbc:mysql://db/shop?user=ada&password=s3;cret", "jdbc:mysql://db/shop"),
        ("jdbc:mysql://db/shop?password=s3cret&ssl=true", "jdbc:mysql://db/shop"),
        ("jdbc:mysql://(host=db,password=s3cret,port=1)/x", "jdbc:mysql://(host=db,port=1)/x"),
        ("sqlserver://db:1433;user=a@b;Password={s3;c}}r;et};db=x", "sqlserver://db:1433;db=x"),
        ("jdbc:hive2://db:1/x;ssl=true;trustStorePassword=s3cret", "jdbc:hive2://db:1/x"),
        ("jdbc:db2://db:50000/shop:password=s3cret;", "jdbc:db2://db:50000/shop"),
        ("jdbc:teradata://db/USER=ada,PASSWORD=s3cret,DB=x", "jdbc:teradata://db/DB=x"),
        ("jdbc:oracle:thin:ada/s3cret@db:1521:x", "jdbc:oracle:thin:@db:1521:x"),
        ("Server=db; Uid=ada; Pwd='s3;cret'; Database=x", "Server=db; Database=x"),
        ("wasbs://raw@lake.net/a?sv=1&sig=s3cret", "wasbs://raw@lake.net/a"),
        ("abfss://raw:s3cret@lake.net", "abfss://raw@lake.net"),
        ("/a.csv?X-Amz-Credential=s3cret&X-Amz-Signature=s3cret", "/a.csv"),
        ("cosmos://db;AccountKey=s3cret==;", "cosmos://db"),
    ],
)
def test_credentials_are_removed(given, clean):
    assert without_credentials(given) == clean
    assert normalize(given, "t") == normalize(clean, "t")
    assert normalize("other", given).name == clean
    assert normalization_of(given, "t").rules[0].startswith("Credentials")


@pytest.mark.parametrize(
    "text",
    [
        "abfss://raw@lake.dfs.core.windows.net",
        "hdfs://namenode:8020/home/ada@corp",
        "hdfs://[::1]:8020/home/ada@corp",
        "s3://bucket/user=ada/token=1/key=2",
        "/events/user=ada/token=1",
        "sqlserver://db:1433;database=shop;",
        "cassandra://db:9042?keyspace=shop",
        "arn:aws:glue:eu-west-1:1234",
        "Sales.Orders@eu",
        "file:/Data/",
        "dt=1/hour=2",
        "host=a/dt=1/part.csv",
        "exports/a@b.csv",
        "users/ada@corp.com",
        "s3://bucket/data-?.csv",
        "s3://bucket/a#b.csv",
        "data;v=1.csv",
        "/t/at=2026-03-01 07%3A00%3A00/mail=a%40b.com",
        "lakefs://repo/main/dt=1/hour=2",
        "dbfs:/Users/ada@corp.com/t",
        "mart.revenue#0123456789ab",
        "adb-12.3#cluster",
        "arn:aws:iam::1234:user/ada@corp",
        "arn:aws:secretsmanager:eu-west-1:1234:secret:db",
        "project:dataset.table@1700000000",
        "org/repo@main",
        "load day=1 region=eu",
        "SELECT a FROM t WHERE b=1 AND c='x'",
        "https://docs.example/open?id=7",
        "host=db port=5432 dbname=shop",
        "Data Source=tcp:db,1433;Initial Catalog=my shop",
        "jdbc:oracle:thin:@(DESCRIPTION=(ADDRESS=(HOST=db)(PORT=1))(CONNECT_DATA=(SID=x)))",
        "",
    ],
)
def test_text_without_credentials_is_unchanged(text):
    assert without_credentials(text) == text


MARK = "zq7x"
# In each, `$` is a secret that may hold any punctuation, `~` a token, and `^` a URL-encoded secret.
SPELLINGS = [
    "postgres://ada:$@db:5432/shop",
    "postgres://ada:12/$@db:5432/shop",
    "mongodb+srv://ada:$@db/shop",
    "sftp://ada:$@db/in",
    "jdbc:oracle:thin:ada/$@db:1521:shop",
    "jdbc:oracle:thin:ada/$@//db:1521/shop",
    "oracle://ada/$@db:1521",
    "ada/$@db:1521/shop",
    "ada:$@tcp(db:3306)/shop",
    "jdbc:oracle:thin:@(DESCRIPTION=(ADDRESS=(HOST=db))(SECURITY=(WALLET=~)))",
    "jdbc:mysql://(host=db,password=~)/shop",
    "host=db user=ada password='$' dbname=shop",
    "password = ~ host = db",
    *(f"Server=db{separator}Colour=~{separator}Database=shop" for separator in ";,&| \t\n"),
    "Server=db:Pwd=~",
    "Driver={ODBC Driver 18};Server=db;UID=ada;PWD={$};Database=shop",
    'Data Source=db;User ID=ada;Password="$"',
    "Endpoint=sb://db/;SharedAccessKeyName=a;SharedAccessKey=~",
    "jdbc:sqlserver://db:1433;databaseName=shop;colour={$}",
    "jdbc:databricks://db:443;AuthMech=3;Auth_Client=~",
    "jdbc:db2://db:50000/shop:colour=~;",
    "jdbc:teradata://db/LOGDATA=~,DATABASE=shop",
    "foo://db/x?colour=$",
    "foo://db/x?odbc_connect=Server%3Ddb%3BPWD%3D^",
    "foo://db/x?pass%77ord%3D^",
    "foo://ada%3A^%40db:1/x",
    "postgres%3A%2F%2Fada%3A^%40db%2Fshop",
    "Server%3Ddb%3BPwd%3D~",
    "https://db/x?~",
    "https://db/x#~",
    "https://db/x#access_token=~",
    "abfss://raw@db/x.csv?sv=1&sp=r&sig=^",
    "s3://db/x.csv?X-Amz-Security-Token=^&colour=~",
    "s3://db/x.csv#colour=~",
    '{"host": "db", "password": "$"}',
]


def spelled(spelling, rng):
    secret = MARK + "".join(rng.choice("/@#?;=&:,+! %") + MARK for _ in range(rng.randrange(4)))
    token = MARK * 3 + rng.choice(["", "==", "+a", "-a"])
    return spelling.replace("~", token).replace("^", quote(secret, safe="")).replace("$", secret)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_no_spelling_keeps_its_secret_or_loses_its_host(spelling):
    rng = random.Random(spelling)
    for _ in range(200):
        given = spelled(spelling, rng)
        for reduce in (without_credentials, address_without_credentials):
            clean = reduce(given)
            assert MARK not in clean and "db" in clean.replace("jdbc", ""), given
            assert reduce(clean) == clean, given


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_no_field_of_an_event_takes_a_secret_past_the_parser(spelling):
    address = spelled(spelling, random.Random(spelling))
    named = {"namespace": address, "name": "a"}
    output = {
        "namespace": "other",
        "name": address,
        "facets": {
            "symlinks": {"identifiers": [{**named, "type": "TABLE"}]},
            "columnLineage": {"fields": {"x": {"inputFields": [{**named, "field": "x"}]}}},
            "lifecycleStateChange": {"lifecycleStateChange": "RENAME", "previousIdentifier": named},
        },
        "outputFacets": {
            "subset": {"outputCondition": {"partitions": [{"dimensions": {"from": address}}]}}
        },
    }
    mounts = {"mountPoints": [{"mountPoint": "/mnt/a", "source": address}]}
    event = {
        "eventType": "COMPLETE",
        "eventTime": "2026-03-01T00:00:00Z",
        "producer": address,
        "run": {
            "runId": "1",
            "facets": {"environment-properties": {"environment-properties": mounts}},
        },
        "job": {"namespace": address, "name": address},
        "inputs": [named, {"namespace": "mssql://db", "name": "COMPLEX"}],
        "outputs": [output],
    }
    flink = {
        "engineType": "flink",
        "jobName": f"copy {address}" if "://" in address else address,
        "sources": [{"connector": "jdbc", **named}],
        "sinks": [{"connector": "paimon", "name": "a.b", "properties": {"warehouse": address}}],
    }
    pipeline = Pipeline()
    changes = pipeline.send(event, flink)
    assert changes and not pipeline.dead_letters
    assert MARK not in json.dumps(changes).lower()
    for lane in pipeline.lanes:
        assert MARK not in repr(lane.store.rows).lower()
